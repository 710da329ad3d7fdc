package transport

import (
	"net"
	"sync"
	"time"
)

// A receiver is what one of the servers does with one connection. Its calls never overlap.
type receiver interface {
	// receive takes a message, and must release what that holds of the peer's account.
	receive(m Message, held hold) error
	// end is called once, after the link has closed.
	end()
}

// sleep is a peer's rest without a goroutine. Bytes, a heartbeat or the end of the link wake it.
type sleep struct {
	watch *watch // nil if the peer cannot sleep

	mu     sync.Mutex
	asleep bool
	fd     int32
	alarm  *time.Timer
}

// rest waits for the peer's next bytes, asleep or else on a new goroutine. A master's connections are
// nearly always idle, and a stack that has parsed a message is twice the size of one that has not.
func (p *Peer) rest() {
	p.link.crew.Add(1)
	if !p.fallAsleep() {
		go p.await(p.link.in.room())
	}
}

func (p *Peer) fallAsleep() bool {
	l, s := p.link, &p.sleep
	conn, bare := l.conn.(*net.TCPConn) // any other may have bytes that the system does not know of
	if !bare || s.watch == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.asleep = l.err() == nil && s.watch.arm(p, conn); !s.asleep {
		return false
	}
	l.in.more = false
	l.in.room() // gives back a large buffer
	if s.alarm == nil {
		s.alarm = time.AfterFunc(time.Until(l.nextBeat), p.wake)
	} else {
		s.alarm.Reset(time.Until(l.nextBeat))
	}
	return true
}

// wake may be called at any time. Without a cause it costs only a goroutine that waits.
func (p *Peer) wake() {
	p.sleep.mu.Lock()
	defer p.sleep.mu.Unlock()
	if p.sleep.asleep {
		p.sleep.asleep, p.link.in.more = false, true // so that one read takes a whole request
		go func() { p.await(p.link.in.room()) }()
	}
}

// await must call nothing but Read before that returns, or the stack grows.
func (p *Peer) await(room []byte) {
	n, err := p.link.conn.Read(room)
	p.drain(p.link.in.take(n, err))
	p.link.crew.Done()
}

// drain passes on the messages that have begun to arrive, and then rests or ends the connection.
func (p *Peer) drain(err error) {
	// Local peers are few and busy, so they do not rest.
	for l := p.link; err == nil && (len(l.in.buf) > 0 || l.Local); {
		var m Message
		var held hold
		if m, held, err = l.read(); err == nil {
			err = p.receiver.receive(m, held)
		}
	}
	if err == nil {
		p.rest()
		return
	}
	p.link.close(err)
	if p.sleep.alarm != nil {
		p.sleep.alarm.Stop()
	}
	if p.sleep.watch != nil {
		p.sleep.watch.forget(p)
	}
	p.receiver.end()
	p.server.drop(p)
}
