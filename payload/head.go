package payload

import (
	"encoding/binary"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Kind is the type of a msgpack value.
type Kind uint8

// The kinds. KindText covers both str and bin.
const (
	KindInvalid Kind = iota
	KindNil
	KindBool
	KindInt
	KindFloat
	KindText
	KindList
	KindMap
	KindExt
)

// String names the kind as error messages do.
func (k Kind) String() string {
	return [...]string{"nothing", "nil", "a boolean", "an integer", "a number", "text", "a list", "a map", "an extension"}[k]
}

// head is the start of one value.
type head struct {
	kind  Kind
	size  int   // bytes of the head itself
	body  int64 // bytes that follow the head, for scalars
	items int64 // values that follow the head, for lists and maps
}

// readHead reports false if b ends inside the head.
func readHead(b []byte) (head, bool) {
	if len(b) == 0 {
		return head{}, false
	}
	switch c := b[0]; {
	case msgpcode.IsFixedNum(c):
		return head{kind: KindInt, size: 1}, true
	case c <= msgpcode.FixedMapHigh:
		return head{kind: KindMap, size: 1, items: 2 * int64(c&msgpcode.FixedMapMask)}, true
	case c <= msgpcode.FixedArrayHigh:
		return head{kind: KindList, size: 1, items: int64(c & msgpcode.FixedArrayMask)}, true
	case c <= msgpcode.FixedStrHigh:
		return head{kind: KindText, size: 1, body: int64(c & msgpcode.FixedStrMask)}, true
	}
	f := formats[b[0]-msgpcode.Nil]
	h := head{kind: f.kind, size: 1 + int(f.lengthBytes), body: int64(f.fixedBody)}
	if len(b) < h.size {
		return head{}, false
	}
	switch n := int64(bigEndian(b[1:h.size])); f.kind {
	case KindList:
		h.items = n
	case KindMap:
		h.items = 2 * n
	default:
		h.body += n
	}
	return h, true
}

// formats describes the codes 0xc0 to 0xdf. An extension's body includes its type byte.
var formats = [32]struct {
	kind                   Kind
	lengthBytes, fixedBody uint8
}{
	{KindNil, 0, 0}, {KindInvalid, 0, 0}, {KindBool, 0, 0}, {KindBool, 0, 0},
	{KindText, 1, 0}, {KindText, 2, 0}, {KindText, 4, 0},
	{KindExt, 1, 1}, {KindExt, 2, 1}, {KindExt, 4, 1},
	{KindFloat, 0, 4}, {KindFloat, 0, 8},
	{KindInt, 0, 1}, {KindInt, 0, 2}, {KindInt, 0, 4}, {KindInt, 0, 8},
	{KindInt, 0, 1}, {KindInt, 0, 2}, {KindInt, 0, 4}, {KindInt, 0, 8},
	{KindExt, 0, 2}, {KindExt, 0, 3}, {KindExt, 0, 5}, {KindExt, 0, 9}, {KindExt, 0, 17},
	{KindText, 1, 0}, {KindText, 2, 0}, {KindText, 4, 0},
	{KindList, 2, 0}, {KindList, 4, 0}, {KindMap, 2, 0}, {KindMap, 4, 0},
}

// scalarSizes has the whole size of each scalar whose first byte tells it, and zero for other codes.
var scalarSizes = func() (sizes [256]uint8) {
	for c := range sizes {
		if h, ok := readHead([]byte{byte(c)}); ok && h.kind != KindInvalid && h.items == 0 {
			sizes[c] = uint8(h.size) + uint8(h.body)
		}
	}
	return sizes
}()

// skipScalars passes up to n short scalars that lie wholly in b from offset on, and returns
// how many of the n are left. Most values are such, so this is the inner loop of every walk.
func skipScalars(b []byte, offset int, n int64) (end int, left int64) {
	for ; n > 0 && offset < len(b); n-- {
		c := b[offset]
		var size int
		if msgpcode.IsFixedString(c) { // each step waits for the last, and this is quicker than the table
			size = int(c - msgpcode.FixedStrLow + 1)
		} else if size = int(scalarSizes[c]); size == 0 {
			if c != msgpcode.Str8 && c != msgpcode.Bin8 || offset+1 == len(b) {
				break
			}
			size = 2 + int(b[offset+1])
		}
		if size > len(b)-offset {
			break
		}
		offset += size
	}
	return offset, n
}

func bigEndian(b []byte) (n uint64) {
	if len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}

// shortText returns the whole size of a text of up to 31 bytes at the front of b, or zero. Most tokens are such.
func shortText(b []byte) int {
	if len(b) > 0 && msgpcode.IsFixedString(b[0]) && int(b[0]-msgpcode.FixedStrLow) < len(b) {
		return int(b[0]-msgpcode.FixedStrLow) + 1
	}
	return 0
}

// token cuts a scalar, or the head of a list or map, from the front of b.
// The kind is KindInvalid if b does not hold one.
func token(b []byte) (h head, tok Raw, rest []byte) {
	if size := shortText(b); size > 0 {
		return head{kind: KindText, size: 1, body: int64(size - 1)}, b[:size:size], b[size:]
	}
	h, ok := readHead(b)
	if !ok || h.body > int64(len(b)-h.size) {
		return head{}, nil, nil
	}
	end := h.size + int(h.body)
	return h, b[:end:end], b[end:]
}

// cut takes one whole value from the front of b, or nil if there is none.
func cut(b []byte) (value Raw, rest []byte) {
	if len(b) > 0 {
		if size := int(scalarSizes[b[0]]); size != 0 && size <= len(b) {
			return b[:size:size], b[size:]
		}
	}
	end := 0
	for open := int64(1); ; open-- {
		if end, open = skipScalars(b, end, open); open == 0 {
			return b[:end:end], b[end:]
		}
		if end < len(b) && msgpcode.IsFixedMap(b[end]) {
			end, open = end+1, open+2*int64(b[end]&msgpcode.FixedMapMask)
			continue
		}
		h, ok := readHead(b[end:])
		if !ok || h.kind == KindInvalid || h.body > int64(len(b)-end-h.size) {
			return nil, nil
		}
		end += h.size + int(h.body)
		open += h.items
	}
}
