package event

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

// Framing is how events are delimited on one of a bus's sockets.
//
//	Salt release                  pub       pull
//	3006.26 and later 3006        Prefixed  Prefixed
//	3007.15 on, and 3008.2 on     Bare      Prefixed
//	the others                    Bare      Bare
type Framing uint8

// The framings. The zero value leaves the choice to the Client or the Server.
const (
	Bare     Framing = iota + 1 // msgpack maps, back to back
	Prefixed                    // each map after its length
)

// ParseFraming reads "bare" or "prefixed" in any letter case. Empty and "auto" give the zero value.
func ParseFraming(name string) (Framing, error) {
	for f := range Prefixed + 1 {
		if name == "" || strings.EqualFold(name, f.String()) {
			return f, nil
		}
	}
	return 0, fmt.Errorf("event: the framing is bare or prefixed, not %q", name)
}

func (f Framing) String() string {
	if f > Prefixed {
		return fmt.Sprintf("Framing(%d)", uint8(f))
	}
	return [...]string{"auto", "bare", "prefixed"}[f]
}

const (
	envelopeStart = "\x82\xa4head\x80\xa4body"
	prefixSize    = 4
)

// append adds the frame of a checked event to dst.
func (f Framing) append(dst []byte, e Event) []byte { return append(f.appendHead(dst, e), e.Data...) }

// appendHead adds all of the frame that comes before the event's data.
func (f Framing) appendHead(dst []byte, e Event) []byte {
	start := len(dst)
	if f == Prefixed {
		dst = append(dst, 0, 0, 0, 0)
	}
	dst = payload.AppendBytesHeader(append(dst, envelopeStart...), len(e.Tag)+len(separator)+len(e.Data))
	dst = append(append(dst, e.Tag...), separator...)
	if f == Prefixed {
		binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)+len(e.Data)-start-prefixSize))
	}
	return dst
}

// decode reads the body of a frame. The event shares its memory.
func decode(body []byte) (Event, error) {
	tag, data, _ := bytes.Cut(body, []byte(separator))
	if len(data) == 0 {
		return Event{}, fmt.Errorf("%w: a frame without a tag and data", ErrInvalid)
	}
	return Event{Tag: string(tag), Data: data}.checked()
}

// busProtocol puts both sockets on the transport engine. What it is given to
// send is framed already; what it reads is the body of one frame.
type busProtocol struct{}

func (busProtocol) Name() string { return "event bus" }

func (busProtocol) Traits() transport.Traits { return transport.Traits{OneWay: true, Local: true} }

func (busProtocol) Open(s *transport.Stream, _ transport.End) (transport.Codec, error) {
	return busCodec{s}, nil
}

// Publication keeps the frames, which the Server gives up. The bus has no ids, so
// in their place comes the head of a large event, which spares its data a copy.
func (busProtocol) Publication(frames []byte, head []string, _ bool) transport.Publication {
	if len(head) > 0 {
		return transport.Publication{Frame: frames, Topics: []transport.Topic{{Prefix: []byte(head[0])}}}
	}
	return transport.Publication{Frame: frames}
}

type busCodec struct{ stream *transport.Stream }

func (busCodec) Ping() []byte { return nil }

// Frame need not copy: a request is written before the call that sends it returns.
func (busCodec) Frame(frame, _ []byte) (first, second []byte) { return nil, frame }

func (c busCodec) Read() (transport.Message, error) {
	envelope, err := c.readEnvelope()
	if err != nil {
		return transport.Message{}, err
	}
	if envelope.Kind() != payload.KindMap {
		return transport.Message{}, fmt.Errorf("%w: a frame holds %v, not a map", transport.ErrProtocol, envelope.Kind())
	}
	value, usual := bytes.CutPrefix(envelope, []byte(envelopeStart))
	if !usual {
		value = envelope.Get("body")
	}
	body, _ := payload.Raw(value).Bytes()
	return transport.Message{Body: body}, nil
}

// readEnvelope tells the framing from the first byte: no map starts as a length under 2 GiB does.
func (c busCodec) readEnvelope() (payload.Raw, error) {
	first, err := c.stream.Peek(1)
	if err != nil {
		return nil, err
	}
	if first[0] >= 0x80 {
		return c.stream.Value()
	}
	prefix, err := c.stream.Next(prefixSize)
	if err != nil {
		return nil, err
	}
	return c.stream.Append(nil, uint64(binary.BigEndian.Uint32(prefix)))
}
