package event

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/saltwire/saltwire/payload"
)

// socketDir returns a folder whose path is short enough for Unix sockets.
func socketDir(t testing.TB) string {
	dir := must(os.MkdirTemp("", "bus"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func TestReaderGetsEverythingAfterItsConnect(t *testing.T) {
	for _, addr := range []Address{MasterAddress(socketDir(t)), TCPAddress("", 0, 0)} {
		ln := must(Listen(addr, 0))
		bus := NewBus(BusConfig{})
		startServer(t, bus, ServerConfig{}, ln)
		for i := range 300 {
			c := newClient(t, ln.Address(), ClientConfig{})
			tag := fmt.Sprint("job/", i)
			roundTrip(t, bus, subscribe(t, c, tag), tag)
			c.Close()
		}
	}
}

func TestLargeEventsArriveWholeOrTrimmedOrRefused(t *testing.T) {
	bus := NewBus(BusConfig{})
	reader := func(maxSize int) (*Client, *Subscription) {
		ln := must(Listen(MasterAddress(socketDir(t)), 0))
		startServer(t, bus, ServerConfig{MaxEventSize: maxSize}, ln)
		c := newClient(t, ln.Address(), ClientConfig{})
		sub := subscribe(t, c, fmt.Sprint("for/", maxSize), "large")
		roundTrip(t, c, sub, fmt.Sprint("for/", maxSize))
		return c, sub
	}
	c, byDefault := reader(0)
	_, limited := reader(1 << 20)
	inProcess := subscribe(t, bus)
	withReturn := func(size int) Event {
		return Event{"large", new(payload.Builder).Text("id", "web1").Raw("return", payload.Text(strings.Repeat("x", size))).Build()}
	}
	for _, size := range []int{1<<20 - 100, 1 << 20, 24e6} {
		fire(t, c, withReturn(size))
		wantLimited := size
		if size >= 1<<20 {
			wantLimited = len(Trimmed)
		}
		for sub, want := range map[*Subscription]int{byDefault: size, inProcess: size, limited: wantLimited} {
			if e := next(t, sub); e.Data.Get("return").Len() != want || e.text("id") != "web1" {
				t.Errorf("a return of %d bytes arrived with %d, not %d", size, e.Data.Get("return").Len(), want)
			}
		}
	}
	if err := c.Fire(t.Context(), withReturn(MaxSize)); !errors.Is(err, ErrInvalid) {
		t.Errorf("an event over the limit: %v", err)
	}
	roundTrip(t, c, byDefault, "large")
}

func TestListenReplacesOnlyStaleSockets(t *testing.T) {
	addr := MasterAddress(filepath.Join(socketDir(t), "new"))
	ln := must(Listen(addr, 0o660))
	if pub, pull := must(os.Stat(addr.Pub)).Mode().Perm(), must(os.Stat(addr.Pull)).Mode().Perm(); pub != 0o660 || pull != 0o600 {
		t.Errorf("modes %v and %v", pub, pull)
	}
	if _, err := Listen(addr, 0); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("beside a running daemon: %v", err)
	}
	ln.Close()
	if left := must(os.ReadDir(filepath.Dir(addr.Pub))); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}

	killed := must(net.ListenUnix("unix", &net.UnixAddr{Name: addr.Pub}))
	killed.SetUnlinkOnClose(false)
	killed.Close()
	must(Listen(addr, 0)).Close()

	must(os.Create(addr.Pull)).Close()
	if _, err := Listen(addr, 0); err == nil || !strings.Contains(err.Error(), "not a socket") {
		t.Errorf("over a file: %v", err)
	}
	if _, err := Listen(MasterAddress(filepath.Join(socketDir(t), strings.Repeat("x", 100))), 0); err == nil || !strings.Contains(err.Error(), "sock_dir") {
		t.Errorf("a long path: %v", err)
	}
}

func TestMinionAddress(t *testing.T) {
	if got := must(MinionAddress("/s", "minion1", "")); got.Pub != "/s/minion_event_1e9498c860_pub.ipc" {
		t.Errorf("got %+v", got)
	}
}

var benchEvent = fromJSON("salt/job/20270101084741609742/ret/minion1",
	`{"cmd":"_return","id":"minion1","success":true,"return":true,"retcode":0,"jid":"20270101084741609742","fun":"test.ping","fun_args":[],"user":"root"}`)

func BenchmarkFireAmong10000Jobs(b *testing.B) {
	bus := NewBus(BusConfig{})
	for i := range 10000 {
		subscribe(b, bus, fmt.Sprintf("salt/job/%020d/*", i))
	}
	sub := subscribe(b, bus, "salt/job/20270101084741609742/*")
	b.ReportAllocs()
	for b.Loop() {
		_ = bus.Fire(b.Context(), benchEvent)
		must(sub.Next(b.Context()))
	}
}

// BenchmarkFourSocketReaders has readers that decode every event, or only take the bytes.
func BenchmarkFourSocketReaders(b *testing.B) {
	const readers, burst = 4, 5000
	frameSize := len(Bare.append(nil, must(benchEvent.stamped())))
	for name, connect := range map[string]func(*testing.B, Address) func(n int){
		"clients": func(b *testing.B, addr Address) func(int) {
			sub := subscribe(b, newClient(b, addr, ClientConfig{}))
			return func(n int) {
				for range n {
					must(sub.Next(b.Context()))
				}
			}
		},
		"bytes": func(b *testing.B, addr Address) func(int) {
			conn := must(net.Dial(addr.Network, addr.Pub))
			b.Cleanup(func() { conn.Close() })
			buf := make([]byte, burst*frameSize)
			return func(n int) { must(io.ReadFull(conn, buf[:n*frameSize])) }
		},
	} {
		b.Run(name, func(b *testing.B) {
			bus, ln := NewBus(BusConfig{}), must(Listen(MasterAddress(socketDir(b)), 0))
			startServer(b, bus, ServerConfig{}, ln)
			var takes []func(int)
			for range readers {
				takes = append(takes, connect(b, ln.Address()))
			}
			b.ReportAllocs()
			b.ResetTimer()
			for left := b.N; left > 0; left -= burst {
				for range min(left, burst) {
					_ = bus.Fire(b.Context(), benchEvent)
				}
				for _, take := range takes {
					take(min(left, burst))
				}
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
		})
	}
}
