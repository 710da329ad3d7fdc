package relay

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"
)

const (
	chunkSize = 8 << 10
	// window is how many chunks can be on their way in one direction.
	window = 64
)

// pair is one carried connection.
type pair struct {
	link           *Link
	client, server net.Conn
	ctx            context.Context // ends when the pair is cut
	cancel         context.CancelFunc
}

// chunk is bytes on their way. One without any is the close of the connection.
type chunk struct {
	data []byte
	due  time.Time
}

func (l *Link) join(client, server net.Conn) {
	p := &pair{link: l, client: client, server: server}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		p.cut()
		return
	}
	if l.pairs == nil {
		l.pairs = map[*pair]struct{}{}
	}
	l.pairs[p] = struct{}{}
	l.total++
	l.group.Go(p.run)
}

func (p *pair) cut() {
	p.cancel()
	p.client.Close()
	p.server.Close()
}

func (p *pair) run() {
	up, down := make(chan chunk, window), make(chan chunk, window)
	var running sync.WaitGroup
	running.Go(func() { p.collect(Up, p.client, up) })
	running.Go(func() { p.collect(Down, p.server, down) })
	running.Go(func() { p.deliver(up, p.server) })
	p.deliver(down, p.client)
	running.Wait()
	p.cut()
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	delete(p.link.pairs, p)
}

func (p *pair) collect(dir Direction, from net.Conn, way chan<- chunk) {
	defer close(way)
	buf := make([]byte, chunkSize)
	for holed := false; ; {
		n, err := from.Read(buf)
		if n == 0 && err == nil {
			continue
		}
		f, ok := p.link.await(p.ctx, dir)
		if holed = holed || f.discard; ok && !holed {
			way <- chunk{bytes.Clone(buf[:n]), time.Now().Add(f.delay)}
		}
		if !ok || n == 0 {
			return
		}
	}
}

// deliver empties way even if nobody listens, so that collect never blocks for good.
func (p *pair) deliver(way <-chan chunk, to net.Conn) {
	for c := range way {
		if wait := time.Until(c.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-p.ctx.Done():
			}
		}
		if len(c.data) == 0 {
			p.cut()
		} else if p.ctx.Err() == nil {
			_, _ = to.Write(c.data) // the other direction's read finds a closed peer
		}
	}
}
