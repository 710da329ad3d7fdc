//go:build salt

package interop

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// logBook keeps a log for assertions, and shows it after a failure.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func newLogBook(t *testing.T) (*logBook, *slog.Logger) {
	book := new(logBook)
	t.Cleanup(func() {
		if text := book.String(); t.Failed() {
			t.Logf("end of our log:\n%s", text[max(0, len(text)-6000):])
		}
	})
	return book, slog.New(slog.NewTextHandler(book, nil))
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBook) await(t *testing.T, text string) {
	t.Helper()
	saltlab.Await(t, "our log to say "+text, func() bool { return strings.Contains(b.String(), text) })
}

// ourMaster is our master in this process, on a lab's configuration and folders.
type ourMaster struct {
	*master.Master
	log  *logBook
	stop func()
}

func serveMaster(t *testing.T, lab *saltlab.Master, adjust ...func(*master.Config)) *ourMaster {
	t.Helper()
	book, logger := newLogBook(t)
	cfg, err := master.LoadConfig(lab.Dir, logger)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range adjust {
		f(&cfg)
	}
	m, err := master.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- m.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	return &ourMaster{m, book, stop}
}

// try runs a function on some minions, and returns the returns that come in time.
func (m *ourMaster) try(t *testing.T, patience time.Duration, ids []string, fun string, args ...any) map[string]job.Return {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	sub, err := m.Subscribe(ctx, "salt/job/*/ret/*")
	if err != nil {
		t.Fatal(err)
	}
	defer sub.Close()
	returns := map[string]job.Return{}
	receipt, err := m.Publish(ctx, job.Request{Target: target.List(ids...), Fun: fun, Args: args})
	for err == nil && len(returns) < len(ids) {
		e, nextErr := sub.Next(ctx)
		if r, _ := job.ParseReturn(e.Data); r.JID == receipt.JID {
			returns[r.Minion] = r
		}
		err = nextErr
	}
	return returns
}

// run publishes once, and fails unless every minion returns.
func (m *ourMaster) run(t *testing.T, ids []string, fun string, args ...any) map[string]job.Return {
	t.Helper()
	returns := m.try(t, saltlab.Patience, ids, fun, args...)
	if len(returns) != len(ids) {
		t.Fatalf("%s on %v: only these returned: %v", fun, ids, returns)
	}
	return returns
}

// call is run for one minion and a function that must succeed.
func (m *ourMaster) call(t *testing.T, id, fun string, args ...any) payload.Raw {
	t.Helper()
	r := m.run(t, []string{id}, fun, args...)[id]
	if !r.Success {
		t.Fatalf("%s on %s failed: %s", fun, id, r.Value)
	}
	return r.Value
}

// awaitPing pings until each minion has answered once.
func (m *ourMaster) awaitPing(t *testing.T, ids ...string) {
	t.Helper()
	for _, id := range ids {
		saltlab.Await(t, "an answer from "+id, func() bool { return m.try(t, 3*time.Second, []string{id}, "test.ping")[id].Success })
	}
}

// startAll starts daemons side by side.
func startAll(nodes ...*saltlab.Node) {
	for _, node := range nodes {
		node.Launch()
	}
	for _, node := range nodes {
		node.AwaitReady()
	}
}

// syncSet collects names from several goroutines.
type syncSet struct {
	mu    sync.Mutex
	names []string
}

func (s *syncSet) add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names = append(s.names, name)
}

func (s *syncSet) sorted() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.names)))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
