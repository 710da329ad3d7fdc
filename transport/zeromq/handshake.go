package zeromq

import (
	"fmt"
	"net"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"

	"github.com/saltwire/saltwire/transport"
)

const (
	greetingSize = 64
	signature    = 0xff
	maxCommand   = 1 << 10 // READY with the longest identity takes about 300 bytes
)

var socketTypes = [...]zmq4.SocketType{
	transport.RoleRequester:  zmq4.Req,
	transport.RoleResponder:  zmq4.Router,
	transport.RolePublisher:  zmq4.Pub,
	transport.RoleSubscriber: zmq4.Sub,
}

func handshake(s *transport.Stream, role transport.Role) (err error) {
	defer func() {
		// zmq4 panics on truncated metadata and on an unknown socket type.
		if v := recover(); v != nil {
			err = fmt.Errorf("%w: bad READY command: %v", transport.ErrProtocol, v)
		}
	}()
	g := &guard{stream: s}
	server := role == transport.RoleResponder || role == transport.RolePublisher
	if _, err = zmq4.Open(g, null.Security(), socketTypes[role], nil, server, nil); g.err != nil {
		return g.err
	} else if err != nil {
		return fmt.Errorf("%w: %w", transport.ErrProtocol, err)
	}
	return nil
}

// guard is the connection that zmq4 sees. zmq4 allocates whatever a length
// claims, so it gets only a greeting and commands that have wholly arrived.
type guard struct {
	net.Conn // nil: a handshake only reads and writes
	stream   *transport.Stream
	in, out  []byte
	greeted  bool
	err      error
}

// Write holds p until zmq4 waits for the peer, so that a frame takes one packet.
func (g *guard) Write(p []byte) (int, error) {
	g.out = append(g.out, p...)
	return len(p), nil
}

func (g *guard) Read(p []byte) (int, error) {
	if len(g.in) == 0 {
		if g.in, g.err = g.exchange(); g.err != nil {
			return 0, g.err
		}
	}
	n := copy(p, g.in)
	g.in = g.in[n:]
	return n, nil
}

func (g *guard) exchange() ([]byte, error) {
	s := g.stream
	if _, err := s.Write(g.out); err != nil {
		return nil, err
	}
	g.out = g.out[:0]
	if !g.greeted {
		g.greeted = true
		if first, err := s.Peek(1); err != nil {
			return nil, err
		} else if first[0] != signature {
			return nil, fmt.Errorf("%w: no ZMTP greeting", transport.ErrProtocol)
		}
		return s.Next(greetingSize)
	}
	flags, size, err := readHeader(s)
	if err != nil {
		return nil, err
	}
	if flags&flagCommand == 0 {
		return nil, fmt.Errorf("%w: a message before READY", transport.ErrProtocol)
	}
	command, err := s.Append(nil, size)
	return appendFrame(nil, flagCommand, command), err
}
