package master_test

import (
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/master"
)

func TestUniqueJIDsAndUnrecordedPeerRuns(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		for _, on := range []bool{false, true} {
			rules := master.MinionRules{Run: map[string]eauth.ACL{"m": must(eauth.NewACL(eauth.Rule{On: "@jobs", Fun: "list_jobs"}))}}
			r := start(t, master.Config{UniqueJIDs: on, Stores: master.Stores{NoPeerRuns: on}, Minions: rules})
			m, events := r.minion("m"), must(r.Subscribe(t.Context(), "salt/run/*/ret"))
			r.ask(m, "minion_runner", `{"fun": "jobs.list_jobs", "arg": []}`)
			jid := strings.Split(must(events.Next(t.Context())).Tag, "/")[2]
			if strings.Contains(jid, "_") != on {
				t.Errorf("with UniqueJIDs %v the jid is %s", on, jid)
			}
			if _, err := r.Lookup(t.Context(), jid); (err != nil) != on {
				t.Errorf("with NoPeerRuns %v the job cache says %v", on, err)
			}
		}
	})
}
