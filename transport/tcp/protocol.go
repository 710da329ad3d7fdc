package tcp

import (
	"crypto/rand"
	"fmt"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

const (
	headKey   = "\x82\xa4head" // with the start of the map
	bodyKey   = "\xa4body"
	emptyHead = "\x80"
	// ackHead asks for an answer to a hello, and marks that answer. Salt never
	// reads the head of a hello.
	ackHead = "\x81\xa3ack\xc3"
	maxHead = 1 << 10
)

type protocol struct{}

// Protocol returns the tcp transport.
func Protocol() transport.Protocol { return protocol{} }

func (protocol) Name() string { return "tcp" }

func (protocol) Traits() transport.Traits { return transport.Traits{TLS: true, Hello: true} }

func (protocol) Open(s *transport.Stream, end transport.End) (transport.Codec, error) {
	c := &codec{stream: s, role: end.Role, head: []byte(emptyHead)}
	switch end.Role {
	case transport.RoleRequester:
		// One request is in flight at a time, so one message id serves for all.
		c.head = new(payload.Builder).Text("mid", rand.Text()).Build()
	case transport.RoleSubscriber:
		c.head = []byte(ackHead)
	}
	return c, nil
}

func (protocol) Publication(msg []byte, _ []string, _ bool) transport.Publication {
	return transport.Publication{Frame: payload.AppendBytes(startFrame([]byte(emptyHead), len(msg)), msg)}
}

// startFrame returns a frame up to its body, with room for a bin of size bytes.
func startFrame(head []byte, size int) []byte {
	frame := make([]byte, 0, len(headKey)+len(head)+len(bodyKey)+5+size)
	return append(append(append(frame, headKey...), head...), bodyKey...)
}

type codec struct {
	stream *transport.Stream
	role   transport.Role
	head   []byte // of frames that answer nothing
}

func (c *codec) Ping() []byte { return nil }

func (c *codec) Frame(body, head []byte) (first, second []byte) {
	if head == nil {
		head = c.head
	}
	if len(body) == 0 {
		body = payload.Nil()
	}
	return startFrame(head, 0), body
}

func (c *codec) Read() (transport.Message, error) {
	head, body, err := c.readFrame()
	if err != nil {
		return transport.Message{}, err
	}
	switch c.role {
	case transport.RolePublisher:
		if string(head) != ackHead {
			head = nil
		}
	case transport.RoleSubscriber:
		if string(head) == ackHead {
			return transport.Message{Kind: transport.KindPong}, nil
		}
		if wrapped, ok := body.Bytes(); ok {
			body = wrapped
		}
	}
	return transport.Message{Body: body, Tag: head}, nil
}

func (c *codec) readFrame() (head, body payload.Raw, err error) {
	frame, err := c.stream.Value()
	if err != nil {
		return nil, nil, err
	}
	for key, value := range frame.Fields() {
		switch name, _ := key.Bytes(); string(name) {
		case "head":
			head = value
		case "body":
			body = value
		}
	}
	if body == nil || len(head) > maxHead {
		return nil, nil, fmt.Errorf("%w: expected a map with a body and a head of up to %d bytes", transport.ErrProtocol, maxHead)
	}
	return head, body, nil
}
