package event

import (
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// maxDoorWait bounds how long events wait for a reader that is being let in.
const maxDoorWait = time.Second

// door is the listener of the pub socket. A reader is never told that it is
// subscribed: the salt command connects, publishes a job and expects its events.
// But a connect returns before the server has accepted it, so the door tells
// whether anybody is still on the way in.
type door struct {
	net.Listener
	socket   *os.File        // a copy of the listener's, to wait on without accepting
	raw      syscall.RawConn // nil if the listener has no socket
	arriving atomic.Int32    // being accepted, and not yet subscribed
	jammed   atomic.Bool     // the last accept failed, so waiting is no use
}

func newDoor(ln net.Listener) *door {
	d := &door{Listener: ln}
	if l, ok := ln.(interface{ File() (*os.File, error) }); ok && canPoll {
		// Without a copy the door sees only those whom it has accepted.
		if socket, err := l.File(); err == nil {
			d.socket = socket
			d.raw, _ = socket.SyscallConn()
		}
	}
	return d
}

func (d *door) Accept() (net.Conn, error) {
	if d.raw != nil {
		_ = d.raw.Read(readable) // it fails after Close, and then so does Accept
		d.arriving.Add(1)        // before the connection leaves the backlog
		defer d.arriving.Add(-1)
	}
	conn, err := d.Listener.Accept()
	if d.jammed.Store(err != nil); err != nil {
		return nil, err
	}
	d.arriving.Add(1)
	return &arrival{Conn: conn, peer: peerOf(conn), done: sync.OnceFunc(func() { d.arriving.Add(-1) })}, nil
}

func (d *door) Close() error {
	err := d.Listener.Close()
	if d.socket != nil {
		d.socket.Close()
	}
	return err
}

// awaitArrivals returns once those who have connected so far are subscribed.
func (d *door) awaitArrivals() {
	for start := time.Now(); d.backlogged() || d.arriving.Load() > 0; time.Sleep(50 * time.Microsecond) {
		if d.jammed.Load() || time.Since(start) > maxDoorWait {
			return
		}
	}
}

func (d *door) backlogged() (waiting bool) {
	if d.raw != nil {
		_ = d.raw.Control(func(fd uintptr) { waiting = readable(fd) }) // it fails only after Close
	}
	return waiting
}

// arrival is a reader's connection. The server first reads it once it is subscribed.
type arrival struct {
	net.Conn
	peer net.Addr
	done func()
}

func (a *arrival) RemoteAddr() net.Addr { return a.peer }

func (a *arrival) Read(p []byte) (int, error) {
	a.done()
	return a.Conn.Read(p)
}

func (a *arrival) Close() error {
	a.done()
	return a.Conn.Close()
}
