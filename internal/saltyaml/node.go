package saltyaml

import (
	"iter"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// Node is plain data, from a file or the wire, that merges as it does in Salt. In
// particular a map and its aliases are one object, so what is merged into one shows in all.
type Node struct{ value py.Value }

// LoadNode is Load for a document that is to be merged. A false or empty document is an empty map.
func LoadNode(data []byte) (*Node, error) {
	value, err := parseFile(data, true)
	if err != nil {
		return nil, err
	}
	if !py.Truthy(value) {
		return NewMap(), nil
	}
	if err := py.Try(func() { py.ToRaw(value) }); err != nil {
		return nil, err
	}
	return &Node{value}, nil
}

// NewMap returns an empty map.
func NewMap() *Node { return &Node{new(py.Dict)} }

// FromRaw converts an encoded value.
func FromRaw(raw payload.Raw) *Node { return &Node{py.FromRaw(raw)} }

// Raw encodes the value. It is absent if the value has grown too large for that.
func (n *Node) Raw() (raw payload.Raw) {
	_ = py.Try(func() { raw = py.ToRaw(n.value) })
	return raw
}

// Kind returns the type of the value.
func (n *Node) Kind() payload.Kind { return n.Raw().Kind() }

// Truthy applies Python's truth test. A nil Node is false.
func (n *Node) Truthy() bool { return n != nil && n.Raw().Truthy() }

func (n *Node) dict() *py.Dict {
	if d, ok := n.value.(*py.Dict); ok {
		return d
	}
	return new(py.Dict)
}

// Fields yields the keys and values of a map.
func (n *Node) Fields() iter.Seq2[*Node, *Node] {
	return func(yield func(key, value *Node) bool) {
		for key, value := range n.dict().All() {
			if !yield(&Node{key}, &Node{value}) {
				return
			}
		}
	}
}

// Get returns the value under a text key of a map, or nil.
func (n *Node) Get(key string) *Node {
	if value, ok := n.dict().Lookup(key); ok {
		return &Node{value}
	}
	return nil
}

// Set replaces the value under key in its place, or adds it at the end.
func (n *Node) Set(key, value *Node) { n.dict().Set(key.value, value.value) }

// Merge merges a copy of the map from into n, deeply. Lists are replaced, or
// with joinLists get the items that they lack.
func (n *Node) Merge(from *Node, joinLists bool) {
	if py.Try(func() { n.dict().Merge(py.DeepCopy(from.dict()), joinLists) }) != nil {
		n.value = &py.Undefined{} // which has no encoding
	}
}
