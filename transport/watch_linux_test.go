package transport_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

func awaiting() int {
	stacks := make([]byte, 4<<20)
	return bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("transport.(*Peer).await("))
}

func TestRestingPeersHaveNoGoroutinesAndWakeForBytesAndForTheirEnd(t *testing.T) {
	r := newRig(t, protocols["tcp"])
	server, addr := r.responder(echo)
	clients := make([]*transport.RequestClient, 100)
	for i := range clients {
		clients[i] = must(transport.NewRequestClient(addr, r.client))
		defer clients[i].Close()
	}
	for round := range 3 {
		for _, c := range clients {
			msg := filled(1 << (8 * round))
			if got, err := c.Do(t.Context(), msg); err != nil || payload.Raw(got).Len() != payload.Raw(msg).Len() {
				t.Fatalf("%d bytes, %v", len(got), err)
			}
		}
		r.await("all to rest without a goroutine", func() bool { return awaiting() == 0 })
	}
	for _, c := range clients[:60] {
		_ = c.Close()
	}
	r.await("those that hung up to be gone", func() bool { return server.Connections() == 40 })
}

func TestARestingPeerWakesForItsHeartbeats(t *testing.T) {
	r := newRig(t, protocols["tcp"])
	r.server.Limits = transport.Limits{Heartbeat: 10 * time.Millisecond, Idle: 50 * time.Millisecond}
	_, addr := r.responder(echo)
	conn := must(net.Dial("tcp", addr))
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(conn); err != nil {
		t.Errorf("an idle stranger was not cut off: %v", err)
	}
}

func TestARestingPeerEndsWithItsServer(t *testing.T) {
	r := newRig(t, protocols["tcp"])
	r.server.Limits = transport.Limits{Heartbeat: time.Hour, Silence: 4 * time.Hour, Idle: 4 * time.Hour}
	server, ln := must(transport.NewRequestServer(echo, r.server)), must(r.listen())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, ln) }()
	c := must(transport.NewRequestClient(ln.Addr().String(), r.client))
	defer c.Close()
	must(c.Do(ctx, filled(1)))
	r.await("it to rest", func() bool { return awaiting() == 0 })
	stop()
	r.await("the server to end", func() bool { return len(served) == 1 })
}
