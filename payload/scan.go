package payload

import (
	"errors"
	"fmt"
	"math"
)

// MaxDepth is how deeply lists and maps may nest. Python's msgpack writes no deeper.
const MaxDepth = 512

// Errors of [Parse] and [Scanner].
var (
	ErrMalformed = errors.New("malformed msgpack")
	ErrTooDeep   = fmt.Errorf("msgpack nested deeper than %d levels", MaxDepth)
	ErrTooLarge  = errors.New("msgpack value too large")
)

// Parse checks that b is exactly one well-formed value, nested no deeper than
// [MaxDepth]. The result shares b's memory.
func Parse(b []byte) (Raw, error) {
	var shallow [16]int64
	end, _, done, err := scan(b, 0, append(shallow[:0], 1), int64(len(b)))
	switch {
	case errors.Is(err, ErrTooLarge), err == nil && !done:
		return nil, fmt.Errorf("%w: the value does not end within its %d bytes", ErrMalformed, len(b))
	case err != nil:
		return nil, err
	case end != len(b):
		return nil, fmt.Errorf("%w: %d bytes follow the value", ErrMalformed, len(b)-end)
	}
	return b, nil
}

// A Scanner finds where a value ends in a stream, with the checks of [Parse].
// It looks at each byte once, however the stream is cut up.
type Scanner struct {
	// Max is the size of the largest value. Zero means 2 GiB.
	Max int

	offset, least int
	open          []int64
}

// Scan returns the length of the value that starts buf, or 0 if more bytes are
// needed. In that case call it again with the same bytes and more. After a
// length or an error the Scanner is ready for a new value.
func (s *Scanner) Scan(buf []byte) (int, error) {
	if len(s.open) == 0 {
		s.offset, s.open = 0, append(s.open, 1)
	}
	limit := int64(s.Max)
	if limit == 0 {
		limit = math.MaxInt32
	}
	end, open, done, err := scan(buf, s.offset, s.open, limit)
	s.offset, s.open = end, open
	if !done {
		h, _ := readHead(buf[end:])
		s.least = end + h.size + int(h.body)
		return 0, err
	}
	return end, nil
}

// Least returns a length that the value has at least, after [Scanner.Scan] has asked for more bytes.
func (s *Scanner) Least() int { return s.least }

// scan walks whole tokens from offset. open counts the values still to come at each level.
func scan(b []byte, offset int, open []int64, limit int64) (end int, stillOpen []int64, done bool, err error) {
	within := b[:max(0, min(int64(len(b)), limit))]
	for len(open) > 0 {
		level := len(open) - 1
		if offset, open[level] = skipScalars(within, offset, open[level]); open[level] == 0 {
			open = open[:level]
			continue
		}
		h, ok := readHead(b[offset:])
		if !ok {
			return offset, open, false, nil
		}
		if h.kind == KindInvalid {
			return 0, nil, false, fmt.Errorf("%w: unknown code at byte %d", ErrMalformed, offset)
		}
		next := int64(offset) + int64(h.size) + h.body
		if next+h.items > limit {
			return 0, nil, false, fmt.Errorf("%w: over %d bytes", ErrTooLarge, limit)
		}
		if next > int64(len(b)) {
			return offset, open, false, nil
		}
		offset = int(next)
		open[level]--
		if h.items > 0 {
			if len(open) > MaxDepth {
				return 0, nil, false, ErrTooDeep
			}
			open = append(open, h.items)
		}
	}
	return offset, open, true, nil
}
