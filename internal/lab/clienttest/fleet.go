// Package clienttest has the tests that every back end of package client must pass,
// with the minions and the masters that they need.
package clienttest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/minion"
)

// Must returns v, and panics on an error.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Background runs f until the test ends, or until the result is called.
func Background(t testing.TB, f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// Live returns the ids that the cases expect to answer. The id "absent" must have a key and no minion.
func Live() []string { return []string{"web1", "web2", "web3", "web4"} }

// Fleet runs our minions, with these functions:
//
//	check.big SIZE            returns that many bytes of text
//	check.work NAME SECONDS   takes that long, and is counted under the name
//	check.fail_on ID          fails on that minion
type Fleet struct {
	mu    sync.Mutex
	works map[string]*Work
}

// Work counts the calls of check.work under one name.
type Work struct{ Calls, Now, Most int }

// Work returns the counts for a name.
func (f *Fleet) Work(name string) Work { return f.count(name, 0) }

func (f *Fleet) count(name string, change int) Work {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.works == nil {
		f.works = map[string]*Work{}
	}
	if f.works[name] == nil {
		f.works[name] = new(Work)
	}
	w := f.works[name]
	w.Calls, w.Now = w.Calls+max(change, 0), w.Now+change
	w.Most = max(w.Most, w.Now)
	return *w
}

// Start runs a minion for each id, and returns once they take jobs.
func (f *Fleet) Start(t testing.TB, cfg minion.Config, ids ...string) (stop func()) {
	t.Helper()
	var minions []*minion.Minion
	var stops []func()
	for _, id := range ids {
		cfg.ID, cfg.Ephemeral, cfg.GrainSources.NoCore, cfg.Grains = id, true, true, map[string]any{"id": id}
		m, err := minion.New(cfg)
		Check(t, err)
		f.equip(m)
		minions, stops = append(minions, m), append(stops, Background(t, m.Run))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for _, m := range minions {
		Check(t, m.Ready(ctx))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func (f *Fleet) equip(m *minion.Minion) {
	minion.Handle(m, "check.big", func(_ context.Context, a struct{ Size int }) (string, error) {
		return strings.Repeat("x", a.Size), nil
	})
	minion.Handle(m, "check.work", func(ctx context.Context, a struct {
		Name    string
		Seconds float64
	},
	) (string, error) {
		f.count(a.Name, 1)
		defer f.count(a.Name, -1)
		select {
		case <-time.After(time.Duration(a.Seconds * float64(time.Second))):
			return m.ID(), nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
	minion.Handle(m, "check.fail_on", func(_ context.Context, a struct{ ID string }) (bool, error) {
		if a.ID == m.ID() {
			return false, errors.New("as asked")
		}
		return true, nil
	})
}
