package master

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/spare"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/retry"
)

// ErrClosed reports the use of a master that has ended.
var ErrClosed = retry.Mark(errors.New("the master has ended"), retry.Permanent)

// Master is a Salt master. Its methods are safe for concurrent use.
type Master struct {
	cfg Config
	log *slog.Logger // limited, since peers can provoke most records

	authority *auth.Authority
	operators *eauth.Authority
	publisher *channel.Publisher
	requests  atomic.Pointer[channel.Server]
	bus       *event.Bus
	sockets   sockets
	jobs      *jobCache
	fleet     fleetCache
	presence  *presence
	rules     rules
	jids      job.IDSource

	publishing, running, compiling gate.Gate
	mineLocks                      stripes
	chunks                         spare.Pool[[]byte] // for replies with file content
	markedSyndics                  sync.Map

	life    context.Context // ends with the master
	end     context.CancelFunc
	tasks   sync.WaitGroup
	closers []io.Closer

	mu        sync.RWMutex
	started   bool
	routes    map[string]channel.Route
	functions map[string]function // by "runner." or "wheel." and name

	published, returns, repeats atomic.Uint64
}

// New checks the configuration, opens the stores and listens. Peers are served once
// [Master.Run] is called. If it is not going to be, call [Master.Close].
func New(cfg Config) (*Master, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	m := &Master{cfg: cfg, log: logs.Limited(cfg.Logger)}
	m.life, m.end = context.WithCancel(context.Background())
	m.bus = event.NewBus(event.BusConfig{QueueBytes: cfg.Events.QueueBytes})
	m.publishing, m.running, m.compiling = make(gate.Gate, maxPublishing), make(gate.Gate, maxRunning), make(gate.Gate, maxCompiling)
	m.presence = newPresence(cfg.Endpoints)
	if closer, ok := cfg.Pillar.(io.Closer); ok {
		m.closers = append(m.closers, closer)
	}
	m.jids.Unique = cfg.UniqueJIDs || cfg.Peers != nil
	// The ports come first: they keep a second master away from the first one's files.
	for _, step := range []func() error{m.compileRules, m.listen, m.openStores, m.openAuthorities, m.openPublisher} {
		if err := step(); err != nil {
			return nil, errors.Join(err, m.Close())
		}
	}
	m.routes, m.functions = m.minionRoutes(), map[string]function{}
	m.addJobRunners()
	m.addManageRunners()
	m.addKeyWheel()
	return m, nil
}

// Run serves until ctx ends, and then closes the master and returns nil. No
// goroutine outlives it. A second call returns [ErrClosed].
func (m *Master) Run(ctx context.Context) error {
	m.mu.Lock()
	usable := !m.started && m.life.Err() == nil
	if usable {
		m.started = true
		m.tasks.Add(1)
	}
	m.mu.Unlock()
	if !usable {
		return ErrClosed
	}
	defer context.AfterFunc(ctx, m.end)()
	err := m.serve()
	m.tasks.Done()
	return errors.Join(err, m.Close())
}

func (m *Master) serve() error {
	requests, err := channel.NewServer(channel.ServerConfig{
		Authority: m.authority, Sealed: m.routes, Clear: m.operatorRoutes(),
		MaxRequestAge:     m.cfg.Signing.MaxRequestAge,
		RequireSignatures: m.cfg.Signing.RequireSignedReturns, DropBadSignatures: m.cfg.Signing.DropBadSignatures,
		Intake: min(4*cap(m.jobs.storing), maxStoring), OnRequest: m.presence.hear, Logger: m.cfg.Logger,
	})
	if err != nil {
		return err
	}
	m.requests.Store(requests)
	if m.cfg.OrderMasters && len(m.cfg.Syndics) == 0 {
		m.log.Warn("order_masters is on, but no syndic may pass on returns until it is listed in " + syndicsSetting)
	}
	group, ctx := errgroup.WithContext(m.life)
	m.serveSockets(ctx, group, requests)
	if m.cfg.Peers != nil {
		group.Go(func() error { return m.cfg.Peers.Run(ctx, m.bus, m.publisher.Publish) })
	}
	for _, loop := range []func(context.Context){m.maintainKeys, m.expire, m.watchPresence} {
		group.Go(func() error { loop(ctx); return nil })
	}
	return group.Wait()
}

// Close ends the master, and waits for [Master.Run] and for running functions.
func (m *Master) Close() error {
	m.mu.Lock()
	m.end()
	m.mu.Unlock()
	m.tasks.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.bus.Close()
	for _, closer := range m.closers {
		err = errors.Join(err, closer.Close())
	}
	m.closers = nil
	m.sockets.close()
	return err
}

// spawn runs f beside its caller, until the master ends.
func (m *Master) spawn(f func(context.Context)) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.life.Err() != nil {
		return ErrClosed
	}
	m.tasks.Go(func() { f(m.life) })
	return nil
}

// Handle serves a command of your own to signed-in minions, who call it with
// channel.Call or minion.Call. The id that f gets is proven. Handle panics after
// Run has been called, or if the command exists.
func Handle[In, Out any](m *Master, cmd string, f func(ctx context.Context, minion string, in In) (Out, error)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.routes[cmd]; taken || m.started {
		panic("master: cannot add the command " + cmd + ": it exists, or Run has been called")
	}
	m.routes[cmd] = channel.Handle(f)
}

// PublicKey returns the key by which minions know this master.
func (m *Master) PublicKey() *crypt.PublicKey { return m.authority.Key().Public() }

// Keys lists, accepts, rejects and deletes minions' keys.
func (m *Master) Keys() *auth.Keys { return m.authority.Keys() }

// Rotate replaces the symmetric keys, and so has each minion sign in again.
// The master does this by itself whenever it is needed.
func (m *Master) Rotate(ctx context.Context) error { return m.authority.Rotate(ctx) }

// Stats counts a master's work since it started.
type Stats struct {
	channel.ServerStats
	// Subscribers is the number of connections that get publishes now, and Evicted
	// the number that were cut off for being too slow.
	Subscribers int
	Evicted     uint64
	// QueuedSignIns wait for a worker now.
	QueuedSignIns int
	Published     uint64
	// Returns were stored. Repeats came again, and were only acknowledged.
	Returns, Repeats uint64
	Events           event.BusStats
}

// Stats returns the master's counters.
func (m *Master) Stats() Stats {
	s := Stats{
		QueuedSignIns: m.authority.Queued(), Events: m.bus.Stats(),
		Published: m.published.Load(), Returns: m.returns.Load(), Repeats: m.repeats.Load(),
	}
	if requests := m.requests.Load(); requests != nil {
		s.ServerStats = requests.Stats()
	}
	for _, p := range m.sockets.ports {
		stats := p.publishes.Stats()
		s.Subscribers, s.Evicted = s.Subscribers+stats.Subscribers, s.Evicted+stats.Evicted
	}
	return s
}
