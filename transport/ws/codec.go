package ws

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

// statusTooBig is the code with which a peer closes on an oversized message.
const statusTooBig = 1009

type codec struct {
	stream *transport.Stream
	role   transport.Role
}

func (c *codec) client() bool {
	return c.role == transport.RoleRequester || c.role == transport.RoleSubscriber
}

func (c *codec) Frame(body, _ []byte) (first, second []byte) {
	return newFrame(opBinary, body, c.client()), nil
}

// Ping returns nil on the request port, where Salt answers a ping only while it
// waits for a message.
func (c *codec) Ping() []byte {
	if c.role == transport.RoleRequester || c.role == transport.RoleResponder {
		return nil
	}
	return newFrame(opPing, nil, c.client())
}

func (c *codec) Read() (transport.Message, error) {
	var body []byte
	var op byte // of the message's first frame
	for {
		h, err := readHeader(c.stream)
		switch {
		case err != nil:
			return transport.Message{}, err
		case h.masked == c.client():
			return transport.Message{}, fmt.Errorf("%w: only a client masks its frames, and it must", transport.ErrProtocol)
		case h.op >= opClose:
			if m, err := c.control(h); err != nil || op == opContinue {
				return m, err
			}
			continue
		case (h.op == opContinue) == (op == opContinue):
			return transport.Message{}, fmt.Errorf("%w: fragments out of order", transport.ErrProtocol)
		}
		op = max(op, h.op)
		start := len(body)
		if body, err = c.stream.Append(body, h.size); err != nil {
			if errors.Is(err, transport.ErrTooLarge) {
				c.stream.Farewell(newFrame(opClose, binary.BigEndian.AppendUint16(nil, statusTooBig), c.client()))
			}
			return transport.Message{}, err
		}
		if h.masked {
			mask(body[start:], h.key)
		}
		if h.final {
			return c.message(op, body)
		}
	}
}

func (c *codec) message(op byte, body []byte) (transport.Message, error) {
	switch {
	case op == opText && string(body) == "close":
		return transport.Message{}, io.EOF
	case op == opText:
		return transport.Message{Kind: transport.KindIgnored}, nil
	case c.role == transport.RoleSubscriber:
		if wrapped, ok := payload.Raw(body).Bytes(); ok {
			body = wrapped
		}
	}
	return transport.Message{Body: body}, nil
}

func (c *codec) control(h header) (transport.Message, error) {
	body, err := c.stream.Next(int(h.size))
	if err != nil {
		return transport.Message{}, err
	}
	body = bytes.Clone(body)
	mask(body, h.key)
	switch h.op {
	case opPing:
		c.stream.Control(newFrame(opPong, body, c.client()))
		return transport.Message{Kind: transport.KindIgnored}, nil
	case opPong:
		return transport.Message{Kind: transport.KindPong}, nil
	}
	var status []byte
	if len(body) >= 2 {
		status = body[:2]
	}
	c.stream.Farewell(newFrame(opClose, status, c.client()))
	if status != nil && binary.BigEndian.Uint16(status) == statusTooBig {
		return transport.Message{}, fmt.Errorf("%w for the peer (Salt takes 4 MiB on ws)", transport.ErrTooLarge)
	}
	return transport.Message{}, io.EOF
}
