package py

import (
	"iter"
	"math/bits"
	"slices"
)

// scanned is the size up to which a dict has no table.
const scanned = 8

// Dict is Python's dict: it keeps the order of insertion, and takes 1, 1.0 and
// True for one key. The zero value is empty.
type Dict struct {
	// Ordered marks an OrderedDict, as Salt's yaml renderer makes. Its order counts in comparisons and in YAML.
	Ordered bool

	entries []entry
	// table holds, by hash, 1 more than the place in entries. At most half of it is used.
	table   []int32
	removed int
	// changes counts the keys that have come and gone.
	changes int
	changed *bool
}

type entry struct {
	key, value Value
	hash       uint64 // 0 once it is removed
}

// NewDict returns a dict of alternating keys and values.
func NewDict(pairs ...Value) *Dict {
	d := new(Dict)
	d.Grow(len(pairs) / 2)
	for i := 0; i < len(pairs); i += 2 {
		d.Set(pairs[i], pairs[i+1])
	}
	return d
}

// Len returns the number of keys.
func (d *Dict) Len() int { return len(d.entries) - d.removed }

func (d *Dict) find(key Value, hash uint64) int {
	if d.table == nil {
		for i := range d.entries {
			if e := &d.entries[i]; e.hash == hash && Same(e.key, key) {
				return i
			}
		}
		return -1
	}
	mask := uint64(len(d.table) - 1)
	for at := hash >> 1 & mask; d.table[at] != 0; at = (at + 1) & mask {
		if e := &d.entries[d.table[at]-1]; e.hash == hash && Same(e.key, key) {
			return int(d.table[at] - 1)
		}
	}
	return -1
}

// Lookup returns the value under a key.
func (d *Dict) Lookup(key Value) (Value, bool) {
	if i := d.find(key, hashKey(key)); i >= 0 {
		return d.entries[i].value, true
	}
	return nil, false
}

// Get returns the value under a key, or nil.
func (d *Dict) Get(key Value) Value {
	v, _ := d.Lookup(key)
	return v
}

// Has reports whether the dict has a key.
func (d *Dict) Has(key Value) bool { return d.find(key, hashKey(key)) >= 0 }

// Set replaces the value under a key in its place, or adds it at the end. It reports whether the key is new.
func (d *Dict) Set(key, value Value) bool {
	hash := hashKey(key)
	note(d.changed)
	if i := d.find(key, hash); i >= 0 {
		d.entries[i].value = value
		return false
	}
	d.Grow(1)
	d.entries = append(d.entries, entry{key, value, hash})
	d.changes++
	d.enter(len(d.entries) - 1)
	return true
}

func (d *Dict) enter(i int) {
	if d.table == nil {
		return
	}
	mask := uint64(len(d.table) - 1)
	at := d.entries[i].hash >> 1 & mask
	for d.table[at] != 0 {
		at = (at + 1) & mask
	}
	d.table[at] = int32(i + 1)
}

// Grow makes room for n more keys.
func (d *Dict) Grow(n int) {
	d.entries = slices.Grow(d.entries, n)
	if need := len(d.entries) + n; need > scanned && need*2 > len(d.table) {
		d.rebuild(need)
	}
}

func (d *Dict) rebuild(room int) {
	d.entries, d.removed = slices.DeleteFunc(d.entries, func(e entry) bool { return e.hash == 0 }), 0
	d.table = make([]int32, 2<<bits.Len(uint(max(room, scanned))))
	for i := range d.entries {
		d.enter(i)
	}
}

// Delete removes a key, and returns its value.
func (d *Dict) Delete(key Value) (Value, bool) {
	i := d.find(key, hashKey(key))
	if i < 0 {
		return nil, false
	}
	value := d.entries[i].value
	d.entries[i] = entry{}
	note(d.changed)
	d.changes++
	if d.removed++; d.removed > scanned && d.removed > d.Len() {
		d.rebuild(d.Len())
	}
	return value, true
}

// Clear removes all keys.
func (d *Dict) Clear() {
	note(d.changed)
	*d = Dict{Ordered: d.Ordered, changes: d.changes + d.Len(), changed: d.changed}
}

// All yields the keys and values in order. Meanwhile values may be replaced, but no key may come or go.
func (d *Dict) All() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		for i := 0; i < len(d.entries); i++ { //nolint:intrange // The length is read anew.
			if e := &d.entries[i]; e.hash != 0 && !yield(e.key, e.value) {
				return
			}
		}
	}
}

// Keys returns the keys in order.
func (d *Dict) Keys() []Value {
	keys := make([]Value, 0, d.Len())
	for key := range d.All() {
		keys = append(keys, key)
	}
	return keys
}

// Copy returns a dict that shares the values.
func (d *Dict) Copy() *Dict {
	return &Dict{Ordered: d.Ordered, entries: slices.Clone(d.entries), table: slices.Clone(d.table), removed: d.removed}
}

// Update sets all keys of from.
func (d *Dict) Update(from *Dict) {
	for key, value := range from.All() {
		d.Set(key, value)
	}
}
