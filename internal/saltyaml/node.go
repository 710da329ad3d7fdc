package saltyaml

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/saltwire/saltwire/payload"
)

// indexFrom is the size at which a map gets an index of its keys.
const indexFrom = 16

// Node is a value that merges as Python's does in Salt. In particular a map and
// its aliases are one object, so what is merged into one shows in all.
type Node struct {
	kind    payload.Kind
	raw     payload.Raw // of a scalar
	id      any         // of a scalar: see KeyID
	keys    []*Node
	values  []*Node // of a list or a map
	index   map[any]int
	aliased bool
	// ordered says that the order of keys counts when maps are compared, as for those read from YAML.
	ordered bool
}

// LoadNode is Load for a document that is to be merged. A false or empty document is an empty map.
func LoadNode(data []byte) (*Node, error) {
	value, err := Load(data)
	if err != nil {
		return nil, err
	}
	n := nodeOf(value, map[*payload.Pair]*Node{})
	if !n.Truthy() {
		return NewMap(), nil
	}
	return n, nil
}

// NewMap returns an empty map.
func NewMap() *Node { return &Node{kind: payload.KindMap} }

func nodeOf(value any, seen map[*payload.Pair]*Node) *Node {
	switch v := value.(type) {
	case payload.Map:
		storage := &v[:1][0]
		if n, ok := seen[storage]; ok {
			n.aliased = true
			return n
		}
		n := &Node{kind: payload.KindMap, ordered: true}
		for _, pair := range v {
			n.keys, n.values = append(n.keys, nodeOf(pair.Key, seen)), append(n.values, nodeOf(pair.Value, seen))
		}
		seen[storage] = n
		return n
	case []any:
		n := &Node{kind: payload.KindList, values: make([]*Node, len(v))}
		for i, item := range v {
			n.values[i] = nodeOf(item, seen)
		}
		return n
	}
	raw, _ := payload.Marshal(value) // every scalar of Load has an encoding
	id, _ := KeyID(value)
	return &Node{kind: raw.Kind(), raw: raw, id: id}
}

// FromRaw converts an encoded value, which must be present.
func FromRaw(raw payload.Raw) *Node {
	n := &Node{kind: raw.Kind()}
	switch n.kind {
	case payload.KindMap:
		for key, value := range raw.Fields() {
			n.Set(FromRaw(key), FromRaw(value))
		}
	case payload.KindList:
		for item := range raw.Items() {
			n.values = append(n.values, FromRaw(item))
		}
	default:
		var value any
		err := raw.Decode(&value)
		id, ok := KeyID(value)
		if err != nil || !ok {
			id = [1]string{string(raw)}
		}
		n.raw, n.id = raw, id
		return n
	}
	n.id = n // a list or map that is used as a key equals no other
	return n
}

// Text returns a string as a node.
func Text(s string) *Node { return &Node{kind: payload.KindText, raw: payload.Text(s), id: s} }

// Kind returns the type of the value.
func (n *Node) Kind() payload.Kind { return n.kind }

// Truthy applies Python's truth test. A nil Node is false.
func (n *Node) Truthy() bool { return n != nil && (len(n.values) > 0 || n.raw.Truthy()) }

// Raw encodes the value.
func (n *Node) Raw() payload.Raw { return n.appendTo(nil) }

func (n *Node) appendTo(dst []byte) []byte {
	switch n.kind {
	case payload.KindMap:
		dst = payload.AppendMapHeader(dst, len(n.values))
	case payload.KindList:
		dst = payload.AppendArrayHeader(dst, len(n.values))
	default:
		return append(dst, n.raw...)
	}
	for i, value := range n.values {
		if n.keys != nil {
			dst = append(dst, n.keys[i].encodedKey()...)
		}
		dst = value.appendTo(dst)
	}
	return dst
}

func (n *Node) encodedKey() payload.Raw {
	if n.raw == nil {
		return n.Raw()
	}
	return n.raw
}

// Fields yields the keys and values of a map.
func (n *Node) Fields() iter.Seq2[*Node, *Node] {
	return func(yield func(key, value *Node) bool) {
		for i, key := range n.keys {
			if !yield(key, n.values[i]) {
				return
			}
		}
	}
}

func (n *Node) find(id any) int {
	if n.index == nil {
		return slices.IndexFunc(n.keys, func(key *Node) bool { return key.id == id })
	}
	if i, ok := n.index[id]; ok {
		return i
	}
	return -1
}

