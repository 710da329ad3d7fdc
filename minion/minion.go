package minion

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// ErrClosed reports a minion whose [Minion.Run] has ended. It is also the cause
// with which that cancels the running functions.
var ErrClosed = retry.Mark(errors.New("the minion has stopped"), retry.Permanent)

// After a stop, a job that is still running after answerAfter gets a failed return, and Run returns after leaveAfter.
const answerAfter, leaveAfter = uplink.Linger - time.Second, 10 * time.Second

// Minion is a Salt minion. Its methods are safe for concurrent use.
type Minion struct {
	cfg     Config
	log     *slog.Logger
	links   []*uplink.Link
	handler Handler // dispatch, inside the middleware
	builtIn map[string]*function
	started atomic.Bool
	ended   chan struct{}
	work    crew
	// running ends when the minion is told to stop, and sending a little later.
	running, sending context.Context
	// changing is the turn to change the static grains, and saving that to write the restrictions.
	changing gate.Gate
	saving   sync.Mutex

	onLink, onJob, onReturn hook
	grainSource             guest

	mu        sync.Mutex
	functions map[string]*function
	miners    map[string]guest // the functions that the mine's timer calls, by their names there
	layers    grainLayers
	grains    payload.Raw // the layers, joined

	pillars      map[*uplink.Link]*pillar
	sessions     map[*uplink.Link]*session
	reported     map[*uplink.Link]payload.Raw // what a master was last told of unsupported options
	pillarsAsked uint64
	latest       *uplink.Link  // the last to connect
	connected    chan struct{} // closed and replaced when a link comes up
	failure      error
	jobs         jobTable
	stats        Stats
}

// Stats counts a minion's work since it started.
type Stats struct {
	// Connected is the number of masters whose both channels work now.
	Connected int
	SignIns   uint64
	// Running and Queued are jobs. Held are returns that wait for their acknowledgement,
	// and HeldBytes what they count against [Jobs.HeldBytes].
	Running, Queued, Held, HeldBytes int
	// Jobs were for this minion. Repeats had a jid that it had seen, and did not run.
	Jobs, Repeats uint64
	// Returns were acknowledged. Lost ones did not reach a master; see [Hooks.OnReturn].
	Returns, Lost uint64
	// Dropped publishes were forged, or sealed with a key that the minion was not given.
	Dropped uint64
}

// New checks the configuration, reads the grains, and finds or makes the key. It does not dial.
func New(cfg Config) (*Minion, error) {
	cfg = cfg.withDefaults()
	if jobs := cfg.Jobs; min(jobs.Max, jobs.QueueBytes, jobs.HeldBytes, jobs.Remember) < 0 {
		return nil, errors.New("a limit in Config.Jobs is negative")
	}
	m := &Minion{
		cfg: cfg, builtIn: builtIns(), log: logs.Limited(cfg.Logger), ended: make(chan struct{}), changing: make(gate.Gate, 1),
		functions: map[string]*function{}, miners: map[string]guest{}, connected: make(chan struct{}),
		pillars: map[*uplink.Link]*pillar{}, sessions: map[*uplink.Link]*session{}, reported: map[*uplink.Link]payload.Raw{},
		jobs: jobTable{active: map[string]*task{}, seed: maphash.MakeSeed()},
	}
	m.onLink, m.onJob, m.onReturn = hook{minion: m, width: 1}, hook{minion: m, width: 1}, hook{minion: m, width: manyHooks}
	m.grainSource = m.newGuest("GrainSources.Func", 8)
	m.guardLinks()
	m.handler = m.dispatch
	for _, wrap := range slices.Backward(cfg.Middleware) {
		m.handler = wrap(m.handler)
	}
	err := m.readGrains(context.Background())
	if err != nil {
		return nil, err
	}
	if m.links, err = uplink.Open(m.cfg.uplink(m.grains)); err != nil {
		return nil, err
	}
	m.latest = m.links[0]
	shared := new(pillar)
	for _, l := range m.links {
		if m.pillars[l] = shared; !cfg.Failover {
			m.pillars[l] = &pillar{master: l.Addr()}
		}
	}
	m.restoreRules()
	return m, nil
}

// ID returns the minion's id.
func (m *Minion) ID() string { return m.cfg.ID }

// PublicKey returns the key by which masters know this minion.
func (m *Minion) PublicKey() *crypt.PublicKey { return m.links[0].Key }

// Run signs in, runs jobs, reconnects and follows key rotation until ctx ends, and
// then returns nil. It returns an error only when no master can ever work, or the
// retry policy gives up. A second call returns [ErrClosed].
//
// On its way out it cancels the running functions, and gives the last returns three seconds.
// It waits for functions and hooks for ten. Only those that take longer outlive it.
func (m *Minion) Run(ctx context.Context) error {
	if m.started.Swap(true) {
		return ErrClosed
	}
	base := context.WithoutCancel(ctx)
	running, stop := context.WithCancelCause(base)
	sending, hangUp := context.WithCancelCause(base)
	m.mu.Lock()
	m.running, m.sending = running, sending
	m.mu.Unlock()
	var answer, linger *time.Timer
	var deadline time.Time
	windDown := sync.OnceFunc(func() {
		stop(ErrClosed)
		answer, linger = time.AfterFunc(answerAfter, m.answerStuckJobs), time.AfterFunc(uplink.Linger, func() { hangUp(ErrClosed) })
		deadline = time.Now().Add(leaveAfter)
	})
	defer context.AfterFunc(ctx, windDown)()
	err := uplink.Follow(ctx, m.links, m.cfg.Failover, channel.FollowConfig{
		Failback: m.cfg.Failback, Retry: m.cfg.Retry, Logger: m.cfg.Logger,
		OnConnect: m.connect, OnJob: m.receive, OnDisconnect: m.disconnect,
	})
	if windDown(); !m.work.wait(time.Until(deadline)) {
		m.log.ErrorContext(ctx, "the minion stops while a function or a hook ignores its context", "jobs", m.Stats().Running)
	}
	answer.Stop()
	linger.Stop()
	hangUp(ErrClosed)
	for _, l := range m.links {
		_ = l.Close()
	}
	m.failure = err
	close(m.ended)
	return err
}

// Ready waits until the minion takes jobs from a master, and has its pillar.
// It returns [ErrClosed] if [Minion.Run] ends first.
func (m *Minion) Ready(ctx context.Context) error {
	_, err := m.awaitLink(ctx)
	return err
}

// awaitLink returns the first link that is up.
func (m *Minion) awaitLink(ctx context.Context) (*uplink.Link, error) {
	for {
		m.mu.Lock()
		connected := m.connected
		m.mu.Unlock()
		if l := m.firstUp(); l != nil {
			return l, nil
		}
		select {
		case <-connected:
		case <-m.ended:
			return nil, errors.Join(ErrClosed, m.failure)
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for a master: %w", context.Cause(ctx))
		}
	}
}

// Stats returns the minion's counters.
func (m *Minion) Stats() Stats {
	m.mu.Lock()
	stats := m.stats
	m.mu.Unlock()
	for _, l := range m.links {
		link := l.Stats()
		stats.SignIns, stats.Dropped = stats.SignIns+link.SignIns, stats.Dropped+link.Dropped
		if l.Up() {
			stats.Connected++
		}
	}
	return stats
}
