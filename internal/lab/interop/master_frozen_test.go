//go:build salt

package interop

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
)

// On tcp and ws, a minion of Salt 3007 does not recover from a connection that its master has ended.
func TestMinionsThatWereFrozenRunJobsAgain(t *testing.T) {
	t.Parallel()
	const silence, jobs = 8 * time.Second, 12
	lab := saltlab.NewMaster(t, saltlab.Latest, nil)
	nodes := map[string]*saltlab.Node{}
	for name, link := range allTransports(t, lab) {
		nodes[name] = lab.NewMinion(saltlab.V3007, name, link)
	}
	ids := slices.Sorted(maps.Keys(nodes))
	m := serveMaster(t, lab, func(cfg *master.Config) { cfg.Limits.Silence = silence })
	startAll(slices.Collect(maps.Values(nodes))...)
	m.awaitPing(t, ids...)
	returns, err := m.Subscribe(t.Context(), "salt/job/*/ret/*")
	check(t, err)
	defer returns.Close()

	for _, node := range nodes {
		node.Signal(syscall.SIGSTOP)
	}
	owed := map[string]bool{}
	for range jobs { // more than the sockets hold, so that the master's writes stall too
		receipt, err := m.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "test.arg_type", Args: []any{strings.Repeat("x", 1<<20)}})
		check(t, err)
		for _, id := range []string{"tcp", "ws"} {
			owed["salt/job/"+receipt.JID+"/ret/"+id] = true
		}
	}
	saltlab.Await(t, "the end of the connection on zeromq", func() bool { return m.Stats().Evicted > 0 })
	time.Sleep(silence)
	for _, node := range nodes {
		node.Signal(syscall.SIGCONT)
	}

	for ctx := withPatience(t); len(owed) > 0; {
		e, err := returns.Next(ctx)
		if err != nil {
			t.Fatalf("%v are missing: %v", slices.Sorted(maps.Keys(owed)), err)
		}
		delete(owed, e.Tag)
	}
	m.awaitPing(t, ids...)
}
