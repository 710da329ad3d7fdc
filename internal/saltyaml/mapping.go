package saltyaml

import (
	"slices"

	"github.com/saltwire/saltwire/internal/py"
)

type pair struct {
	key   node
	value py.Value
}

// dict makes a dict of the pairs from start on. A key that is given twice is an error.
func (p *parser) dict(start int) *py.Dict {
	pairs := p.pairs[start:]
	if slices.ContainsFunc(pairs, isMerge) {
		pairs = p.flatten(pairs)
	}
	d, allText := &py.Dict{Ordered: p.ordered}, true
	d.Grow(len(pairs))
	for i := range pairs {
		key := &pairs[i].key
		switch key.value.(type) {
		case string:
		case *py.List, *py.Dict:
			panic(p.badValue(key.line, "a key cannot be a list or a map"))
		default:
			allText = false
		}
		if !d.Set(key.value, pairs[i].value) {
			panic(p.badValue(key.line, "key %q is given twice", key.text))
		}
	}
	if !allText {
		if p.written == nil {
			p.written = map[*py.Dict][]string{}
		}
		for _, pair := range pairs {
			p.written[d] = append(p.written[d], pair.key.text)
		}
	}
	p.pairs = p.pairs[:start]
	return d
}

func isMerge(p pair) bool { return p.key.special == "<<" }

// flatten replaces each "<<" by the pairs that it brings in, which come first. A map's own
// keys override those, and Salt compares them as they were written.
func (p *parser) flatten(pairs []pair) []pair {
	var merged, own []pair
	written := map[string]bool{}
	for _, pair := range pairs {
		if isMerge(pair) {
			merged = append(merged, p.merged(pair)...)
		} else {
			own, written[pair.key.text] = append(own, pair), true
		}
	}
	return append(slices.DeleteFunc(merged, func(pair pair) bool { return written[pair.key.text] }), own...)
}

// merged returns the pairs that one "<<" brings in. Of a list of maps, the last comes first.
func (p *parser) merged(merge pair) (pairs []pair) {
	sources := []py.Value{merge.value}
	if list, ok := merge.value.(*py.List); ok {
		sources = list.Items
	}
	for _, source := range slices.Backward(sources) {
		d, ok := source.(*py.Dict)
		if !ok {
			panic(p.badValue(merge.key.line, "<< needs a map or a list of maps"))
		}
		written := p.written[d]
		for key, value := range d.All() {
			text, isText := key.(string)
			if written != nil {
				text, written = written[0], written[1:]
			}
			if _, isInt := key.(int64); isInt && !isText && len(text) > 1 && text[0] == '0' {
				// Salt strips the zeros in place, whenever it first builds the key.
				panic(faultAt(merge.key.line, "merging the key %s: %w", text, ErrUnsupported))
			}
			pairs = append(pairs, pair{node{value: key, text: text, line: merge.key.line}, value})
		}
	}
	return pairs
}
