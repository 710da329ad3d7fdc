package zeromq

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/saltwire/saltwire/transport"
)

const (
	flagMore    = 1
	flagLong    = 2
	flagCommand = 4

	longHeader = 9
	// maxRoute bounds the frames before a message's last, which a reply repeats.
	maxRoute = 1 << 10
	// ZMTP 3.0 subscribes with a message that starts with one of these.
	leave, join = 0, 1
	// A PING holds a time to live and then a context for the PONG.
	ttlSize, maxContext = 2, 16
)

var (
	delimiter = []byte{flagMore, 0}
	ping      = appendFrame(nil, flagCommand, []byte("\x04PING\x00\x00"))
)

func appendFrame(dst []byte, flags byte, body []byte) []byte {
	return append(appendHeader(dst, flags, len(body)), body...)
}

func appendHeader(dst []byte, flags byte, size int) []byte {
	if size > math.MaxUint8 {
		return binary.BigEndian.AppendUint64(append(dst, flags|flagLong), uint64(size))
	}
	return append(dst, flags, byte(size))
}

func readHeader(s *transport.Stream) (flags byte, size uint64, err error) {
	b, err := s.Peek(2)
	if err != nil {
		return 0, 0, err
	}
	flags, size = b[0], uint64(b[1])
	if flags&^flagLong > flagCommand {
		return 0, 0, fmt.Errorf("%w: frame flags %#02x", transport.ErrProtocol, flags)
	}
	if flags&flagLong == 0 {
		_, err = s.Next(2)
	} else if b, err = s.Next(longHeader); err == nil {
		size = binary.BigEndian.Uint64(b[1:])
	}
	if err == nil && flags&flagCommand != 0 && size > maxCommand {
		err = fmt.Errorf("%w: a command of %d bytes", transport.ErrProtocol, size)
	}
	return flags, size, err
}

type codec struct {
	stream *transport.Stream
	role   transport.Role
	topic  string // a subscriber's own
}

func (c *codec) Ping() []byte { return ping }

func (c *codec) Frame(body, route []byte) (first, second []byte) {
	if c.role == transport.RoleRequester {
		route = delimiter
	}
	return appendHeader(append(make([]byte, 0, len(route)+longHeader), route...), 0, len(body)), body
}

func (c *codec) Read() (transport.Message, error) {
	var route []byte
	for {
		flags, size, err := readHeader(c.stream)
		if err != nil {
			return transport.Message{}, err
		}
		if flags&flagMore != 0 && (size > maxRoute || len(route)+int(size) > maxRoute) {
			return transport.Message{}, fmt.Errorf("%w: over %d bytes before a message's last frame", transport.ErrProtocol, maxRoute)
		}
		body, err := c.stream.Append(nil, size)
		switch {
		case err != nil:
			return transport.Message{}, err
		case flags&flagCommand != 0:
			// libzmq may put a heartbeat between the frames of a message.
			if m, err := c.command(body); err != nil || route == nil {
				return m, err
			}
		case flags&flagMore == 0:
			return c.message(route, body), nil
		case route == nil && size == 0:
			route = delimiter[:2:2]
		default:
			route = appendFrame(route, flagMore, body)
		}
	}
}

func (c *codec) message(route, body []byte) transport.Message {
	switch c.role {
	case transport.RolePublisher:
		if len(body) > 0 && body[0] == join {
			return transport.Message{Kind: transport.KindJoin, Body: body[1:]}
		} else if len(body) > 0 && body[0] == leave {
			return transport.Message{Kind: transport.KindLeave, Body: body[1:]}
		}
		return transport.Message{Kind: transport.KindIgnored}
	case transport.RoleSubscriber:
		// An unfiltered subscriber of a filtering master gets every minion's copy.
		if route != nil && string(route[2:]) != broadcastTopic && string(route[2:]) != c.topic {
			return transport.Message{Kind: transport.KindIgnored}
		}
	}
	return transport.Message{Body: body, Tag: route}
}

func (c *codec) command(body []byte) (transport.Message, error) {
	if len(body) == 0 || int(body[0]) >= len(body) {
		return transport.Message{}, fmt.Errorf("%w: a command without a name", transport.ErrProtocol)
	}
	nameEnd := 1 + int(body[0])
	switch data := body[nameEnd:]; string(body[1:nameEnd]) {
	case "PING":
		context := data[min(len(data), ttlSize):min(len(data), ttlSize+maxContext)]
		c.stream.Control(appendFrame(nil, flagCommand, append([]byte("\x04PONG"), context...)))
	case "PONG":
		return transport.Message{Kind: transport.KindPong}, nil
	case "SUBSCRIBE":
		return transport.Message{Kind: transport.KindJoin, Body: data}, nil
	case "CANCEL":
		return transport.Message{Kind: transport.KindLeave, Body: data}, nil
	case "ERROR":
		return transport.Message{}, fmt.Errorf("%w: it reports %q", transport.ErrProtocol, data[min(len(data), 1):])
	}
	return transport.Message{Kind: transport.KindIgnored}, nil
}
