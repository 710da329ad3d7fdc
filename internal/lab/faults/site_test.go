package faults

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

var protocols = []transport.Protocol{zeromq.Protocol(), tcp.Protocol(), ws.Protocol()}

// site is a master that can be restarted, with what outlasts it. It speaks all protocols.
type site struct {
	*world
	number int
	cfg    master.Config
	client *client.Client
	// link carries the client.
	link *relay.Link
	// master and halt are nil while it is down. Only the test's goroutine uses them.
	master *master.Master
	halt   func()
}

func (s *site) addr(port int) string { return fmt.Sprintf("127.0.0.%d:%d", s.number+1, port) }

func (s *site) requestAddr(protocol int) string { return s.addr(4506 + 10*protocol) }

func (s *site) endpoints() (all []master.Endpoint) {
	for i, p := range protocols {
		all = append(all, master.Endpoint{Protocol: p, RequestAddr: s.requestAddr(i), PublishAddr: s.addr(4505 + 10*i)})
	}
	return all
}

func (s *site) busAddr() event.Address {
	return event.Address{Network: "tcp", Pub: s.addr(4512), Pull: s.addr(4513)}
}

// addSite starts a master. Its stores are in dir, or in memory if that is empty.
func (w *world) addSite(dir string, syndics ...string) *site {
	s := &site{world: w, number: len(w.sites)}
	s.cfg = master.Config{
		ID: fmt.Sprint("master", s.number), Key: w.masterKey, Suite: suite, Syndics: syndics, Limits: w.limits, Logger: w.logger,
		Listen: func(_, addr string) (net.Listener, error) { return w.network.Listen(addr) },
		Hooks:  master.Hooks{OnReturn: func(_ context.Context, r job.Return) { w.ledger.noteStored(s.number, r) }},
	}
	s.cfg.Operators.KeyDir, s.cfg.Endpoints = w.keyDir, s.endpoints()
	if dir == "" {
		s.cfg.Stores = master.Stores{
			Keys: new(auth.MemoryKeys), Generations: new(auth.MemoryGenerations),
			Jobs: store.NewMemoryJobs(0), Minions: new(store.MemoryMinions),
		}
	} else {
		jobs, err := store.NewDiskJobs(dir+"/cache", "")
		w.must(err)
		s.cfg.PKIDir, s.cfg.CacheDir, s.cfg.Stores.Jobs = dir+"/pki", dir+"/cache", jobs
	}
	w.sites = append(w.sites, s)
	s.start()
	w.atEnd(s.stop)
	var err error
	s.client, err = client.New(s.backend(), w.patience)
	w.must(err)
	s.link = w.links[len(w.links)-1]
	return s
}

func (s *site) start() {
	if s.master != nil {
		return
	}
	cfg := s.cfg
	if s.modules != nil {
		s.modules.equipMaster(&cfg)
	}
	m, err := master.New(cfg)
	s.must(err)
	stopBus, stopMaster := s.serveBus(m), s.background(m.Run)
	s.master, s.halt = m, func() { stopBus(); stopMaster() }
}

func (s *site) stop() {
	if s.master != nil {
		s.halt()
		s.master, s.halt = nil, nil
	}
}

// serveBus copies a master's events to sockets on the world's network, and shows them to the ledger.
func (s *site) serveBus(m *master.Master) (stop func()) {
	events, err := m.Subscribe(context.Background())
	s.must(err)
	bus := event.NewBus(event.BusConfig{})
	server, err := event.NewServer(bus, event.ServerConfig{})
	s.must(err)
	var listeners event.Listeners
	listeners.Pub, err = s.network.Listen(s.busAddr().Pub)
	s.must(err)
	listeners.Pull, err = s.network.Listen(s.busAddr().Pull)
	s.must(err)
	return s.background(func(ctx context.Context) error {
		var copying sync.WaitGroup
		defer bus.Close()
		defer events.Close()
		defer copying.Wait()
		copying.Go(func() {
			for e, err := events.Next(ctx); err == nil; e, err = events.Next(ctx) {
				if typed, _ := event.Parse(e); typed != nil {
					if r, ok := typed.(event.JobReturn); ok {
						s.ledger.noteFired(s.number, r.Return)
					}
				}
				_ = bus.Fire(ctx, e)
			}
		})
		return server.Serve(ctx, listeners)
	})
}

// backend is a client.Local that reads the site's own job store.
type backend struct {
	*client.Local
	jobs store.Jobs
}

func (b backend) Lookup(ctx context.Context, jid string) (job.Record, error) {
	return b.jobs.Lookup(ctx, jid)
}

// backend reaches the site's request port and bus over a link of its own.
func (s *site) backend() client.Backend {
	protocol, dial := s.random.IntN(len(protocols)), s.addLink()
	s.local = append(s.local, s.links[len(s.links)-1])
	local, err := client.NewLocal(client.LocalConfig{
		Addr: s.requestAddr(protocol), Transport: s.transport(protocol, dial), RequestTimeout: s.timeout,
		Events:   event.ClientConfig{Address: s.busAddr(), Dial: dial, Retry: s.retry},
		CacheDir: s.keyDir, OrderMasters: len(s.cfg.Syndics) > 0,
	})
	s.must(err)
	s.atEnd(func() { s.must(local.Close()) })
	return backend{local, s.cfg.Stores.Jobs}
}
