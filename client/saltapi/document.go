package saltapi

import (
	"bytes"
	"iter"

	"github.com/saltwire/saltwire/payload"
)

// pieceBytes is the most that is encoded at once, unless one text is longer.
const pieceBytes = 256 << 10

// A document is an answer whose values stay where they are, so that a large one is never copied whole.
// It is a value, or else a list or a map of documents.
type document struct {
	value payload.Raw
	kind  payload.Kind
	keys  []string
	items []document
}

func valueOf(value payload.Raw) document { return document{value: value, kind: value.Kind()} }

func textOf(text string) document { return valueOf(payload.Text(text)) }

func listOf(items ...document) document { return document{kind: payload.KindList, items: items} }

func mapOf() document { return document{kind: payload.KindMap} }

// with adds a field to a map.
func (d document) with(key string, item document) document {
	d.keys, d.items = append(d.keys, key), append(d.items, item)
	return d
}

func (d document) size() int {
	size := len(d.value)
	for _, item := range d.items {
		size += item.size() + 16
	}
	return size
}

// whole returns the document as one value.
func (d document) whole() payload.Raw { return d.appendTo(make(payload.Raw, 0, d.size()+8)) }

func (d document) appendTo(dst payload.Raw) payload.Raw {
	switch {
	case d.value != nil:
		return append(dst, d.value...)
	case d.kind == payload.KindList:
		dst = payload.AppendArrayHeader(dst, len(d.items))
	case d.kind == payload.KindMap:
		dst = payload.AppendMapHeader(dst, len(d.items))
	default:
		return append(dst, payload.Nil()...)
	}
	for key, item := range d.entries() {
		dst = item.appendTo(append(dst, key...))
	}
	return dst
}

// entries yields the fields of a map, or the items of a list without keys.
func (d document) entries() iter.Seq2[payload.Raw, document] {
	return func(yield func(payload.Raw, document) bool) {
		for key, value := range d.value.Fields() {
			if !yield(key, valueOf(value)) {
				return
			}
		}
		for value := range d.value.Items() {
			if !yield(nil, valueOf(value)) {
				return
			}
		}
		for i, item := range d.items {
			var key payload.Raw
			if d.keys != nil {
				key = payload.Text(d.keys[i])
			}
			if !yield(key, item) {
				return
			}
		}
	}
}

func (d document) splits() bool {
	return (d.kind == payload.KindList || d.kind == payload.KindMap) && d.size() > pieceBytes
}

// entryOf returns a map with one field, or a list with one item if the key is nil.
func entryOf(key payload.Raw, item document) payload.Raw {
	entry := make(payload.Raw, 0, len(key)+item.size()+16)
	if key == nil {
		return item.appendTo(payload.AppendArrayHeader(entry, 1))
	}
	return item.appendTo(append(payload.AppendMapHeader(entry, 1), key...))
}

// pieces receives an encoded answer. Once a write or an encoding has failed, it takes no more.
type pieces struct {
	write func([]byte) error
	err   error
}

func (p *pieces) add(text []byte) {
	if p.err == nil {
		p.err = p.write(text)
	}
}

func (p *pieces) encoded(encode func(payload.Raw) ([]byte, error), value payload.Raw) (text []byte) {
	if p.err == nil {
		text, p.err = encode(value)
	}
	return text
}

func (p *pieces) json(d document) {
	if !d.splits() {
		value := d.value
		if value == nil {
			value = d.whole()
		}
		p.add(p.encoded(payload.Raw.MarshalJSON, value))
		return
	}
	before, end := "[", "]"
	if d.kind == payload.KindMap {
		before, end = "{", "}"
	}
	for key, item := range d.entries() {
		if p.add([]byte(before)); key != nil {
			p.add(bytes.TrimSuffix(bytes.TrimPrefix(p.encoded(payload.Raw.MarshalJSON, entryOf(key, document{})), []byte("{")), []byte("null}")))
		}
		p.json(item)
		before = ","
	}
	p.add([]byte(end))
}

func (p *pieces) yaml(d document, indent []byte) {
	indented := func(text []byte) {
		for line := range bytes.Lines(text) {
			p.add(indent)
			p.add(line)
		}
	}
	if !d.splits() {
		indented(p.encoded(encodeYAML, d.whole()))
		return
	}
	for key, item := range d.entries() {
		if !item.splits() {
			indented(p.encoded(encodeYAML, entryOf(key, item)))
			continue
		}
		indented(append(bytes.TrimSuffix(p.encoded(encodeYAML, entryOf(key, document{})), []byte(" null\n")), '\n'))
		p.yaml(item, append(bytes.Clone(indent), "  "...))
	}
}
