// Package masters knows which of a minion's masters are connected, and which of them a request is for.
package masters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/retry"
)

// ErrClosed is minion.ErrClosed.
var ErrClosed = retry.Mark(errors.New("the minion has stopped"), retry.Permanent)

// ErrNone is the error of all that needs a master, on a minion without one.
var ErrNone = retry.Mark(errors.New("the minion has no master"), retry.Permanent)

// Patience is how long jobs wait for a request that they can do without.
const Patience = 10 * time.Second

// Set is a minion's links. Its methods are safe for concurrent use.
type Set struct {
	Links []*uplink.Link
	// Failover says that one of them is used at a time.
	Failover bool
	// Local, if set before the minion runs, answers the requests of [Ask] in place of any master. No link is then used.
	Local func(ctx context.Context, request any) (reply any, _ error)

	mu       sync.Mutex
	sessions map[*uplink.Link]session
	latest   *uplink.Link  // the last to connect
	changed  chan struct{} // closed and replaced when a link comes up, or the minion ends
	failure  error
}

// A session is the time for which a link is up. Its context ends with it.
type session struct {
	ctx  context.Context
	stop context.CancelFunc
}

// New returns a set whose links are all down.
func New(links []*uplink.Link, failover bool) *Set {
	return &Set{Links: links, Failover: failover, sessions: map[*uplink.Link]session{}, latest: links[0], changed: make(chan struct{})}
}

// Of returns the link with a client.
func (s *Set) Of(client *channel.Client) *uplink.Link { return s.Links[uplink.Find(s.Links, client)] }

// Begin starts a session, whose context is derived from ctx.
func (s *Set) Begin(ctx context.Context, l *uplink.Link) context.Context {
	ctx, stop := context.WithCancel(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[l] = session{ctx, stop}
	return ctx
}

// Session returns the context of a link's latest session.
func (s *Set) Session(l *uplink.Link) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sessions[l].ctx
}

// Up records that a session is ready for jobs and requests.
func (s *Set) Up(l *uplink.Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.SetUp(true)
	close(s.changed)
	s.latest, s.changed = l, make(chan struct{})
}

// Down ends a session.
func (s *Set) Down(l *uplink.Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.SetUp(false)
	s.sessions[l].stop()
}

// Close closes the links. Those who wait for one get [ErrClosed], with the cause if there is one.
func (s *Set) Close(cause error) {
	for _, l := range s.Links {
		_ = l.Close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = errors.Join(ErrClosed, cause)
	close(s.changed)
}

// FirstUp returns nil if no link is up.
func (s *Set) FirstUp() *uplink.Link {
	if i := slices.IndexFunc(s.Links, (*uplink.Link).Up); i >= 0 {
		return s.Links[i]
	}
	return nil
}

// Await returns the first link that is up.
func (s *Set) Await(ctx context.Context) (*uplink.Link, error) {
	if s.Local != nil {
		return nil, ErrNone
	}
	for {
		s.mu.Lock()
		changed, failure := s.changed, s.failure
		s.mu.Unlock()
		if l := s.FirstUp(); l != nil {
			return l, nil
		} else if failure != nil {
			return nil, failure
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for a master: %w", context.Cause(ctx))
		}
	}
}

// Own returns the link to the master that the work under ctx is for, or nil.
func (s *Set) Own(ctx context.Context) *uplink.Link {
	if l := function.ScopeOf(ctx).Link; slices.Contains(s.Links, l) {
		return l
	}
	return nil
}

// Latest returns the link that was the last to connect.
func (s *Set) Latest() *uplink.Link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// For returns the link for a request: to the master of the running job, else to the first that is up.
func (s *Set) For(ctx context.Context) (*uplink.Link, error) {
	if l := s.Own(ctx); l != nil && (l.Up() || !s.Failover) {
		return l, nil
	}
	return s.Await(ctx)
}

// Each calls f for that master and for the others that are up, all at once.
func (s *Set) Each(ctx context.Context, f func(*uplink.Link) error) error {
	first, err := s.For(ctx)
	if err != nil {
		return err
	}
	errs := make([]error, len(s.Links))
	var all sync.WaitGroup
	for i, l := range s.Links {
		if l == first || l.Up() {
			all.Go(func() { errs[i] = f(l) })
		}
	}
	all.Wait()
	return errors.Join(errs...)
}

// Ask is [uplink.Ask] on the link of [Set.For].
func Ask[R any](ctx context.Context, s *Set, q message.Request[R]) (reply R, _ error) {
	if s.Local != nil {
		value, err := s.Local(ctx, q)
		reply, _ = value.(R)
		return reply, err
	}
	l, err := s.For(ctx)
	if err != nil {
		return reply, err
	}
	return uplink.Ask(ctx, l, q)
}

// Tell is [uplink.Tell] on the link of [Set.For].
func Tell[R any](ctx context.Context, s *Set, q message.Request[R]) (reply R, _ error) {
	l, err := s.For(ctx)
	if err != nil {
		return reply, err
	}
	return uplink.Tell(ctx, l, q)
}

// Failed is for a reply of the wrong kind. Salt's master answers with an empty text where its handler raises.
func Failed[R any](q message.Request[R], reply any) error {
	return fmt.Errorf("the master answered %s with %.200s (see its log)", q.Command(), fmt.Sprint(reply))
}

// Fire sends an event once.
func Fire(ctx context.Context, l *uplink.Link, e message.Event) error {
	reply, err := uplink.Tell(ctx, l, e)
	if why, refused := reply.Text(); refused {
		return retry.Mark(fmt.Errorf("the master refused the event %q: %s", e.Tag, cmp.Or(why, "see its log")), retry.Permanent)
	}
	return err
}

// TargetOf refuses a target whose delimiter would be lost.
func TargetOf(t target.Target) (message.Target, error) {
	if t.Delimiter != "" && t.Delimiter != target.DefaultDelimiter {
		return message.Target{}, errors.New("a minion cannot send a target's delimiter; use a compound target such as G|@a|b")
	}
	return message.TargetOf(t), nil
}

// All returns the links on which the minion's own news goes: each, or with failover the latest.
func (s *Set) All() []*uplink.Link {
	if s.Local != nil {
		return nil
	} else if s.Failover {
		return []*uplink.Link{s.Latest()}
	}
	return s.Links
}
