package relay

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// Relay forwards the connections of a loopback port to an upstream address,
// through its Link. It closes those that it refuses or cannot forward.
type Relay struct {
	Link
	listener net.Listener
	upstream atomic.Pointer[string]
	stop     context.CancelFunc
	serving  sync.WaitGroup
}

// Listen starts a relay to upstream on a free port of 127.0.0.1.
func Listen(upstream string) (*Relay, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &Relay{listener: ln, stop: stop}
	r.SetUpstream(upstream)
	r.serving.Go(func() {
		for {
			client, err := ln.Accept()
			if err != nil {
				return
			}
			r.serving.Go(func() { r.forward(ctx, client) })
		}
	})
	return r, nil
}

// Addr returns the address to dial in place of the upstream's.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Port returns the port of Addr.
func (r *Relay) Port() int { return r.listener.Addr().(*net.TCPAddr).Port }

// SetUpstream changes where new connections go.
func (r *Relay) SetUpstream(addr string) { r.upstream.Store(&addr) }

// Close frees the port, cuts the connections and waits for the relay's goroutines.
func (r *Relay) Close() error {
	r.stop()
	r.listener.Close()
	r.serving.Wait()
	return r.Link.Close()
}

func (r *Relay) forward(ctx context.Context, client net.Conn) {
	if !r.refuses() {
		if server, err := new(net.Dialer).DialContext(ctx, "tcp", *r.upstream.Load()); err == nil {
			r.join(client, server)
			return
		}
	}
	client.Close()
}
