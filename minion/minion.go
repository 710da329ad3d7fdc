package minion

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/builtin"
)

// After a stop, a job that is still running after answerAfter gets a failed return, and Run returns after leaveAfter.
const answerAfter, leaveAfter = uplink.Linger - time.Second, 10 * time.Second

// Minion is a Salt minion. Its methods are safe for concurrent use.
type Minion struct {
	partsDoor // for the modules of this library
	parts     *builtin.Parts
	cfg       Config
	// host lives until stop is called. The last returns are sent until hangUp is.
	host         guest.Host
	stop, hangUp context.CancelCauseFunc
	run          runContext
	bus          atomic.Pointer[event.Bus]
	startup      sync.Once
	jids         job.IDSource

	onLink, onJob, onReturn, onRetry guest.Hook
}

type partsDoor = private.Door[*builtin.Parts]

// runContext never ends, and has the values of Run's context once there is one.
type runContext struct {
	context.Context
	values atomic.Pointer[context.Context]
}

func (r *runContext) Value(key any) any {
	if ctx := r.values.Load(); ctx != nil {
		return (*ctx).Value(key)
	}
	return nil
}

// Stats counts a minion's work since it started.
type Stats struct {
	// Connected is the number of masters that the minion can now both ask and hear.
	Connected int
	// SignIns counts the times that a master has given the minion its keys.
	SignIns uint64
	// Running and Queued are jobs. Held are returns that wait for their acknowledgement,
	// and HeldBytes what they count against [Jobs.HeldBytes].
	Running, Queued, Held, HeldBytes int
	// Posted are events that wait in the queue of [Minion.Post].
	Posted int
	// Jobs were for this minion. Repeats had a jid that it had seen, and did not run.
	Jobs, Repeats uint64
	// Returns were acknowledged. Lost ones did not reach a master; see [Hooks.OnReturn].
	Returns, Lost uint64
	// Dropped publishes were forged, or sealed with a key that the minion was not given.
	Dropped uint64
}

// New checks the configuration, reads the grains, finds or makes the key, and attaches the modules. It does not dial.
func New(cfg Config) (*Minion, error) {
	options := new(config.Section)
	err := errors.Join(cfg.configure(options), options.Err())
	m := &Minion{cfg: cfg.withDefaults(), jids: job.IDSource{Unique: true}}
	if err == nil {
		err = m.assemble()
	}
	modules, _ := cfg.modules()
	for _, module := range modules {
		if attacher, ok := module.(Attacher); ok && err == nil {
			err = guest.InModule(cfg.Logger, module, func() error { return attacher.Attach(m) })
		}
	}
	if err != nil {
		return nil, errors.Join(err, closeModules(&cfg))
	}
	return m, nil
}

// ID returns the minion's id.
func (m *Minion) ID() string { return m.cfg.ID }

// PublicKey returns the key by which masters know this minion.
func (m *Minion) PublicKey() *crypt.PublicKey { return m.parts.Masters.Links[0].Key }

// Run signs in, runs jobs, reconnects and follows key rotation until ctx ends, and
// then returns nil. It returns an error only when no master can ever work, the
// retry policy gives up, or a module fails. A second call returns [ErrClosed].
//
// On its way out it cancels the running functions, and gives the last returns three seconds.
// It waits for functions, hooks and modules for ten. Only those that take longer outlive it.
func (m *Minion) Run(ctx context.Context) error {
	if !m.run.values.CompareAndSwap(nil, new(context.WithoutCancel(ctx))) {
		return ErrClosed
	}
	var answer, linger *time.Timer
	var deadline time.Time
	windDown := sync.OnceFunc(func() {
		m.stop(ErrClosed)
		answer, linger = time.AfterFunc(answerAfter, m.parts.Jobs.AnswerStuck), time.AfterFunc(uplink.Linger, func() { m.hangUp(ErrClosed) })
		deadline = time.Now().Add(leaveAfter)
	})
	following, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(following, windDown)()
	alone := m.parts.Masters.Local != nil
	if !alone {
		m.parts.Outbox.Start()
	}
	modules, _ := m.cfg.modules()
	for _, module := range modules {
		m.host.Crew.Go(func() {
			if err := guest.RunModule(m.host.Life, m.host.Log, module, func() error { return module.Run(m.host.Life, m) }); err != nil {
				fail(err)
			}
		})
	}
	var err error
	if alone {
		m.runAlone(following)
	} else {
		err = uplink.Follow(following, m.parts.Masters.Links, m.cfg.Failover, channel.FollowConfig{
			Failback: m.cfg.Failback, Retry: m.parts.Pillars.Retry, Logger: m.cfg.Logger,
			OnConnect: m.connect, OnJob: m.receive, OnDisconnect: m.disconnect,
		})
	}
	if err == nil && ctx.Err() == nil {
		err = context.Cause(following)
	}
	if windDown(); !m.host.Crew.Wait(time.Until(deadline)) {
		m.host.Log.ErrorContext(ctx, "the minion stops while a function, a hook or a module ignores its context", "jobs", m.Stats().Running)
	}
	answer.Stop()
	linger.Stop()
	m.hangUp(ErrClosed)
	m.parts.Masters.Close(err)
	if err := closeModules(&m.cfg); err != nil {
		m.host.Log.ErrorContext(ctx, "a module has not closed", "error", err)
	}
	return err
}

// Ready waits until the minion takes jobs from a master, and has its pillar.
// It returns [ErrClosed] if [Minion.Run] ends first. A minion without a master is ready at once.
func (m *Minion) Ready(ctx context.Context) error {
	if m.parts.Masters.Local != nil {
		return nil
	}
	_, err := m.parts.Masters.Await(ctx)
	return err
}

// Stats returns the minion's counters.
func (m *Minion) Stats() Stats {
	jobs, out := m.parts.Jobs.Stats(), m.parts.Outbox.Stats()
	stats := Stats{
		Running: jobs.Running, Queued: jobs.Queued, Jobs: jobs.Jobs, Repeats: jobs.Repeats,
		Posted: out.Posted, Held: out.Held, HeldBytes: out.HeldBytes, Returns: out.Returns, Lost: out.Lost,
	}
	for _, l := range m.parts.Masters.Links {
		link := l.Stats()
		stats.SignIns, stats.Dropped = stats.SignIns+link.SignIns, stats.Dropped+link.Dropped
		if l.Up() {
			stats.Connected++
		}
	}
	return stats
}
