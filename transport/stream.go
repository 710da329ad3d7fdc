package transport

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/saltwire/saltwire/internal/spare"
	"github.com/saltwire/saltwire/payload"
)

const (
	// MaxPeek is the most that Stream.Peek and Stream.Next return.
	MaxPeek = 256
	// MaxFraming is how many bytes a protocol may add to a message.
	MaxFraming = 2 << 10

	ownBuffer   = 2 << 10  // holds an ordinary request
	burstBuffer = 32 << 10 // borrowed while bytes keep coming
)

var burstBuffers spare.Pool[[burstBuffer]byte]

// Stream is a connection as a [Codec] sees it. It keeps the deadlines and the
// limits: memory follows the bytes that arrive, never a length alone. A stranger's
// message holds twice what has come of it at most, and a master's eight times or 1 MiB.
// A trusted peer's gets all its memory at once from the budget, so that it is sure to
// be finished. An idle Stream holds only a small buffer.
type Stream struct {
	link    *link
	account *account
	max     int

	buf     []byte // read and not yet consumed; part of own or of burst
	own     []byte
	burst   *[burstBuffer]byte
	more    bool // the last read filled its buffer
	scanner payload.Scanner

	size    int  // bytes kept of the message being read
	partial bool // a message has begun
	arrived int  // bytes since the last heartbeat
	pinged  time.Time
}

// Peek returns the next n bytes, up to MaxPeek, without consuming them. They are
// valid until the next call.
func (s *Stream) Peek(n int) ([]byte, error) {
	if n > MaxPeek {
		return nil, tooLarge(uint64(n), MaxPeek)
	}
	for len(s.buf) < n {
		if err := s.fill(); err != nil {
			return nil, err
		}
	}
	return s.buf[:n:n], nil
}

// Next is like Peek, but consumes the bytes.
func (s *Stream) Next(n int) ([]byte, error) {
	b, err := s.Peek(n)
	s.buf = s.buf[len(b):]
	return b, err
}

