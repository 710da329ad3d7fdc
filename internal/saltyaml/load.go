// Package saltyaml reads YAML as Salt does: version 1.1, where "yes" is true,
// but with no octal numbers, no dates, and no key given twice.
package saltyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/saltwire/saltwire/payload"
)

const (
	maxDepth = 100
	// maxAliased bounds the bytes that aliases stand for, counting valueCost for each value.
	maxAliased = 64 << 20
	valueCost  = 16
)

// ErrUnsupported marks YAML that Salt may read and this package does not.
var ErrUnsupported = errors.New("not supported")

// Load reads one document into nil, bool, int64, uint64, float64, string,
// []byte, []any and payload.Map values. An integer beyond 64 bits becomes its
// decimal text, as it does on Salt's wire. An alias shares its anchor's storage,
// so copy a value before changing it.
func Load(data []byte) (any, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var doc, second yaml.Node
	if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
		return nil, nil //nolint:nilnil // An empty document is null.
	} else if err != nil {
		return nil, explain(err, data)
	}
	if err := decoder.Decode(&second); err == nil {
		return nil, errorAt(&second, "a second document starts here, and only one is allowed")
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	l := loader{anchors: map[*yaml.Node]built{}}
	b, err := l.build(doc.Content[0], 0)
	return b.value, err
}

// explain adds to a syntax error the first slip that an editor hides, or that comes with pasted text.
func explain(err error, data []byte) error {
	for i, line := range bytes.Split(data, []byte("\n")) {
		switch text := bytes.TrimLeft(line, " "); {
		case bytes.HasPrefix(text, []byte("\t")):
			return fmt.Errorf("%w (line %d is indented with a tab)", err, i+1)
		case bytes.Contains(text, []byte("\u00a0")):
			return fmt.Errorf("%w (line %d has a no-break space)", err, i+1)
		case bytes.HasPrefix(line, []byte("```")):
			return fmt.Errorf("%w (line %d is a Markdown fence)", err, i+1)
		}
	}
	return err
}

func errorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("yaml: line %d: %w", n.Line, fmt.Errorf(format, args...))
}

// built is a value with the size and height that it has once aliases are written out.
type built struct {
	value        any
	size, height int
	keyTexts     []string // of a map: each key as it was written
}

func (b *built) add(child built) {
	b.size += child.size
	b.height = max(b.height, child.height+1)
}

type loader struct {
	anchors map[*yaml.Node]built
	aliased int
}

func (l *loader) build(n *yaml.Node, depth int) (b built, err error) {
	if depth > maxDepth {
		return b, errorAt(n, "values nest deeper than %d", maxDepth)
	}
	switch n.Kind {
	case yaml.AliasNode:
		return l.alias(n, depth)
	case yaml.MappingNode:
		b, err = l.mapping(n, depth)
	case yaml.SequenceNode:
		b, err = l.sequence(n, depth)
	default:
		if b.value, err = scalar(n); err != nil {
			err = errorAt(n, "%w", err)
		}
	}
	b.size += valueCost + len(n.Value)
	if n.Anchor != "" {
		l.anchors[n] = b
	}
	return b, err
}

func (l *loader) alias(n *yaml.Node, depth int) (built, error) {
	b, done := l.anchors[n.Alias]
	l.aliased += b.size
	switch {
	case !done:
		return b, errorAt(n, "alias *%s is inside its own anchor", n.Value)
	case depth+b.height > maxDepth:
		return b, errorAt(n, "values nest deeper than %d", maxDepth)
	case l.aliased > maxAliased:
		return b, errorAt(n, "aliases stand for more than %d MiB", maxAliased>>20)
	}
	return b, nil
}

func (l *loader) sequence(n *yaml.Node, depth int) (b built, err error) {
	if n.Tag != "!!seq" {
		return b, errorAt(n, "tag %s on a list: %w", n.Tag, ErrUnsupported)
	}
	items := make([]any, len(n.Content))
	for i, child := range n.Content {
		item, err := l.build(child, depth+1)
		if err != nil {
			return b, err
		}
		items[i] = item.value
		b.add(item)
	}
	b.value = items
	return b, nil
}

