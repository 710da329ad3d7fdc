package payload

import "slices"

const (
	widestMapHeader = 5
	// maxDoubled is the size from which spare room costs more than copying does.
	maxDoubled = 8 << 20
)

// A Builder writes a map entry by entry, in order. The zero value is an empty map.
type Builder struct {
	buf     []byte // room for the header, then the entries
	entries int
}

// Grow makes room for n more bytes.
func (b *Builder) Grow(n int) *Builder {
	if b.buf == nil {
		b.buf = make([]byte, widestMapHeader, widestMapHeader+n)
	}
	b.buf = slices.Grow(b.buf, n)
	return b
}

func (b *Builder) entry() []byte {
	if b.buf == nil {
		b.Grow(120)
	}
	b.entries++
	return b.buf
}

// Text adds a string.
func (b *Builder) Text(key, value string) *Builder {
	b.buf = AppendString(AppendString(b.entry(), key), value)
	return b
}

// Bytes adds a bin.
func (b *Builder) Bytes(key string, value []byte) *Builder {
	b.buf = AppendBytes(AppendString(b.entry(), key), value)
	return b
}

// Int adds an integer.
func (b *Builder) Int(key string, value int64) *Builder {
	b.buf = AppendInt(AppendString(b.entry(), key), value)
	return b
}

// Float adds a floating-point number.
func (b *Builder) Float(key string, value float64) *Builder {
	b.buf = appendFloat(AppendString(b.entry(), key), value)
	return b
}

// Bool adds a boolean.
func (b *Builder) Bool(key string, value bool) *Builder {
	b.buf = appendBool(AppendString(b.entry(), key), value)
	return b
}

// Raw adds an encoded value. An absent one is written as nil.
func (b *Builder) Raw(key string, value Raw) *Builder {
	// Append grows a large buffer by a quarter at a time, which for a map of a fleet's results copies it five times over.
	if need := len(key) + len(value) + 6; need > cap(b.buf)-len(b.buf) && b.entries > 16 && len(b.buf) < maxDoubled {
		b.Grow(need + len(b.buf))
	}
	b.buf = appendRaw(AppendString(b.entry(), key), value)
	return b
}

// Optional adds an encoded value unless it is absent.
func (b *Builder) Optional(key string, value Raw) *Builder {
	if len(value) == 0 {
		return b
	}
	return b.Raw(key, value)
}

// Entry adds an encoded key and value.
func (b *Builder) Entry(key, value Raw) *Builder {
	b.buf = appendRaw(appendRaw(b.entry(), key), value)
	return b
}

// Copy adds the entries of the map from, leaving out the named keys.
func (b *Builder) Copy(from Raw, except ...string) *Builder {
	b.Grow(len(from))
	for key, value := range from.Fields() {
		name, isText := key.Bytes()
		if !isText || !slices.ContainsFunc(except, func(s string) bool { return s == string(name) }) {
			b.Entry(key, value)
		}
	}
	return b
}

// Build returns the map and empties the Builder.
func (b *Builder) Build() Raw {
	b.Grow(0)
	var room [widestMapHeader]byte
	header := AppendMapHeader(room[:0], b.entries)
	out := b.buf[widestMapHeader-len(header):]
	copy(out, header)
	*b = Builder{}
	return out
}

// Overlay returns the entries of the map top, after those of the map base that top lacks.
func Overlay(base, top Raw) Raw {
	replaced := map[string]bool{}
	for key := range top.Fields() {
		replaced[string(Normalize(key))] = true
	}
	var merged Builder
	for key, value := range base.Fields() {
		if !replaced[string(Normalize(key))] {
			merged.Entry(key, value)
		}
	}
	return merged.Copy(top).Build()
}
