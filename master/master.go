package master

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/internal/fleet"
	"github.com/saltwire/saltwire/master/internal/forward"
	"github.com/saltwire/saltwire/master/internal/jobcache"
	"github.com/saltwire/saltwire/master/internal/presence"
	"github.com/saltwire/saltwire/master/store"
)

// ErrClosed reports the use of a master that has ended.
var ErrClosed = refusal.ErrEnded

// Master is a Salt master. Its methods are safe for concurrent use.
type Master struct {
	cfg Config
	log *slog.Logger // limited, since peers can provoke most records

	authority *auth.Authority
	rules     atomic.Pointer[rules]
	publisher *channel.Publisher
	requests  atomic.Pointer[channel.Server]
	intake    int
	bus, own  *event.Bus // own has the events that came in through this master
	endTime   func(jid string) string
	peers     Peers
	sockets   sockets
	jobs      *jobcache.Cache
	// local is the job cache on disk, if the store is elsewhere. Clients on this host read there what the bus cannot carry.
	local    store.Jobs
	fleet    *fleet.Source
	presence *presence.Tracker

	commands   *commands
	publishing gate.Gate
	host       *guest.Host
	lanes      lanes

	life    context.Context // ends with the master
	end     context.CancelCauseFunc
	served  chan struct{} // closed when Run has stopped serving
	closers []io.Closer
	// The first call of Close does the work, and closed tells the others of its outcome.
	closing  atomic.Bool
	taking   atomic.Int64 // returns that are in hand
	closed   chan struct{}
	closeErr error

	reloading sync.Mutex
	mu        sync.Mutex
	started   bool
	routes    map[string]channel.Route
	jids      job.IDSource
	chosen    recent.Map[string, struct{}] // the jids of clients

	published, returns, repeats atomic.Uint64
}

// lanes are the places of the core's own guests.
type lanes struct {
	publishes, sends, returns, events *guest.Lane
	onSignIn, onPublish, onReturn     *guest.Lane
}

func newLanes(h *guest.Host, t Timeouts) lanes {
	const wrapped = 8 // a job or a return may wait for a place and an answer at each of several steps
	return lanes{
		h.Lane("the middleware for jobs", maxWrapped, wrapped*t.Call), h.Lane("a job's publication", 2*maxPublishing, t.Command), h.Lane("the middleware for returns", maxWrapped, wrapped*t.Call),
		h.Lane("the middleware for events", maxWrapped, t.Call),
		h.Lane("OnSignIn", maxWrapped, t.Call), h.Lane("OnPublish", maxWrapped, t.Call), h.Lane("OnReturn", 256, t.Call),
	}
}

