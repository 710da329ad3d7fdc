package transport

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/reply"
	"github.com/saltwire/saltwire/internal/spare"
)

// maxTrusted bounds the connections of one server that are trusted under one name.
const maxTrusted = 32

// acceptor is the part that both servers share: accepting, the bound on
// connections, trust and the memory budget.
type acceptor struct {
	*settings
	role    Role
	memory  *Memory // nil if the peers are local
	hosts   *Hosts
	replies [lentSizes]spare.Pool[[]byte]

	mu        sync.Mutex
	peers     map[*Peer]struct{}
	untrusted list.List      // of *Peer, oldest first
	trusted   map[string]int // connections by name
}

func newAcceptor(cfg ServerConfig, role Role) (*acceptor, error) {
	s, err := cfg.check()
	if err != nil {
		return nil, err
	}
	if t := s.tls; t != nil && len(t.Certificates) == 0 && t.GetCertificate == nil && t.GetConfigForClient == nil {
		return nil, errors.New("transport: the server's TLS configuration has no certificate")
	}
	a := &acceptor{settings: s, role: role, hosts: cfg.Hosts, peers: map[*Peer]struct{}{}, trusted: map[string]int{}}
	if !s.Local {
		a.memory = cmp.Or(cfg.Memory, new(Memory))
		a.memory.size(s.Limits)
	}
	return a, nil
}

// Peer is the other end of one of a server's connections.
type Peer struct {
	lenderDoor
	loans    []*loan // guarded by the server's lock
	link     *link
	receiver receiver
	server   *acceptor
	place    *list.Element // in server.untrusted
	account  account
	sleep    sleep
	name     *string // under which it is trusted; guarded by the server's lock
	// anonymous is set for a subscriber that has no way to prove who it is.
	anonymous atomic.Bool
}

// Addr returns the peer's network address.
func (p *Peer) Addr() net.Addr { return p.link.raw.RemoteAddr() }

// Trust marks the connection as one on which name has proved itself. From then on
// strangers cannot use up its memory, and no new connection displaces it. One name
// has 32 such connections at most; its others are served as a stranger's are.
// Calling it again costs next to nothing.
func (p *Peer) Trust(name string) {
	if !p.account.limited() {
		return
	}
	a := p.server
	a.hosts.add(p.Addr())
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, open := a.peers[p]; open && p.name == nil && a.trusted[name] < maxTrusted {
		p.name = new(name)
		a.trusted[name]++
		p.exempt()
	}
}

// exempt ends a stranger's limits. The caller holds the server's lock.
func (p *Peer) exempt() {
	p.account.exempt.Store(true)
	p.server.untrusted.Remove(p.place)
}

// spare exempts an anonymous subscriber on a host where somebody has proved
// themselves, and reports whether it did. The caller holds the server's lock.
func (p *Peer) spare() bool {
	known := p.anonymous.Load() && p.server.hosts.has(p.Addr())
	if known {
		p.exempt()
	}
	return known
}

// serve calls open for each connection after its handshake. It returns nil when
// ctx ends, and an error if the listener is closed under it.
func (a *acceptor) serve(ctx context.Context, ln net.Listener, open func(*Peer) receiver) error {
	var w *watch
	if _, bare := ln.(*net.TCPListener); bare && a.tls == nil && !a.Local {
		if w = newWatch(); w != nil {
			defer w.close()
		}
	}
	var group crew
	defer group.Wait()
	defer a.closeAll(&group)
	defer ln.Close()
	defer context.AfterFunc(ctx, func() { ln.Close() })()

	var delay time.Duration
	for {
		conn, err := ln.Accept()
		switch {
		case err == nil:
			delay = 0
			if p := a.admit(newLink(ctx, a.settings, conn, &group), w); p != nil {
				group.Go(func() { a.greet(p, open) })
			}
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("accept on %s: %w", ln.Addr(), err)
		default:
			// The usual cause is a lack of descriptors, which strangers must
			// not be able to keep up.
			if delay == 0 {
				a.log.Warn("cannot accept a connection", "listener", ln.Addr(), "error", err)
			}
			if delay = min(max(2*delay, 5*time.Millisecond), time.Second); a.displace() {
				delay = 5 * time.Millisecond
			}
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
		}
	}
}

