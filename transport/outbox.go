package transport

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/internal/spare"
)

const (
	// writeChunk is the most that one write to a slow peer carries. Each must end within
	// the link's patience, however long the message.
	writeChunk = 64 << 10
	// atOnce is how long a peer gets to take a long message whole.
	atOnce = 50 * time.Millisecond
	// maxControl bounds the pings and pongs that wait. A peer that is owed
	// more is not reading them.
	maxControl = 512
	// entryCost is what a place in a queue counts for, besides its bytes.
	entryCost = 32
	// lastWords is how long a broken link is kept for a closing message.
	lastWords = 100 * time.Millisecond
)

var writeBuffers spare.Pool[[writeChunk]byte]

// outbox is the writing side of a link.
type outbox struct {
	turn chan struct{} // full while somebody writes

	mu       sync.Mutex
	control  []byte
	frames   [][]byte // shared with other links, so never changed
	backlog  backlog
	flushing bool
	closed   bool
	began    atomic.Int64 // of the write under way, in Unix nanoseconds; zero between flushes
}

// backlog measures a queue. It leaves out the largest entry, so that one
// message above the bound does not overflow a queue by itself.
type backlog struct{ entries, bytes, largest int }

func (b *backlog) add(size int) {
	b.entries++
	b.bytes += size + entryCost
	b.largest = max(b.largest, size+entryCost)
}

func (b *backlog) remove(size int) {
	b.entries--
	if b.bytes -= size + entryCost; b.bytes == 0 {
		b.largest = 0
	}
}

func (b *backlog) over(bound int) bool { return b.bytes-b.largest > bound }

func (o *outbox) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed, o.frames, o.control = true, nil, nil
}

// moving returns the bytes that wait, or zero if the peer has taken none for patience.
func (o *outbox) moving(patience time.Duration) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	if began := o.began.Load(); o.closed || began != 0 && time.Since(time.Unix(0, began)) > patience {
		return 0
	}
	return o.backlog.bytes
}

// enqueue queues prefix, which may be nil, and frame. It never blocks: a link
// that is too far behind is ended. It returns how many places the queue has.
func (l *link) enqueue(prefix, frame []byte) (entries int) {
	o := &l.out
	o.mu.Lock()
	if o.closed {
		o.mu.Unlock()
		return 0
	}
	if prefix != nil {
		o.frames = append(o.frames, prefix)
		o.backlog.add(len(prefix))
	}
	o.frames = append(o.frames, frame)
	o.backlog.add(len(frame))
	over, entries := o.backlog.over(l.QueueBytes), o.backlog.entries
	l.startFlush()
	o.mu.Unlock()
	if over {
		l.close(fmt.Errorf("%w: over %d bytes wait for it (raise QueueBytes)", errSlow, l.QueueBytes))
	}
	return entries
}

// sendControl queues a ping or a pong ahead of the frames. It never blocks.
func (l *link) sendControl(frame []byte) {
	o := &l.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(frame) > 0 && !o.closed && len(o.control) < maxControl {
		o.control = append(o.control, frame...)
		l.startFlush()
	}
}

func (l *link) startFlush() {
	if !l.out.flushing {
		l.out.flushing = true
		l.crew.flush(l)
	}
}

// flush writes until nothing is queued.
func (l *link) flush() {
	o := &l.out
	var batch [][]byte
	for {
		o.mu.Lock()
		for _, frame := range batch {
			o.backlog.remove(len(frame))
		}
		clear(batch)
		// A batch is short, so that the backlog falls, and its memory is freed, as the peer reads.
		n, control := 0, o.control
		for size := 0; n < len(o.frames) && size < 4*writeChunk; n++ {
			size += len(o.frames[n])
		}
		if batch, o.control = o.frames[:n:n], nil; n < len(o.frames) {
			o.frames = o.frames[n:]
		} else {
			o.frames = nil
		}
		if n == 0 && len(control) == 0 {
			o.flushing = false
			o.began.Store(0)
			o.mu.Unlock()
			return
		}
		o.mu.Unlock()
		if len(control) > 0 {
			_, _ = l.write(control) // a failure closes the link, which empties the queue
		}
		if len(batch) > 0 {
			_, _ = l.write(batch...)
		}
	}
}

// write sends frames, with nothing between them, and waits until the system
// has them. It reports whether any byte left. A failure ends the link.
func (l *link) write(frames ...[]byte) (sent bool, err error) {
	l.out.turn <- struct{}{}
	release := func() { <-l.out.turn }
	if err := l.err(); err != nil {
		release()
		return false, err
	}
	w := chunkWriter{link: l}
	if len(frames) == 1 {
		w.write(frames[0])
	} else {
		w.gather(frames)
	}
	if errors.Is(w.err, os.ErrDeadlineExceeded) {
		l.close(ErrSilent) // before another writer can follow half a frame
	}
	release() // the reader may need a turn to answer the peer's last words
	if w.err == nil {
		l.wrote.Store(true)
		return true, nil
	}
	l.awaitReader()
	l.close(w.err)
	return w.sent, l.err()
}

// awaitReader gives the reading goroutine a moment to end a broken link, for
// the peer's last words (a TLS alert, a close frame) tell more than EPIPE.
func (l *link) awaitReader() {
	timer := time.NewTimer(lastWords)
	defer timer.Stop()
	select {
	case <-l.ctx.Done():
	case <-timer.C:
	}
}

// chunkWriter writes to a link until the first error.
type chunkWriter struct {
	link *link
	sent bool
	err  error
}

func (w *chunkWriter) write(p []byte) {
	l := w.link
	// A quick peer takes all in one call. Only a bare socket is sure to survive a deadline.
	if _, bare := l.conn.(*net.TCPConn); bare && len(p) > writeChunk && w.err == nil {
		if p = p[w.within(min(atOnce, l.Heartbeat), p):]; errors.Is(w.err, os.ErrDeadlineExceeded) {
			w.err = nil
		}
	}
	for len(p) > 0 && w.err == nil {
		p = p[w.within(l.patience(), p[:min(len(p), writeChunk)]):]
	}
}

// within makes one write, and returns how much of p has left.
func (w *chunkWriter) within(limit time.Duration, p []byte) (n int) {
	l := w.link
	now := time.Now()
	l.out.began.Store(now.UnixNano())
	if w.err = l.conn.SetWriteDeadline(now.Add(limit)); w.err == nil {
		n, w.err = l.conn.Write(p)
	}
	if w.sent = w.sent || n > 0; n >= writeChunk {
		l.pushed.Store(true)
	}
	return n
}

// gather joins small frames, so that a burst takes few writes.
func (w *chunkWriter) gather(frames [][]byte) {
	array := writeBuffers.Get()
	defer writeBuffers.Put(array)
	buf := array[:0]
	for _, frame := range frames {
		if len(buf)+len(frame) > writeChunk {
			w.write(buf)
			buf = buf[:0]
		}
		if len(frame) > writeChunk {
			w.write(frame)
		} else {
			buf = append(buf, frame...)
		}
	}
	w.write(buf)
}
