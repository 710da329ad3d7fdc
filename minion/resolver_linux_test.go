package minion_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

// answerDNS gives the addresses 127.0.0.x, for each x in hosts, to one query on a stream (RFC 1035).
func answerDNS(conn net.Conn, hosts []byte) {
	defer conn.Close()
	var size uint16
	_ = binary.Read(conn, binary.BigEndian, &size)
	query := make([]byte, size)
	if _, err := io.ReadFull(conn, query); err != nil || size < 17 {
		return
	}
	question := query[12 : 12+bytes.IndexByte(query[12:], 0)+5]
	if typeA := question[len(question)-3] == 1; !typeA {
		hosts = nil
	}
	reply := slices.Concat(query[:2], []byte{0x81, 0x80, 0, 1, 0, byte(len(hosts)), 0, 0, 0, 0}, question)
	for _, x := range hosts {
		reply = append(reply, 0xc0, 12, 0, 1, 0, 1, 0, 0, 0x0e, 0x10, 0, 4, 127, 0, 0, x)
	}
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
}

// Linux alone has all of 127.0.0.0/8 on its loopback.
func TestTheDefaultDialerResolvesAfreshAndTriesEveryAnswer(t *testing.T) {
	var hosts atomic.Pointer[[]byte]
	system := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = system })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go answerDNS(far, *hosts.Load())
		return near, nil
	}}
	for _, protocol := range []transport.Protocol{zeromq.Protocol(), tcp.Protocol(), ws.Protocol()} {
		t.Run(protocol.Name(), func(t *testing.T) {
			r := &rig{T: t, key: must(crypt.GenerateKey(suite))}
			open := func(host, port string) *master.Master {
				return must(master.New(master.Config{
					Key: r.key, Suite: suite, Auth: auth.Policy{Decide: auth.InsecureAcceptAll},
					Endpoints: []master.Endpoint{{Protocol: protocol, RequestAddr: host + ":" + port, PublishAddr: host + ":0"}},
				}))
			}
			old := open("127.0.0.2", "0")
			_, port, _ := net.SplitHostPort(old.Addr())
			moved := open("127.0.0.3", port)
			stopOld := r.background(old.Run)
			r.background(moved.Run)

			hosts.Store(&[]byte{2})
			connected := make(chan string, 8)
			r.launch(func(cfg *minion.Config) {
				cfg.Masters, cfg.Transport = []string{"master.test.:" + port}, transport.ClientConfig{Protocol: protocol}
				cfg.Retry.Backoff = retry.Exponential(time.Millisecond, 50*time.Millisecond)
				cfg.Hooks.OnConnect = func(_ context.Context, addr string) { connected <- addr }
			})
			awaitOn := func(m *master.Master) {
				select {
				case <-connected:
				case <-time.After(time.Minute):
				}
				if m.Stats().Requests == 0 {
					t.Fatalf("the minion did not reach %s: %s", m.Addr(), r.log.with(""))
				}
			}
			awaitOn(old)
			hosts.Store(&[]byte{2, 3})
			stopOld()
			awaitOn(moved)
		})
	}
}