// admit registers a link, or closes it and returns nil if there is no room.
func (a *acceptor) admit(l *link, w *watch) *Peer {
	p := &Peer{link: l, server: a, account: account{memory: a.memory}, sleep: sleep{watch: w}}
	p.lenderDoor = private.Hide[reply.Lender](lender{p})
	l.peer, l.in.account = p, &p.account
	for !a.register(p) {
		if !a.displace() {
			a.log.Warn("connection refused: the server is full", "peer", p.Addr(), "limit", a.MaxConnections)
			l.close(errDisplaced)
			return nil
		}
	}
	return p
}

func (a *acceptor) register(p *Peer) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.peers) >= a.MaxConnections {
		return false
	}
	a.peers[p] = struct{}{}
	if p.place = a.untrusted.PushBack(p); a.Local {
		p.exempt()
	}
	return true
}

// displace closes the oldest untrusted connection, if there is one.
func (a *acceptor) displace() bool {
	a.mu.Lock()
	oldest := a.untrusted.Front()
	for oldest != nil && oldest.Value.(*Peer).spare() {
		oldest = a.untrusted.Front()
	}
	if oldest == nil {
		a.mu.Unlock()
		return false
	}
	p := a.untrusted.Remove(oldest).(*Peer)
	delete(a.peers, p)
	a.mu.Unlock()
	p.link.close(errDisplaced)
	return true
}

func (a *acceptor) greet(p *Peer, open func(*Peer) receiver) {
	if err := p.link.handshake(End{Role: a.role}, time.Now().Add(a.HandshakeTimeout)); err != nil {
		p.link.close(err)
		a.drop(p)
		return
	}
	p.receiver = open(p)
	p.drain(nil)
}

// drop forgets a peer whose link has closed.
func (a *acceptor) drop(p *Peer) {
	p.account.exempt.Store(true)
	p.account.reading.release()
	a.mu.Lock()
	delete(a.peers, p)
	a.untrusted.Remove(p.place)
	if p.name != nil {
		if a.trusted[*p.name]--; a.trusted[*p.name] == 0 {
			delete(a.trusted, *p.name)
		}
	}
	a.mu.Unlock()

	// Every minion begins with a connection that it closes without a byte.
	cause := p.link.err()
	if errors.Is(cause, io.EOF) || errors.Is(cause, ErrClosed) {
		return
	}
	level := slog.LevelInfo
	if errors.Is(cause, ErrTooLarge) || errors.Is(cause, errSlow) || errors.Is(cause, errNoMemory) || a.Local && errors.Is(cause, ErrSilent) {
		level = slog.LevelWarn
	} else if op, ok := errors.AsType[*net.OpError](cause); ok && op.Op != "remote error" || errors.Is(cause, errIdle) {
		level = slog.LevelDebug
	}
	a.log.Log(context.Background(), level, "connection closed", "peer", p.Addr(), "error", cause)
}

// closeAll ends the connections of one call to serve.
func (a *acceptor) closeAll(group *crew) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for p := range a.peers {
		if p.link.crew == group {
			p.link.close(ErrClosed)
		}
	}
}

func (a *acceptor) connections() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.peers)
}

// contain, when deferred, turns a panic in the user's code into the end of one
// connection.
func (p *Peer) contain() {
	if v := recover(); v != nil {
		p.link.log.Error("panic while serving a connection", "peer", p.Addr(), "panic", v, "stack", string(debug.Stack()))
		p.link.close(fmt.Errorf("panic: %v", v))
	}
}
