package ws

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/saltwire/saltwire/transport"
)

// The opcodes of RFC 6455. Those from opClose on are control frames.
const (
	opContinue = 0
	opText     = 1
	opBinary   = 2
	opClose    = 8
	opPing     = 9
	opPong     = 10
)

const (
	finalBit   = 0x80 // in the first byte
	maskBit    = 0x80 // in the second
	maxShort   = 125
	size16     = 126
	size64     = 127
	longestTop = 14 // the bytes before a payload, at most
)

type header struct {
	op            byte
	final, masked bool
	size          uint64
	key           [4]byte
}

func readHeader(s *transport.Stream) (h header, err error) {
	b, err := s.Next(2)
	if err != nil {
		return h, err
	}
	// Reserved bits stay in op, and so make it unknown.
	h = header{op: b[0] &^ finalBit, final: b[0]&finalBit != 0, masked: b[1]&maskBit != 0, size: uint64(b[1] &^ maskBit)}
	known := h.op <= opBinary || h.op >= opClose && h.op <= opPong && h.final && h.size <= maxShort
	if !known {
		return h, fmt.Errorf("%w: a frame starts with % x", transport.ErrProtocol, b)
	}
	switch h.size {
	case size16:
		if b, err = s.Next(2); err == nil {
			h.size = uint64(binary.BigEndian.Uint16(b))
		}
	case size64:
		if b, err = s.Next(8); err == nil {
			h.size = binary.BigEndian.Uint64(b)
		}
	}
	if h.masked && err == nil {
		b, err = s.Next(len(h.key))
		copy(h.key[:], b)
	}
	return h, err
}

// startFrame returns the header of a whole message, with room for the rest.
func startFrame(op byte, size int) []byte {
	frame := append(make([]byte, 0, longestTop+size), finalBit|op)
	switch {
	case size <= maxShort:
		return append(frame, byte(size))
	case size <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(frame, size16), uint16(size))
	}
	return binary.BigEndian.AppendUint64(append(frame, size64), uint64(size))
}

func newFrame(op byte, body []byte, masked bool) []byte {
	frame := startFrame(op, len(body))
	if !masked {
		return append(frame, body...)
	}
	var key [4]byte
	rand.Read(key[:])
	frame[1] |= maskBit
	frame = append(append(frame, key[:]...), body...)
	mask(frame[len(frame)-len(body):], key)
	return frame
}

// mask applies a key to b, or takes it off.
func mask(b []byte, key [4]byte) {
	half := uint64(binary.LittleEndian.Uint32(key[:]))
	for wide := half<<32 | half; len(b) >= 8; b = b[8:] {
		binary.LittleEndian.PutUint64(b, binary.LittleEndian.Uint64(b)^wide)
	}
	for i := range b {
		b[i] ^= key[i%len(key)]
	}
}
