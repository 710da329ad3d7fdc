package payload

import (
	"iter"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Raw is one encoded value. A nil Raw is an absent value: every method accepts
// it, so look-ups can be chained. Values taken out of a Raw share its memory.
type Raw []byte

// Kind returns the value's type, or KindInvalid if it is absent.
func (r Raw) Kind() Kind {
	h, _ := readHead(r)
	return h.kind
}

// IsNil reports whether the value is nil (Python's None) or absent.
func (r Raw) IsNil() bool { return len(r) == 0 || r[0] == msgpcode.Nil }

// Bytes returns the content of a str or bin, without copying it.
func (r Raw) Bytes() ([]byte, bool) {
	if len(r) > 0 && msgpcode.IsFixedString(r[0]) && int(scalarSizes[r[0]]) == len(r) { // nearly every key
		return r[1:len(r):len(r)], true
	}
	h, tok, _ := token(r)
	if h.kind != KindText {
		return nil, false
	}
	return tok[h.size:], true
}

// Text returns the content of a str or bin.
func (r Raw) Text() (string, bool) {
	b, ok := r.Bytes()
	return string(b), ok
}

// Bool returns a boolean.
func (r Raw) Bool() (value, ok bool) {
	ok = r.Kind() == KindBool
	return ok && r[0] == msgpcode.True, ok
}

// Int returns an integer that fits in 64 signed bits.
func (r Raw) Int() (int64, bool) {
	n, huge, ok := r.integer()
	if huge {
		return 0, false
	}
	return n, ok
}

// integer returns any integer. If huge, n holds the bits of a uint64 above math.MaxInt64.
func (r Raw) integer() (n int64, huge, ok bool) {
	h, tok, _ := token(r)
	switch {
	case h.kind != KindInt:
		return 0, false, false
	case h.body == 0:
		return int64(int8(tok[0])), false, true
	}
	n = int64(bigEndian(tok[1:]))
	if tok[0] < msgpcode.Int8 {
		return n, n < 0, true
	}
	spare := 64 - 8*h.body
	return n << spare >> spare, false, true
}

// Float returns a floating-point number or an integer.
func (r Raw) Float() (float64, bool) {
	switch h, tok, _ := token(r); {
	case h.kind == KindFloat && h.body == 4:
		return float64(math.Float32frombits(uint32(bigEndian(tok[1:])))), true
	case h.kind == KindFloat:
		return math.Float64frombits(bigEndian(tok[1:])), true
	}
	n, huge, ok := r.integer()
	if huge {
		return float64(uint64(n)), true
	}
	return float64(n), ok
}

// Len returns the number of items in a list, of entries in a map, or of bytes in a text.
func (r Raw) Len() int {
	switch h, _ := readHead(r); h.kind {
	case KindList:
		return int(h.items)
	case KindMap:
		return int(h.items / 2)
	case KindText:
		return int(h.body)
	}
	return 0
}

// Truthy applies Python's truth test: nil, false, zero and anything empty are false.
func (r Raw) Truthy() bool {
	switch r.Kind() {
	case KindBool:
		return r[0] == msgpcode.True
	case KindInt, KindFloat:
		f, _ := r.Float()
		return f != 0
	case KindExt:
		return true
	}
	return r.Len() > 0
}

// Items yields the items of a list, and nothing for another kind.
func (r Raw) Items() iter.Seq[Raw] {
	return func(yield func(Raw) bool) {
		h, _, rest := token(r)
		if h.kind != KindList {
			return
		}
		for range h.items {
			var item Raw
			if item, rest = cut(rest); item == nil || !yield(item) {
				return
			}
		}
	}
}

// Fields yields the keys and values of a map in order, and nothing for another kind.
func (r Raw) Fields() iter.Seq2[Raw, Raw] {
	return func(yield func(key, value Raw) bool) {
		h, _, rest := token(r)
		if h.kind != KindMap {
			return
		}
		for range h.items / 2 {
			var key, value Raw
			key, rest = cut(rest)
			if value, rest = cut(rest); value == nil || !yield(key, value) {
				return
			}
		}
	}
}

// Entries returns the encoded keys and values of a map, without the header that counts them.
// It is nil for another kind.
func (r Raw) Entries() []byte {
	if h, _ := readHead(r); h.kind == KindMap {
		return r[h.size:]
	}
	return nil
}

// Get returns the value under a text key of a map, or nil. Of a repeated key it
// returns the last value, as Python does. To read several keys, range over [Raw.Fields].
func (r Raw) Get(key string) Raw {
	var found Raw
	for k, v := range r.Fields() {
		if name, ok := k.Bytes(); ok && string(name) == key {
			found = v
		}
	}
	return found
}

// Strings returns the text items of a list. It takes a lone text as a list of one.
func (r Raw) Strings() []string {
	if s, ok := r.Text(); ok {
		return []string{s}
	}
	var list []string
	for item := range r.Items() {
		if s, ok := item.Text(); ok {
			list = append(list, s)
		}
	}
	return list
}

// String returns the value as JSON, for logs and messages.
func (r Raw) String() string {
	text, err := r.MarshalJSON()
	if err != nil {
		return "(" + err.Error() + ")"
	}
	return string(text)
}
