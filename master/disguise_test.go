package master_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

func TestNoEventCarriesAnIDInDisguise(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Syndics: []string{"syn"}})
		syndic := r.minion("syn")
		r.minion("victim")
		r.events()
		// The key "ID" becomes an extension that Python reads as "id".
		for _, row := range [][2]string{
			{"_syndic_return", `{"jid": "1", "return": {"far": {"return": 1, "ID": "victim"}}}`},
			{"_minion_event", `{"pretag": "syndic/syn", "events": [{"tag": "a", "data": {"ID": "victim"}}]}`},
			{"_minion_event", `{"pretag": "syndic/syn", "events": [{"tag": "a", "data": {"id": 1, "id": "victim", "id": 1}}]}`},
			{"_return", `{"jid": "2", "fun": "state.sls", "retcode": 1, "return": {"a_|-b": {"result": false, "ID": "victim"}}}`},
		} {
			must(syndic.Do(t.Context(), row[0], bytes.ReplaceAll(js(row[1]), payload.Text("ID"), []byte("\xd5\x01id"))))
			events := r.events()
			if len(events) == 0 {
				t.Errorf("%s: no event", row[1])
			}
			for _, e := range events {
				for key, value := range e.Data.Fields() {
					if id, _ := value.Text(); id == "victim" {
						t.Errorf("%s: %s has %q: victim", row[1], e.Tag, []byte(key))
					}
				}
			}
		}
	})
}

func TestAListOfRejectionsThatGivesNoAnswerAcceptsNobody(t *testing.T) {
	id := strings.Repeat("a", 60)
	for name, row := range map[string]struct {
		list string
		want auth.KeyState
	}{
		"plain":                      {"a*\n", auth.Rejected},
		"UTF-16 behind a UTF-8 mark": {"\xff\xfea\x00*\x00\n\x00", auth.Pending},
		"too costly":                 {"(?!b)(a|aa)+(a|aa)+b\n", auth.Pending},
	} {
		dir := saltDir(t, map[string]string{"master": "root_dir: ROOT\nauto_accept: true\nautoreject_file: ROOT/no\n", "no": row.list})
		if got := must(master.LoadConfig(dir, nil)).Auth.Decide(t.Context(), auth.Applicant{ID: id}); got != row.want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestAFailedStateCannotTakeAReservedTag(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{})
		c := r.minion("m")
		r.events()
		for i, module := range []string{"salt/job/9/ret/db", "salt/minion/db/start/", "salt/key/", "syndic/east/x", "__master_req_channel_payload", "pkg"} {
			r.ask(c, "_return", fmt.Sprintf(`{"jid": "%d", "fun": "state.sls", "retcode": 2, "return": {"%s_|-a_|-a_|-f": {"result": false}}}`, i, module))
			want := []string{fmt.Sprintf("salt/job/%d/ret/m", i), fmt.Sprintf("salt/job/%d/sub/m/error/state.sls", i)}
			if module == "pkg" {
				want = slices.Insert(want, 1, "pkg.f")
			}
			if got := r.tags(); !slices.Equal(got, want) {
				t.Errorf("a state of %s fires %q", module, got)
			}
		}
	})
}
