package payload

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
)

// Normalize returns the bytes that Salt would write after reading r: UTF-8 as
// str, other bytes as bin, 64-bit floats, and the shortest form of everything
// else. Readers of Salt's event bus need this form, and message signatures are
// made over it. If r is already normal it is returned as it is.
func Normalize(r Raw) Raw {
	var out []byte
	var room [32]byte
	copied := 0
	for rest := []byte(r); len(rest) > 0; {
		if size := shortText(rest); size > 0 && isASCII(rest[1:size]) {
			rest = rest[size:]
			continue
		}
		start := len(r) - len(rest)
		h, tok, after := token(rest)
		rest = after
		if h.size == 1 && (h.body == 0 || h.kind == KindText && utf8.Valid(tok[1:])) {
			continue // no form is shorter
		}
		normal, replaces := normalForm(room[:0], h, tok)
		if bytes.Equal(normal, tok[:replaces]) {
			continue
		}
		if out == nil {
			out = make([]byte, 0, len(r)+len(room))
		}
		out = append(append(out, r[copied:start]...), normal...)
		copied = start + replaces
	}
	if out == nil {
		return r
	}
	return append(out, r[copied:]...)
}

// normalForm appends what should stand in place of the first n bytes of a token.
func normalForm(dst []byte, h head, tok Raw) (normal []byte, n int) {
	switch h.kind {
	case KindText:
		if utf8.Valid(tok[h.size:]) {
			return appendStringHeader(dst, int(h.body)), h.size
		}
		return AppendBytesHeader(dst, int(h.body)), h.size
	case KindList:
		return AppendArrayHeader(dst, int(h.items)), h.size
	case KindMap:
		return AppendMapHeader(dst, int(h.items/2)), h.size
	case KindInt:
		if i, ok := tok.Int(); ok {
			return AppendInt(dst, i), len(tok)
		}
	case KindFloat:
		f, _ := tok.Float()
		return appendFloat(dst, f), len(tok)
	case KindExt:
		if t, ok := tok.time(); ok && t.Year() >= 0 && t.Year() <= 9999 {
			return appendTime(dst, t), len(tok)
		}
	}
	return dst, 0
}

// isASCII is small enough to be inlined, which for short texts is much quicker than a call of utf8.Valid.
func isASCII(b []byte) bool {
	var all uint64
	for ; len(b) >= 8; b = b[8:] {
		all |= binary.LittleEndian.Uint64(b)
	}
	for _, c := range b {
		all |= uint64(c)
	}
	return all&0x8080808080808080 == 0
}
