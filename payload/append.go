package payload

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// AppendMapHeader appends the start of a map of n entries.
func AppendMapHeader(dst []byte, n int) []byte {
	if n < 16 {
		return append(dst, msgpcode.FixedMapLow|byte(n))
	}
	return appendWide(dst, msgpcode.Map16, n)
}

// AppendArrayHeader appends the start of a list of n items.
func AppendArrayHeader(dst []byte, n int) []byte {
	if n < 16 {
		return append(dst, msgpcode.FixedArrayLow|byte(n))
	}
	return appendWide(dst, msgpcode.Array16, n)
}

// AppendBytesHeader appends the start of a bin of n bytes.
func AppendBytesHeader(dst []byte, n int) []byte {
	if n <= math.MaxUint8 {
		return append(dst, msgpcode.Bin8, byte(n))
	}
	return appendWide(dst, msgpcode.Bin16, n)
}

func appendStringHeader(dst []byte, n int) []byte {
	switch {
	case n < 32:
		return append(dst, msgpcode.FixedStrLow|byte(n))
	case n <= math.MaxUint8:
		return append(dst, msgpcode.Str8, byte(n))
	}
	return appendWide(dst, msgpcode.Str16, n)
}

// appendWide relies on each 32-bit code following its 16-bit one.
func appendWide(dst []byte, code16 byte, n int) []byte {
	if n <= math.MaxUint16 {
		return binary.BigEndian.AppendUint16(append(dst, code16), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, code16+1), uint32(n))
}

// AppendString appends s as a str, or as a bin if it is not UTF-8.
func AppendString(dst []byte, s string) []byte {
	if !utf8.ValidString(s) {
		return append(AppendBytesHeader(dst, len(s)), s...)
	}
	return append(appendStringHeader(dst, len(s)), s...)
}

// AppendBytes appends b as a bin.
func AppendBytes(dst, b []byte) []byte {
	return append(AppendBytesHeader(dst, len(b)), b...)
}

// AppendInt appends n in its shortest form.
func AppendInt(dst []byte, n int64) []byte {
	if n >= -32 && n <= math.MaxInt8 {
		return append(dst, byte(n))
	}
	code, width := msgpcode.Uint8, 1
	if n < 0 {
		code = msgpcode.Int8
	}
	for width < 8 && (n > 0 && n>>(8*width) != 0 || n < 0 && n>>(8*width-1) != -1) {
		code, width = code+1, 2*width
	}
	dst = append(dst, code)
	for i := width - 1; i >= 0; i-- {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}

func appendUint(dst []byte, n uint64) []byte {
	if n <= math.MaxInt64 {
		return AppendInt(dst, int64(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Uint64), n)
}

// appendText is AppendString for bytes.
func appendText(dst, b []byte) []byte {
	if !utf8.Valid(b) {
		return AppendBytes(dst, b)
	}
	return append(appendStringHeader(dst, len(b)), b...)
}

func appendFloat(dst []byte, f float64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, msgpcode.Double), math.Float64bits(f))
}

func appendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, msgpcode.True)
	}
	return append(dst, msgpcode.False)
}

// Nil returns the encoding of nil.
func Nil() Raw { return Raw{msgpcode.Nil} }

// Bool encodes a boolean.
func Bool(b bool) Raw { return appendBool(nil, b) }

// Text encodes a string.
func Text(s string) Raw { return AppendString(nil, s) }

// Texts encodes a list of strings. A nil slice gives an empty list.
func Texts(list []string) Raw {
	size := widestMapHeader
	for _, s := range list {
		size += 2 + len(s) // a longer header is rare
	}
	out := AppendArrayHeader(make([]byte, 0, size), len(list))
	for _, s := range list {
		out = AppendString(out, s)
	}
	return out
}

// List encodes a list of encoded values.
func List(items ...Raw) Raw {
	out := AppendArrayHeader(nil, len(items))
	for _, item := range items {
		out = appendRaw(out, item)
	}
	return out
}

func appendRaw(dst []byte, r Raw) []byte {
	if len(r) == 0 {
		return append(dst, msgpcode.Nil)
	}
	return append(dst, r...)
}
