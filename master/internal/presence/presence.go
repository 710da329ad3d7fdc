// Package presence knows which minions are connected, and tells of those that come and go.
package presence

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/periodic"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/internal/fleet"
	"github.com/saltwire/saltwire/master/internal/jobcache"
)

// probeSuffix ends the jid of a ping that only asks who is there. Its returns are neither stored nor fired.
const probeSuffix = "_presence"

// IsProbe reports whether a jid is that of such a ping.
func IsProbe(jid string) bool { return strings.HasSuffix(jid, probeSuffix) }

// Config is what a [Tracker] needs of its master.
type Config struct {
	// Anonymous says that on some endpoint subscribers have no names.
	Anonymous bool
	// Shared says that other masters have connections too.
	Shared bool
	// Events turns the events on. Interval is the time between two rounds, and Max the most minions that may be present.
	Events   bool
	Interval time.Duration
	Max      int

	Master interface {
		Publish(context.Context, job.Request) (job.Receipt, error)
		Subscribe(ctx context.Context, globs ...string) (*event.Subscription, error)
		Fire(context.Context, event.Event) error
	}
	// Send publishes to this master's subscribers, without a record or an event.
	Send   func(context.Context, channel.Publication) error
	NewJID func() string
	User   string
	Fleet  *fleet.Source
	Jobs   *jobcache.Cache
	Log    *slog.Logger
}

// A Tracker follows proven ids, never addresses. A tcp subscriber names itself; on
// the other transports a minion shows only by its requests.
type Tracker struct {
	Config
	changed chan struct{}

	mu        sync.Mutex
	connected map[string]int
	heard     map[string]time.Time
}

// New returns a tracker that knows of nobody.
func New(cfg Config) *Tracker {
	return &Tracker{Config: cfg, changed: make(chan struct{}, 1), connected: map[string]int{}, heard: map[string]time.Time{}}
}

func (t *Tracker) signal() {
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

// Connect notes a named subscriber's first connection, or the loss of its last.
func (t *Tracker) Connect(id string, present bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.heard, id)
	if present {
		t.connected[id]++
	} else if t.connected[id]--; t.connected[id] <= 0 {
		delete(t.connected, id)
	}
	t.signal()
}

// Hear notes a request.
func (t *Tracker) Hear(id string) {
	if !t.Anonymous {
		return
	}
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.connected[id] > 0 {
		return
	}
	if _, known := t.heard[id]; !known {
		t.signal()
	}
	t.heard[id] = now
}

// split sorts ids into those that are connected or have been heard since a time, and the rest.
func (t *Tracker) split(ids []string, since time.Time) (present, quiet []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range ids {
		if last, heard := t.heard[id]; t.connected[id] > 0 || heard && !last.Before(since) {
			present = append(present, id)
		} else {
			quiet = append(quiet, id)
		}
	}
	return present, quiet
}

func (t *Tracker) forget(before time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.heard, func(_ string, last time.Time) bool { return last.Before(before) })
	t.signal()
}

// Full reports whether there is no room for a minion.
func (t *Tracker) Full(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, heard := t.heard[id]
	return t.Max > 0 && !heard && t.connected[id] == 0 && len(t.heard)+len(t.connected) >= t.Max
}

// Present returns the accepted minions that are connected, sorted. On zeromq and
// ws, and in a cluster, it has to ping them, and waits up to five seconds for those that are not.
func (t *Tracker) Present(ctx context.Context) ([]string, error) {
	if t.Shared { // the others have connections too
		_, returns, err := t.Gather(ctx, job.Request{Target: target.Glob("*"), Fun: "test.ping"})
		return slices.Sorted(maps.Keys(returns)), err
	}
	return t.probe(ctx, time.Now(), job.DefaultTimeout)
}

// probe pings the minions that have been quiet since a time, and returns all that no longer are.
func (t *Tracker) probe(ctx context.Context, since time.Time, patience time.Duration) ([]string, error) {
	view, err := t.Fleet.Now(ctx)
	if err != nil {
		return nil, err
	}
	present, quiet := t.split(view.IDs(), since)
	if len(quiet) == 0 || !t.Anonymous {
		return present, nil
	}
	ping := message.Job{JID: t.NewJID() + probeSuffix, Target: target.List(quiet...), Calls: []job.Call{{Fun: "test.ping"}}, User: t.User, Timeout: job.DefaultTimeout}
	if len(quiet) > 100 { // every subscriber would get the whole list
		ping.Target = target.Glob("*")
	}
	load, _ := ping.MarshalPayload() // it has only texts
	if err := t.Send(ctx, channel.Publication{Load: load, Readers: quiet, Targeted: true}); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(patience); len(quiet) > 0 && time.Now().Before(deadline); {
		select {
		case <-time.After(patience / 100):
			_, quiet = t.split(quiet, since)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	present, _ = t.split(view.IDs(), since)
	return present, nil
}

// Watch does the rounds until ctx ends.
func (t *Tracker) Watch(ctx context.Context) {
	interval := t.Interval
	var reporter sync.WaitGroup
	defer reporter.Wait()
	rounds := make(chan struct{}, 1)
	if t.Events {
		reporter.Go(func() { t.report(ctx, rounds) })
	}
	periodic.Every(ctx, interval, func() {
		since := time.Now().Add(-interval)
		if t.Events || t.Max > 0 {
			if _, err := t.probe(ctx, since, interval/2); err != nil {
				if ctx.Err() == nil {
					t.Log.ErrorContext(ctx, "cannot ask who is present", "error", err)
				}
				return
			}
		}
		t.forget(since)
		select {
		case rounds <- struct{}{}:
		default:
		}
	})
}

// report fires each change once, and the whole list after a change or a round.
func (t *Tracker) report(ctx context.Context, rounds <-chan struct{}) {
	var before []string
	// The pause gathers a storm of arrivals into a few events.
	periodic.Every(ctx, min(time.Second, t.Interval/4), func() {
		round := false
		select {
		case <-t.changed:
		case <-rounds:
			round = true
		default:
			return
		}
		view, err := t.Fleet.Now(ctx)
		if err != nil {
			t.signal() // the change is still to be told
			return
		}
		now, _ := t.split(view.IDs(), time.Time{})
		if changed := !slices.Equal(now, before); changed {
			t.fire(ctx, event.Presence{Change: true, New: fleet.Without(now, before), Lost: fleet.Without(before, now)})
		} else if !round {
			return
		}
		before = now
		t.fire(ctx, event.Presence{Present: now})
	})
}

func (t *Tracker) fire(ctx context.Context, p event.Presence) {
	if err := t.Master.Fire(ctx, event.Build(p)); err != nil && ctx.Err() == nil {
		t.Log.WarnContext(ctx, "event dropped", "error", err)
	}
}
