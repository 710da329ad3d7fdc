// Package memnet is a network in memory. Its connections are buffered and have
// deadlines, and all of its waits are durable under testing/synctest.
//
// For faults, dial through a relay.Link:
//
//	var network memnet.Network
//	var link relay.Link
//	dial := link.Dialer(network.Dial)
package memnet

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"syscall"
)

const (
	backlog = 1024
	// The ports of dialers, and of listeners that ask for port 0.
	firstPort, portCount = 32768, 28000
)

// Network joins listeners and dialers by address, which is any text. The zero
// value is ready, and safe for concurrent use.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener
	ports     int
}

// Listen opens addr. The port 0 is replaced by a free one.
func (n *Network) Listen(addr string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if host, port, _ := net.SplitHostPort(addr); port == "0" {
		addr = n.freeAddr(host)
	}
	if n.listeners[addr] != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Addr: addrOf(addr), Err: syscall.EADDRINUSE}
	}
	if n.listeners == nil {
		n.listeners = map[string]*listener{}
	}
	l := &listener{network: n, addr: addr, waiting: make(chan net.Conn, backlog), closed: make(chan struct{})}
	n.listeners[addr] = l
	return l, nil
}

// Dial has the signature of net.Dialer.DialContext, and ignores the network's
// name. Like a real one, it returns before the listener has accepted.
func (n *Network) Dial(ctx context.Context, _, addr string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[addr]
	near, far := Pipe(addrOf(n.freeAddr("127.0.0.1")), addrOf(addr))
	n.mu.Unlock()
	err := ctx.Err()
	if err == nil {
		err = l.offer(ctx, far)
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: addrOf(addr), Err: err}
	}
	return near, nil
}

func (n *Network) freeAddr(host string) string {
	for {
		n.ports++
		if addr := net.JoinHostPort(host, strconv.Itoa(firstPort+n.ports%portCount)); n.listeners[addr] == nil {
			return addr
		}
	}
}

// addrOf returns a *net.TCPAddr where it can, for code that asks a peer's IP address.
func addrOf(addr string) net.Addr {
	if ap, err := netip.ParseAddrPort(addr); err == nil {
		return net.TCPAddrFromAddrPort(ap)
	}
	return name(addr)
}

type name string

func (name) Network() string  { return "tcp" }
func (n name) String() string { return string(n) }

type listener struct {
	network *Network
	addr    string
	waiting chan net.Conn
	closed  chan struct{}
}

// offer puts conn in the backlog. A nil listener refuses it.
func (l *listener) offer(ctx context.Context, conn net.Conn) error {
	if l == nil {
		return syscall.ECONNREFUSED
	}
	select {
	case l.waiting <- conn:
		if l.isClosed() {
			l.drain()
		}
		return nil
	case <-l.closed:
		return syscall.ECONNREFUSED
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *listener) Addr() net.Addr { return addrOf(l.addr) }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.waiting:
		return conn, nil
	case <-l.closed:
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
	}
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if !l.isClosed() {
		delete(l.network.listeners, l.addr)
		close(l.closed)
		l.drain()
	}
	return nil
}

func (l *listener) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

func (l *listener) drain() {
	for {
		select {
		case conn := <-l.waiting:
			conn.Close()
		default:
			return
		}
	}
}
