package payload

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Marshal encodes v in the form of [Normalize]. A struct field is named by its
// msgpack tag, else its json tag, else its Go name. As in encoding/json, a nil
// slice or map becomes nil. A time.Time becomes Salt's time extension, in UTC.
func Marshal(v any) (Raw, error) {
	var buf bytes.Buffer
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(&buf)
	enc.SetCustomStructTag("json")
	enc.SetSortMapKeys(true)
	enc.UseCompactInts(true)
	if err := enc.Encode(v); err != nil {
		return nil, fmt.Errorf("encode %T: %w", v, err)
	}
	raw, err := Parse(buf.Bytes())
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", v, err)
	}
	return Normalize(raw), nil
}

// EncodeMsgpack writes the value unchanged.
func (r Raw) EncodeMsgpack(enc *msgpack.Encoder) error {
	if len(r) == 0 {
		return enc.EncodeNil()
	}
	return msgpack.RawMessage(r).EncodeMsgpack(enc)
}

// EncodeMsgpack writes the entries in order.
func (m Map) EncodeMsgpack(enc *msgpack.Encoder) error {
	if err := enc.EncodeMapLen(len(m)); err != nil {
		return err
	}
	for _, p := range m {
		if err := enc.EncodeMulti(p.Key, p.Value); err != nil {
			return err
		}
	}
	return nil
}

// EncodeMsgpack writes the extension.
func (e Ext) EncodeMsgpack(enc *msgpack.Encoder) error {
	if err := enc.EncodeExtHeader(e.Type, len(e.Data)); err != nil {
		return err
	}
	return msgpack.RawMessage(e.Data).EncodeMsgpack(enc)
}

// Normalize returns the bytes that Salt would write after reading r: UTF-8 as
// str, other bytes as bin, 64-bit floats, and the shortest form of everything
// else. Readers of Salt's event bus need this form, and message signatures are
// made over it. If r is already normal it is returned as it is.
func Normalize(r Raw) Raw {
	var out []byte
	var room [32]byte
	copied := 0
	for rest := []byte(r); len(rest) > 0; {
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
			dst = append(dst, msgpcode.Ext8, byte(len(saltTimeLayout)), extSaltTime)
			return t.AppendFormat(dst, saltTimeLayout), len(tok)
		}
	}
	return dst, 0
}
