//go:build salt

package interop

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// ourMinion is our minion in this process, on a lab's configuration and folders.
type ourMinion struct {
	*minion.Minion
	node *saltlab.Node
	log  *logBook
}

func runMinion(t *testing.T, node *saltlab.Node, adjust ...func(*minion.Config)) *ourMinion {
	t.Helper()
	cfg, err := minion.LoadConfig(node.Dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	book, logger := newLogBook(t)
	cfg.Logger, cfg.HostAccess, cfg.Retry.Backoff = logger, true, retry.Exponential(100*time.Millisecond, time.Second)
	for _, f := range adjust {
		f(&cfg)
	}
	m, err := minion.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	untilTestEnds(t, m.Run)
	return &ourMinion{m, node, book}
}

func untilTestEnds(t *testing.T, run func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- run(t.Context()) }()
	t.Cleanup(func() { t.Log("Run:", <-done) })
}

func (m *ourMinion) await(t *testing.T) *ourMinion {
	t.Helper()
	if err := m.Ready(withPatience(t)); err != nil {
		t.Fatal(err)
	}
	return m
}

func withPatience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), saltlab.Patience)
	t.Cleanup(cancel)
	return ctx
}

// soak says that the long form of a test is wanted.
func soak() bool { return os.Getenv("SALTWIRE_SOAK") != "" }

// console runs jobs on a lab's master, without the start-up time of the salt command.
type console struct {
	*client.Client
	*client.Local
}

func openConsole(t *testing.T, lab *saltlab.Master) console {
	t.Helper()
	cfg, err := client.LoadConfig(lab.Dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	local, err := client.NewLocal(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = local.Close() })
	cfg.Client.Timeout = saltlab.Patience
	c, err := client.New(local, cfg.Client)
	if err != nil {
		t.Fatal(err)
	}
	return console{c, local}
}

// gather publishes once, and fails unless each of the minions returns.
func (c console) gather(t *testing.T, r job.Request, ids ...string) map[string]job.Return {
	t.Helper()
	ctx := withPatience(t)
	run, err := c.Start(ctx, r)
	if err != nil {
		t.Fatal(err)
	}
	returns := map[string]job.Return{}
	for result, err := range client.Results[payload.Raw](ctx, run) {
		if err != nil || result.Return.Value == nil || !slices.Contains(ids, result.Minion) {
			t.Fatalf("%s on %s: %v, %v", r.Fun, result.Minion, err, result.Err)
		}
		if returns[result.Minion] = result.Return; len(returns) == len(ids) {
			return returns
		}
	}
	t.Fatalf("%s on %v: only these returned: %v", r.Fun, ids, returns)
	return nil
}

// value runs a function that must succeed on one minion.
func (c console) value(t *testing.T, id, fun string, args ...any) payload.Raw {
	t.Helper()
	r := c.gather(t, job.Request{Target: target.List(id), Fun: fun, Args: args}, id)[id]
	if !r.Success {
		t.Fatalf("%s on %s failed: %s", fun, id, r.Value)
	}
	return r.Value
}

// sortedJSON writes a value with its maps in order.
func sortedJSON(v payload.Raw) string {
	var plain any
	if err := json.Unmarshal([]byte(v.String()), &plain); err != nil {
		return v.String()
	}
	text, _ := json.Marshal(plain)
	return string(text)
}