// place is find for a map that the caller may change.
func (n *Node) place(id any) int {
	if n.index == nil && len(n.keys) >= indexFrom {
		n.index = make(map[any]int, len(n.keys))
		for i, key := range n.keys {
			n.index[key.id] = i
		}
	}
	return n.find(id)
}

// Get returns the value under a text key of a map, or nil.
func (n *Node) Get(key string) *Node {
	if i := n.find(key); i >= 0 {
		return n.values[i]
	}
	return nil
}

// Set replaces the value under key in its place, or adds it at the end.
func (n *Node) Set(key, value *Node) {
	if i := n.place(key.id); i >= 0 {
		n.values[i] = value
		return
	}
	if n.index != nil {
		n.index[key.id] = len(n.keys)
	}
	n.keys, n.values = append(n.keys, key), append(n.values, value)
}

// Without returns a map that shares all values but the one under key.
func (n *Node) Without(key string) *Node {
	c := &Node{kind: n.kind, ordered: n.ordered, keys: slices.Clone(n.keys), values: slices.Clone(n.values)}
	if i := n.find(key); i >= 0 {
		c.keys, c.values = slices.Delete(c.keys, i, i+1), slices.Delete(c.values, i, i+1)
	}
	return c
}

// Clone returns a copy that can be changed at any depth. Aliases stay aliases within it.
func (n *Node) Clone() *Node { return n.clone(map[*Node]*Node{}) }

func (n *Node) clone(copies map[*Node]*Node) *Node {
	if n.raw != nil {
		return n
	}
	if n.aliased && copies[n] != nil {
		return copies[n]
	}
	c := &Node{kind: n.kind, keys: slices.Clip(n.keys), values: make([]*Node, len(n.values)), aliased: n.aliased, ordered: n.ordered}
	for i, value := range n.values {
		c.values[i] = value.clone(copies)
	}
	if n.aliased {
		copies[n] = c
	}
	return c
}

// Overwrite replaces the value of each key that the map from has too by a copy of that one's.
func (n *Node) Overwrite(from *Node) {
	for key, value := range from.Clone().Fields() {
		if i := n.place(key.id); i >= 0 {
			n.values[i] = value
		}
	}
}

// Merge merges a copy of the map from into n, deeply. Lists are replaced, or
// with joinLists get the items that they lack.
func (n *Node) Merge(from *Node, joinLists bool) { n.update(from.Clone(), joinLists) }

func (n *Node) update(from *Node, joinLists bool) {
	for key, value := range from.Fields() {
		i := n.place(key.id)
		switch {
		case i < 0 || n.values[i].kind != value.kind:
			n.Set(key, value)
		case value.kind == payload.KindMap:
			n.values[i].update(value, joinLists)
		case value.kind == payload.KindList && joinLists:
			n.values[i] = join(n.values[i], value)
		default:
			n.values[i] = value
		}
	}
}

func join(first, second *Node) *Node {
	joined, seed := first.Clone(), maphash.MakeSeed()
	present := make(map[uint64][]*Node, len(first.values))
	for _, item := range first.values {
		sum := item.hash(seed)
		present[sum] = append(present[sum], item)
	}
	for _, item := range second.values {
		if !slices.ContainsFunc(present[item.hash(seed)], item.equal) {
			joined.values = append(joined.values, item)
		}
	}
	return joined
}

func (n *Node) hash(seed maphash.Seed) uint64 {
	if n.raw != nil {
		return maphash.Comparable(seed, n.id)
	}
	sum := uint64(n.kind)
	for i, value := range n.values {
		place := uint64(i)
		if n.keys != nil {
			place = n.keys[i].hash(seed)
		}
		sum += maphash.Comparable(seed, [2]uint64{place, value.hash(seed)})
	}
	return sum
}

func (n *Node) equal(other *Node) bool {
	if n.raw != nil || other.raw != nil {
		return n.id == other.id && n.raw != nil && other.raw != nil
	}
	if n.kind != other.kind || len(n.values) != len(other.values) {
		return false
	}
	for i, value := range n.values {
		at := i
		if n.keys != nil && n.keys[i].id != other.keys[i].id {
			if at = other.place(n.keys[i].id); at < 0 || n.ordered && other.ordered {
				return false
			}
		}
		if !value.equal(other.values[at]) {
			return false
		}
	}
	return true
}