// entry is a pair of a map that is being built.
type entry struct {
	payload.Pair
	text string
	at   *yaml.Node
}

func (l *loader) mapping(n *yaml.Node, depth int) (b built, err error) {
	if n.Tag != "!!map" {
		return b, errorAt(n, "tag %s on a map: %w", n.Tag, ErrUnsupported)
	}
	var own, merged []entry
	for i := 0; i < len(n.Content); i += 2 {
		keyNode := n.Content[i]
		isMerge := isPlain(keyNode) && keyNode.Value == "<<"
		key := built{value: keyNode.Value}
		if !isMerge && (!isPlain(keyNode) || keyNode.Value != "=") {
			if key, err = l.build(keyNode, depth+1); err != nil {
				return b, err
			}
		}
		value, err := l.build(n.Content[i+1], depth+1)
		if err != nil {
			return b, err
		}
		b.add(key)
		b.add(value)
		if !isMerge {
			own = append(own, entry{payload.Pair{Key: key.value, Value: value.value}, resolveAlias(keyNode).Value, keyNode})
			continue
		}
		more, err := l.merged(n.Content[i+1], value)
		if err != nil {
			return b, err
		}
		merged = append(merged, more...)
	}
	b.value, b.keyTexts, err = joinEntries(merged, own)
	return b, err
}

func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// merged returns the pairs that the value of a "<<" key brings in. Of a list of
// maps, the last comes first.
func (l *loader) merged(n *yaml.Node, value built) ([]entry, error) {
	sources := []built{value}
	if items, ok := value.value.([]any); ok {
		sources = nil
		for i, item := range slices.Backward(items) {
			source, ok := l.anchors[resolveAlias(resolveAlias(n).Content[i])]
			if !ok {
				source.value = item
			}
			sources = append(sources, source)
		}
	}
	var entries []entry
	for _, source := range sources {
		m, ok := source.value.(payload.Map)
		if !ok {
			return nil, errorAt(n, "<< needs a map or a list of maps")
		}
		for i, pair := range m {
			text := fmt.Sprint(pair.Key)
			if source.keyTexts != nil {
				text = source.keyTexts[i]
			}
			entries = append(entries, entry{pair, text, n})
		}
	}
	return entries, nil
}

// joinEntries lets a map's own keys override merged ones, which Salt compares
// as they were written. Any other repeated key is an error.
func joinEntries(merged, own []entry) (payload.Map, []string, error) {
	if len(merged) > 0 {
		written := make(map[string]bool, len(own))
		for _, e := range own {
			written[e.text] = true
		}
		own = append(slices.DeleteFunc(merged, func(e entry) bool { return written[e.text] }), own...)
	}
	// Even an empty map has storage, by which its aliases can be recognised.
	m := make(payload.Map, len(own), max(len(own), 1))
	texts := make([]string, len(own))
	seen := make(map[any]bool, len(own))
	for i, e := range own {
		id, ok := KeyID(e.Key)
		if !ok {
			return nil, nil, errorAt(e.at, "a key cannot be a list or a map")
		}
		if seen[id] {
			return nil, nil, errorAt(e.at, "key %q is given twice", e.text)
		}
		seen[id], m[i], texts[i] = true, e.Pair, e.text
	}
	return m, texts, nil
}

// KeyID returns a comparable value that is equal for keys that Python takes for
// the same, such as 1, 1.0 and true. It reports false for what cannot be a key.
func KeyID(key any) (any, bool) {
	type bytesKey string
	switch k := key.(type) {
	case bool:
		if k {
			return int64(1), true
		}
		return int64(0), true
	case float64:
		if k > -1<<63 && k < 1<<63 && k == float64(int64(k)) {
			return int64(k), true
		}
		return k, true
	case []byte:
		return bytesKey(k), true
	case nil, string, int64, uint64:
		return key, true
	}
	return nil, false
}
