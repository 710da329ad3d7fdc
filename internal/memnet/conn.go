package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// Buffer is how many bytes each direction of a connection holds before Write waits.
const Buffer = 256 << 10

// Pipe returns the two ends of a connection, which have the addresses a and b.
func Pipe(a, b net.Addr) (net.Conn, net.Conn) {
	there, back := newFlow(), newFlow()
	return &conn{in: back, out: there, local: a, remote: b}, &conn{in: there, out: back, local: b, remote: a}
}

// flow is one direction of a connection.
type flow struct {
	mu             sync.Mutex
	changed        sync.Cond
	data           bytes.Buffer
	reader, writer end
	writing        bool // a Write is under way, which another must not split
}

type end struct {
	closed   bool
	deadline time.Time
}

func newFlow() *flow {
	f := new(flow)
	f.changed.L = &f.mu
	return f
}

func (f *flow) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	f.changed.Broadcast()
}

// await returns when ready reports true, or with the reason why e cannot go on.
func (f *flow) await(e *end, ready func() bool) error {
	for {
		switch {
		case e.closed:
			return net.ErrClosed
		case !e.deadline.IsZero() && !time.Now().Before(e.deadline):
			return os.ErrDeadlineExceeded
		case ready():
			return nil
		case e.deadline.IsZero():
			f.changed.Wait()
		default:
			timer := time.AfterFunc(time.Until(e.deadline), func() { f.change(func() {}) })
			f.changed.Wait()
			timer.Stop()
		}
	}
}

type conn struct {
	in, out       *flow
	local, remote net.Addr
}

func (c *conn) Read(p []byte) (int, error) {
	f := c.in
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.await(&f.reader, func() bool { return f.data.Len() > 0 || f.writer.closed }); err != nil {
		return 0, c.fail("read", err)
	}
	if f.data.Len() == 0 {
		return 0, io.EOF
	}
	n, _ := f.data.Read(p)
	if f.data.Len() == 0 && f.data.Cap() > 4<<10 {
		f.data = bytes.Buffer{} // thousands of connections may be idle
	}
	f.changed.Broadcast()
	return n, nil
}

func (c *conn) Write(p []byte) (n int, err error) {
	f := c.out
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.await(&f.writer, func() bool { return !f.writing }); err != nil {
		return 0, c.fail("write", err)
	}
	f.writing = true
	defer func() { f.writing = false; f.changed.Broadcast() }()
	for n < len(p) {
		if err := f.await(&f.writer, func() bool { return f.data.Len() < Buffer || f.reader.closed }); err != nil {
			return n, c.fail("write", err)
		}
		if f.reader.closed {
			return n, c.fail("write", syscall.EPIPE)
		}
		part, _ := f.data.Write(p[n:min(len(p), n+Buffer-f.data.Len())])
		n += part
		f.changed.Broadcast()
	}
	return n, nil
}

func (c *conn) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}

// Close lets the peer read what has been written.
func (c *conn) Close() error {
	c.in.change(func() { c.in.reader.closed, c.in.data = true, bytes.Buffer{} })
	c.out.change(func() { c.out.writer.closed = true })
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t) // it cannot fail
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.in.change(func() { c.in.reader.deadline = t })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.out.change(func() { c.out.writer.deadline = t })
	return nil
}
