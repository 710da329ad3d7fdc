package syndic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/queue"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/retry"
)

// ErrClosed reports a syndic whose [Syndic.Run] has ended.
var ErrClosed = retry.Mark(errors.New("the syndic has stopped"), retry.Permanent)

// Syndic joins upper masters to a lower one. Its methods are safe for concurrent use.
type Syndic struct {
	cfg      Config
	log      *slog.Logger
	lower    client.Backend
	links    []*uplink.Link
	backlogs []*queue.Queue[item] // one for each link
	orders   *queue.Queue[order]
	routes   routes
	hooks    *guest.Lane
	started  atomic.Bool
	ready    chan struct{}
	ended    chan struct{}

	jobs, returns, events, lost atomic.Uint64
}

// Stats counts a syndic's work since it started.
type Stats struct {
	// Connected is the number of upper masters that the syndic can now both ask and hear.
	Connected int
	// BacklogBytes wait for them.
	BacklogBytes int
	// Jobs were published below. Returns and Events were acknowledged above.
	Jobs, Returns, Events uint64
	// Lost counts the jobs, returns and events that could not be passed on.
	Lost uint64
}

// New checks the configuration, and finds or makes the key. It does not dial. The syndic needs the rights of the lower master's owner. That master stays the caller's to close.
func New(lower client.Backend, cfg Config) (*Syndic, error) {
	if lower == nil || cfg.BacklogBytes < 0 {
		return nil, errors.New("a syndic needs a lower master, and BacklogBytes that are not negative")
	}
	links, err := cfg.link().Open(uplink.Role{Syndic: true, Pin: "syndic_master.pub", Logger: cfg.Logger})
	if err != nil {
		return nil, err
	}
	cfg.BacklogBytes = cmp.Or(cfg.BacklogBytes, 64<<20)
	s := &Syndic{
		cfg: cfg, log: logs.Limited(cfg.Logger), lower: lower, links: links, orders: new(queue.Queue[order]),
		routes: routes{byJID: map[string]*route{}}, ready: make(chan struct{}), ended: make(chan struct{}),
	}
	for range links {
		s.backlogs = append(s.backlogs, new(queue.Queue[item]))
	}
	return s, nil
}

// PublicKey returns the key by which upper masters know this syndic.
func (s *Syndic) PublicKey() *crypt.PublicKey { return s.links[0].Key }

// Run works until ctx ends, and then returns nil. It waits for masters that are not
// there yet. It returns an error when the lower master or all upper ones can never
// work, or the retry policy gives up. A second call returns [ErrClosed].
// No goroutine outlives it, but for a hook that ignores the end of its context for five seconds.
func (s *Syndic) Run(ctx context.Context) error {
	if s.started.Swap(true) {
		return ErrClosed
	}
	defer close(s.ended)
	running, stop := context.WithCancelCause(ctx)
	host := &guest.Host{Life: running, Log: s.log}
	s.hooks = host.Lane("the hook OnJob", 256, 30*time.Second)
	defer func() {
		stop(nil)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if err := host.Wait(grace); err != nil {
			s.log.ErrorContext(ctx, "the syndic has ended without its hook", "error", err)
		}
	}()
	bus, err := s.listen(running)
	if err == nil {
		defer bus.Close()
		err = s.serve(running, stop, bus)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *Syndic) listen(ctx context.Context) (bus *event.Subscription, err error) {
	var once sync.Once
	err = retry.DoIdempotent(ctx, s.cfg.Retry, func(ctx context.Context) (err error) {
		if bus, err = s.lower.Subscribe(ctx); err != nil {
			once.Do(func() { s.log.WarnContext(ctx, "waiting for the lower master", "error", err) })
			return fmt.Errorf("the lower master's events: %w", err)
		}
		return nil
	})
	return bus, err
}

func (s *Syndic) serve(ctx context.Context, stop context.CancelCauseFunc, bus *event.Subscription) error {
	sending, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	var work sync.WaitGroup
	work.Go(func() { stop(s.watch(ctx, bus)) })
	work.Go(func() { s.publishOrders(ctx) })
	for i := range s.links {
		work.Go(func() { (&sender{Syndic: s, upper: i}).run(ctx, sending) })
	}
	ready := sync.OnceFunc(func() { close(s.ready) })
	stop(uplink.Follow(ctx, s.links, false, channel.FollowConfig{
		Retry: s.cfg.Retry, Logger: s.cfg.Logger, OnJob: s.takeOrder,
		OnConnect: func(ctx context.Context, c *channel.Client) error {
			l := s.links[uplink.Find(s.links, c)]
			if err := l.Announce(ctx, "Syndic", s.cfg.ID, nil, true); err != nil {
				return err
			}
			l.SetUp(true)
			ready()
			return nil
		},
		OnDisconnect: func(_ context.Context, c *channel.Client, _ error) { s.links[uplink.Find(s.links, c)].SetUp(false) },
	}))
	defer time.AfterFunc(uplink.Linger, hangUp).Stop()
	work.Wait()
	for _, l := range s.links {
		_ = l.Close()
	}
	return context.Cause(ctx)
}

// Ready waits until the syndic has been connected to the lower master and to an upper one.
// It returns [ErrClosed] if [Syndic.Run] ends first.
func (s *Syndic) Ready(ctx context.Context) error {
	select {
	case <-s.ready:
		return nil
	case <-s.ended:
		return ErrClosed
	case <-ctx.Done():
		return fmt.Errorf("wait for the masters: %w", context.Cause(ctx))
	}
}

// Stats returns the syndic's counters.
func (s *Syndic) Stats() Stats {
	stats := Stats{Jobs: s.jobs.Load(), Returns: s.returns.Load(), Events: s.events.Load(), Lost: s.lost.Load()}
	for i, l := range s.links {
		if stats.BacklogBytes += s.backlogs[i].Bytes(); l.Up() {
			stats.Connected++
		}
	}
	return stats
}

func (s *Syndic) lose(ctx context.Context, what string, count int, why error, details ...any) {
	s.lost.Add(uint64(count))
	s.log.ErrorContext(ctx, what+" not passed on", append(details, "error", why)...)
}
