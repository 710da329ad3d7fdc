package transport

import (
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A watch waits for the bytes of many resting peers on one goroutine. Go's own poller
// needs a goroutine for each, and those would be a third of what a minion costs a master.
type watch struct {
	fd    int
	file  *os.File // the same, as Go's poller knows it
	ended chan struct{}

	mu    sync.Mutex
	peers map[int32]*Peer // by descriptor
}

// newWatch returns nil if the system gives none.
func newWatch() *watch {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	err = unix.SetNonblock(fd, true)
	w := &watch{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), ended: make(chan struct{}), peers: map[int32]*Peer{}}
	// Only a file that Go's poller has taken can have a deadline.
	if err != nil || w.file.SetReadDeadline(time.Time{}) != nil {
		_ = w.file.Close()
		return nil
	}
	go w.run()
	return w
}

func (w *watch) run() {
	defer close(w.ended)
	events := make([]unix.EpollEvent, 32)
	raw, _ := w.file.SyscallConn() // fails only for a nil file
	_ = raw.Read(func(uintptr) bool {
		for {
			n, err := unix.EpollWait(w.fd, events, 0)
			for _, e := range events[:max(n, 0)] {
				if p := w.peer(e.Fd); p != nil {
					p.wake()
				}
			}
			if n < len(events) && !errors.Is(err, unix.EINTR) {
				return false
			}
			runtime.Gosched() // or a whole fleet would have goroutines at once
		}
	})
}

func (w *watch) peer(fd int32) *Peer {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.peers[fd]
}

// arm has the peer woken once, when its connection has bytes or has ended. It reports whether that will happen.
func (w *watch) arm(p *Peer, conn *net.TCPConn) (armed bool) {
	raw, err := conn.SyscallConn()
	return err == nil && raw.Control(func(descriptor uintptr) {
		op, fd := unix.EPOLL_CTL_MOD, int32(descriptor)
		w.mu.Lock()
		if w.peers[fd] != p {
			op, w.peers[fd], p.sleep.fd = unix.EPOLL_CTL_ADD, p, fd
		}
		w.mu.Unlock()
		armed = unix.EpollCtl(w.fd, op, int(fd), &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: fd}) == nil
	}) == nil && armed
}

// forget is for a peer whose connection is closed. Its descriptor may be another's by now.
func (w *watch) forget(p *Peer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.peers[p.sleep.fd] == p {
		delete(w.peers, p.sleep.fd)
	}
}

// close is called after all peers have ended.
func (w *watch) close() {
	_ = w.file.Close()
	<-w.ended
}
