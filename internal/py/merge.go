package py

import "slices"

// DeepCopy is Python's copy.deepcopy: what is shared within v is shared within the copy.
func DeepCopy[T Value](v T) T {
	copied, _ := SizedCopy(v)
	return copied
}

// SizedCopy is DeepCopy that also returns about how many bytes it has taken.
func SizedCopy[T Value](v T) (T, int) {
	c := copier{copies: map[Value]Value{}}
	copied, _ := c.copy(v).(T)
	return copied, 32 * c.visits
}

type copier struct {
	Walk
	copies map[Value]Value
}

func (c *copier) copy(v Value) Value {
	switch v.(type) {
	case *Dict, *List, *Tuple:
	case Opaque:
		return v
	case Object:
		panic(Decline("copying a %s", TypeName(v)))
	default:
		return v
	}
	if known, ok := c.copies[v]; ok {
		return known
	}
	switch v := v.(type) {
	case *Dict:
		d := v.Copy()
		c.copies[v] = d
		c.Enter(d.Len())
		for i := range d.entries {
			d.entries[i].value = c.copy(d.entries[i].value)
		}
		c.Leave()
		return d
	case *List:
		l := &List{Items: slices.Clone(v.Items)}
		c.copies[v] = l
		c.copyItems(l.Items)
		return l
	case *Tuple:
		t := &Tuple{slices.Clone(v.Items), v.Fields}
		if c.copyItems(t.Items); slices.Equal(t.Items, v.Items) {
			t = v
		}
		c.copies[v] = t
		return t
	}
	return v
}

func (c *copier) copyItems(items []Value) {
	c.Enter(len(items))
	for i, item := range items {
		items[i] = c.copy(item)
	}
	c.Leave()
}

// Watch has a flag set by any later change to a list or dict within v, which must be a tree. It returns v.
func Watch[T Value](v T, changed *bool) T {
	switch v := Value(v).(type) {
	case *List:
		v.changed = changed
		for _, item := range v.Items {
			Watch(item, changed)
		}
	case *Dict:
		v.changed = changed
		for _, value := range v.All() {
			Watch(value, changed)
		}
	}
	return v
}

func note(changed *bool) {
	if changed != nil {
		*changed = true
	}
}

// Merge is Salt's dictupdate.update: it merges from into d, deeply, and d then shares parts of
// from. Lists are replaced, or with joinLists get the items that they lack.
func (d *Dict) Merge(from *Dict, joinLists bool) { new(Walk).merge(d, from, joinLists) }

func (w *Walk) merge(into, from *Dict, joinLists bool) {
	w.Enter(from.Len())
	for _, key := range from.Keys() {
		value := from.Get(key)
		old := into.Get(key)
		switch v := value.(type) {
		case *Dict:
			if d, ok := old.(*Dict); ok {
				w.merge(d, v, joinLists)
				value = d
			}
		case *List:
			if l, ok := old.(*List); ok && joinLists {
				value = Join(DeepCopy(l), v)
			}
		}
		for _, side := range [...]Value{old, value} {
			if _, isOpaque := side.(Opaque); old != nil && !isOpaque {
				Known(side) // it may be a dict to Python
			}
		}
		into.Set(key, value)
	}
	w.Leave()
}

// Join adds to l the items of more that it lacks at the start, and returns l.
func Join(l, more *List) *List {
	present := NewBag(l.Items)
	for _, item := range more.Items {
		if !present.Has(item) {
			l.Items = append(l.Items, item)
		}
	}
	return l
}

// Bag answers what Python's "in" does for a list, without a scan. Its items must not change.
type Bag map[uint64][]Value

// NewBag returns a bag of items.
func NewBag(items []Value) Bag {
	b := make(Bag, len(items))
	for _, item := range items {
		b.Add(item)
	}
	return b
}

func bagHash(v Value) uint64 {
	var sum uint64
	if Catch(func() { sum = new(Walk).hash(v, true) }, UndefinedError) {
		panic(Decline("an undefined value in a list of distinct items"))
	}
	return sum
}

// Has reports whether the bag has an item that is the same.
func (b Bag) Has(v Value) bool { return b.has(v, bagHash(v)) }

func (b Bag) has(v Value, sum uint64) bool {
	return slices.ContainsFunc(b[sum], func(item Value) bool { return Same(item, v) })
}

// Add adds an item unless the bag has it, and reports whether it did.
func (b Bag) Add(v Value) bool {
	sum := bagHash(v)
	if b.has(v, sum) {
		return false
	}
	b[sum] = append(b[sum], v)
	return true
}
