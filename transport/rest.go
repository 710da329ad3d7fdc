package transport

// A receiver is what one of the servers does with one connection. Its calls never overlap.
type receiver interface {
	// receive takes a message, and must release what that holds of the peer's account.
	receive(m Message, held hold) error
	// end is called once, after the link has closed.
	end()
}

// rest waits for the peer's next bytes on a new goroutine. A master's connections are nearly
// always idle, and a stack that has parsed a message is twice the size of one that has not.
func (p *Peer) rest() {
	p.link.crew.Add(1)
	go p.await(p.link.in.room())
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
	p.receiver.end()
	p.server.drop(p)
}