// Append adds the next n bytes to dst, which is nil or came from Append. They
// count towards the size of the message being read.
func (s *Stream) Append(dst []byte, n uint64) ([]byte, error) {
	if n > uint64(s.max+MaxFraming-s.size) {
		return nil, tooLarge(max(n, n+uint64(s.size)), s.max)
	}
	s.size += int(n)
	end := len(dst) + int(n)
	// A message that comes in many parts must not be copied for each.
	ceiling := max(end, min(2*len(dst), s.max+MaxFraming))
	for len(dst) < end {
		if len(s.buf) == 0 {
			if err := s.fill(); err != nil {
				return nil, err
			}
		}
		part := min(len(s.buf), end-len(dst))
		var err error
		if dst, err = s.grow(dst, part, ceiling); err != nil {
			return nil, err
		}
		dst, s.buf = append(dst, s.buf[:part]...), s.buf[part:]
		if dst, err = s.straight(dst, end); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// straight reads into the room that dst has, up to a length that is sure to come, for as long as that spares a large copy.
func (s *Stream) straight(dst []byte, end int) ([]byte, error) {
	for end = min(end, cap(dst)); len(s.buf) == 0 && end-len(dst) >= burstBuffer; {
		n, err := s.link.conn.Read(dst[len(dst):end])
		if dst, s.arrived = dst[:len(dst)+n], s.arrived+n; n > 0 {
			continue
		} else if err := s.take(0, err); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// Value returns the next msgpack value, checked as by [payload.Parse].
func (s *Stream) Value() (payload.Raw, error) {
	if _, err := s.Peek(1); err != nil {
		return nil, err
	}
	s.scanner.Max = s.max + MaxFraming
	n, err := s.scanner.Scan(s.buf)
	if n > 0 {
		return s.Append(nil, uint64(n))
	}
	var value []byte
	for part := len(s.buf); err == nil; part = min(len(s.buf), max(len(value), MaxPeek)) {
		ceiling := 2 * (len(value) + part)
		if least := s.scanner.Least(); least > len(value)+len(value)/4 { // a long text, after which little is left
			ceiling = least + MaxFraming
		}
		if value, err = s.grow(value, part, min(ceiling, s.scanner.Max)); err != nil {
			return nil, err
		}
		value = append(value, s.buf[:part]...)
		if n, err = s.scanner.Scan(value); n > 0 {
			s.buf = s.buf[part-(len(value)-n):]
			return value[:n:n], nil
		}
		if s.buf, s.size = s.buf[part:], len(value); err == nil {
			// The last byte is left, so that the loop goes on to scan it.
			if value, err = s.straight(value, s.scanner.Least()-1); err != nil {
				return nil, err
			}
			if _, err := s.Peek(1); err != nil {
				return nil, err
			}
		}
	}
	if errors.Is(err, payload.ErrTooLarge) {
		return nil, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, s.max)
	}
	return nil, fmt.Errorf("%w: %w", ErrProtocol, err)
}

// grow makes room in dst for n bytes that have arrived, and for more up to ceiling.
func (s *Stream) grow(dst []byte, n, ceiling int) ([]byte, error) {
	if cap(dst)-len(dst) >= n {
		return dst, nil
	}
	room := max(8*len(dst), 1<<20)
	if s.account.limited() && !s.account.reading.spare {
		room = max(2*len(dst), allowance/2)
	} else if s.account.counted() && !s.account.limited() {
		room = ceiling
	}
	room = max(min(room, ceiling), len(dst)+n)
	if err := s.account.take(s.link, room-cap(dst)); err != nil {
		return nil, err
	}
	return append(make([]byte, 0, room), dst...), nil
}

// Write sends part of a handshake. It is for Protocol.Open alone.
func (s *Stream) Write(p []byte) (int, error) { return s.link.conn.Write(p) }

// Control queues a short frame, such as a pong. It never blocks.
func (s *Stream) Control(frame []byte) { s.link.sendControl(frame) }

// Farewell tries briefly to send a last frame, before Codec.Read returns an error.
func (s *Stream) Farewell(frame []byte) {
	l := s.link
	select {
	case l.out.turn <- struct{}{}:
		if l.conn.SetWriteDeadline(time.Now().Add(lastWords)) == nil {
			_, _ = l.conn.Write(frame) // the link ends either way
		}
		<-l.out.turn
	case <-time.After(lastWords):
	}
}

// fill reads at least one more byte, and runs the heartbeats that fall due meanwhile.
func (s *Stream) fill() error {
	for had := len(s.buf); len(s.buf) == had; {
		if err := s.take(s.link.conn.Read(s.room())); err != nil {
			return err
		}
	}
	return nil
}

// room returns where the next read goes: behind the unconsumed bytes, which it moves to the
// front of a buffer. A stranger gets the large one only for a message that is larger.
func (s *Stream) room() []byte {
	into := s.own
	if s.more && (!s.account.limited() || s.account.size >= burstBuffer) {
		if s.burst == nil {
			s.burst = burstBuffers.Get()
		}
		into = s.burst[:]
	}
	s.buf = into[:copy(into, s.buf)]
	if s.burst != nil && len(into) < burstBuffer {
		burstBuffers.Put(s.burst)
		s.burst = nil
	}
	return into[len(s.buf):]
}

// take deals with the result of a read into room. A passed deadline is a heartbeat.
func (s *Stream) take(n int, err error) error {
	s.buf = s.buf[:len(s.buf)+n]
	s.more = len(s.buf) == cap(s.buf)
	switch {
	case n > 0:
		s.arrived += n
		s.partial = true
		return nil
	case s.link.codec != nil && errors.Is(err, os.ErrDeadlineExceeded):
		return s.link.beat()
	case s.partial && errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}

// endMessage returns what the message just read holds of the account.
func (s *Stream) endMessage() hold {
	s.size, s.partial = 0, len(s.buf) > 0
	return s.account.endMessage()
}
