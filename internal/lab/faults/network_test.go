package faults

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
)

// network is a memnet.Network or a loopback.
type network interface {
	Listen(addr string) (net.Listener, error)
	Dial(ctx context.Context, network, addr string) (net.Conn, error)
}

// loopback gives lasting names to free ports of 127.0.0.1, so that a master can
// restart without a race for its old ports, and nobody dials a port that it has left.
type loopback struct{ ports sync.Map }

type namedListener struct {
	net.Listener
	name    string
	network *loopback
}

func (n *loopback) Listen(name string) (net.Listener, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	n.ports.Store(name, l.Addr().String())
	return namedListener{l, name, n}, nil
}

func (n *loopback) Dial(ctx context.Context, _, name string) (net.Conn, error) {
	addr, ok := n.ports.Load(name)
	if !ok {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr.(string))
}

func (l namedListener) Addr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(l.name))
}

func (l namedListener) Close() error {
	l.network.ports.CompareAndDelete(l.name, l.Listener.Addr().String())
	return l.Listener.Close()
}