// New checks the configuration, opens the stores and listens. Minions and clients are served once [Master.Run] is called. If it is not going to be, call [Master.Close].
func New(cfg Config) (*Master, error) {
	options := new(config.Section)
	err := errors.Join(cfg.configure(options), options.Err())
	if err == nil {
		cfg, err = cfg.resolve()
	}
	m := &Master{cfg: cfg, log: logs.Limited(cfg.Logger), peers: cfg.Peers, routes: map[string]channel.Route{}, served: make(chan struct{})}
	m.life, m.end = context.WithCancelCause(context.Background())
	m.host, m.closed = &guest.Host{Life: m.life, Log: m.log}, make(chan struct{})
	m.bus = event.NewBus(event.BusConfig{QueueBytes: cfg.Events.QueueBytes})
	m.publishing, m.lanes, m.chosen.Size = make(gate.Gate, maxPublishing), newLanes(m.host, cfg.Timeouts), 64
	if m.jids.Unique = cfg.UniqueJIDs || m.peers != nil; m.peers == nil {
		m.peers, m.own = alone{m}, m.bus
	} else {
		m.own = event.NewBus(event.BusConfig{QueueBytes: cfg.Events.QueueBytes})
		m.peers, m.closers = noting{m.peers, m.own}, append(m.closers, m.own)
	}
	m.commands, m.sockets.cfg = newCommands(m), &m.cfg
	for _, module := range cfg.modules() {
		if closer, ok := module.(io.Closer); ok {
			m.closers = append(m.closers, closer)
		}
	}
	// The ports come first: they keep a second master away from the first one's files.
	for _, step := range []func() error{m.sockets.listen, m.openStores, m.openAuthorities, m.openPublisher, m.openPresence, m.addServices, m.attachModules} {
		if err == nil {
			err = step()
		}
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	if closer, ok := cfg.Pillar.(io.Closer); ok {
		m.closers = append(m.closers, closer)
	}
	return m, nil
}

// Run serves until ctx ends, and then closes the master and returns nil. No goroutine
// outlives it, unless your code ignores the end of its context. A second call returns [ErrClosed].
func (m *Master) Run(ctx context.Context) error {
	m.mu.Lock()
	usable := !m.started && m.life.Err() == nil
	m.started = m.started || usable
	if m.mu.Unlock(); !usable {
		return ErrClosed
	}
	defer context.AfterFunc(ctx, func() { _ = m.Close() })() // whose error comes again below
	failed := make(chan error, 1)
	go func() {
		defer close(m.served)
		m.serve(func(err error) {
			select {
			case failed <- err:
			default:
			}
			m.end(ErrClosed)
		})
	}()
	<-m.life.Done()
	err := m.Close()
	select {
	case cause := <-failed:
		return errors.Join(cause, err)
	default:
		return err
	}
}

// serve returns when all of the master's loops have. One that fails calls fail.
func (m *Master) serve(fail func(error)) {
	sealed, operators := m.wrapRequests(m.operatorHandlers())
	requests, err := channel.NewServer(channel.ServerConfig{
		Authority: m.authority, Sealed: sealed, Clear: operators,
		MaxRequestAge:     m.cfg.Signing.MaxRequestAge,
		RequireSignatures: m.cfg.Signing.RequireSignedReturns, DropBadSignatures: m.cfg.Signing.DropBadSignatures,
		Intake: m.intake, OnRequest: m.presence.Hear, Logger: m.cfg.Logger,
	})
	if err != nil {
		fail(err)
		return
	}
	m.requests.Store(requests)
	if m.cfg.OrderMasters && len(m.cfg.Syndics) == 0 {
		m.log.Warn("order_masters is on, but no syndic may pass on returns until it is listed in " + forward.SyndicsSetting)
	}
	var group sync.WaitGroup
	defer group.Wait()
	start := func(loop func(context.Context) error) {
		group.Go(func() {
			if err := loop(m.life); err != nil {
				fail(err)
			}
		})
	}
	m.serveSockets(start, requests)
	start(func(ctx context.Context) error { return m.peers.Run(ctx, m.bus, m.publisher.Publish) })
	for _, module := range m.cfg.modules() {
		start(func(ctx context.Context) error { return m.runModule(ctx, module) })
	}
	for _, loop := range []func(context.Context){m.maintainKeys, m.expire, m.presence.Watch} {
		group.Go(func() { loop(m.life) })
	}
}

// Close ends the master. It first lets the returns that it has in hand be stored and told of. Then it waits for [Master.Run] and for your code,
// whose contexts it ends, for [Timeouts].Close at most. What has not returned by then is logged and left behind.
func (m *Master) Close() error {
	if !m.closing.Swap(true) {
		m.closeErr = m.shutDown()
		close(m.closed)
	}
	<-m.closed
	return m.closeErr
}

func (m *Master) shutDown() error {
	patience := cmp.Or(m.cfg.Timeouts.Close, time.Second)
	grace, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// A return that has been stored gets its event and its hook now or never: the next master takes it for a repeat.
	for began := time.Now(); m.taking.Load() > 0 && time.Since(began) < patience/5; {
		time.Sleep(time.Millisecond)
	}
	m.mu.Lock()
	m.end(ErrClosed)
	started := m.started
	m.mu.Unlock()
	if started {
		select {
		case <-m.served:
		case <-grace.Done():
			m.log.Error("a module or a store has not returned, though its context has ended")
		}
	}
	if err := m.host.Wait(grace); err != nil {
		m.log.Error("the master ends without waiting", "error", err)
	}
	m.sockets.close()
	closed := make(chan error, 1)
	go func() {
		err := m.bus.Close()
		for _, closer := range slices.Backward(m.closers) {
			_, failure := guest.Contain(grace, m.log, "Close", func(context.Context) (struct{}, error) { return struct{}{}, closer.Close() })
			err = errors.Join(err, failure)
		}
		closed <- err
	}()
	deadline, _ := grace.Deadline()
	select {
	case err := <-closed:
		return err
	case <-time.After(max(time.Until(deadline), 100*time.Millisecond)):
		m.log.Error("the master ends without waiting for a Close of its pillar or its modules")
		return nil
	}
}

// Config returns the configuration, with its defaults filled in and its stores open. It is for modules, which must not change what it refers to.
func (m *Master) Config() Config {
	cfg := m.cfg
	now := m.rules.Load()
	cfg.Modules, cfg.Operators, cfg.Minions, cfg.Nodegroups = cfg.modules(), now.logins, now.minions, now.nodegroups
	return cfg
}

// PublicKey returns the key by which minions know this master.
func (m *Master) PublicKey() *crypt.PublicKey { return m.authority.Key().Public() }

// Keys lists, accepts, rejects and deletes minions' keys.
func (m *Master) Keys() *auth.Keys { return m.authority.Keys() }

// Rotate replaces the symmetric keys, and so has each minion sign in again.
// The master does this by itself whenever it is needed.
func (m *Master) Rotate(ctx context.Context) error {
	if m.life.Err() != nil {
		return ErrClosed
	}
	return m.authority.Rotate(ctx)
}

// Stats counts a master's work since it started.
type Stats struct {
	channel.ServerStats
	// Subscribers is the number of connections that get publishes now, and Evicted
	// the number that were cut off for being too slow.
	Subscribers int
	Evicted     uint64
	// QueuedSignIns wait for a worker now.
	QueuedSignIns int
	// Published counts the jobs that were sent.
	Published uint64
	// Returns were stored. Repeats came again, and were only acknowledged.
	Returns, Repeats uint64
	// Events has the counters of the event bus.
	Events event.BusStats
}

// Ready returns nil if the master runs, and its stores of keys and jobs answer. It is a
// health check, and does not wait for [Master.Run] to be called.
func (m *Master) Ready(ctx context.Context) error {
	if m.life.Err() != nil {
		return ErrClosed
	} else if m.requests.Load() == nil {
		return errors.New("the master does not run yet")
	} else if _, err := m.Keys().Get(ctx, auth.Accepted, "saltwire-ready"); err != nil && !errors.Is(err, auth.ErrNoKey) {
		return err
	} else if _, err := m.jobs.Job(ctx, "00000000000000000000"); !errors.Is(err, job.ErrNotFound) {
		return err
	}
	return nil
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
