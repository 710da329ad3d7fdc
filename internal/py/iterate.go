package py

import (
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"
)

// Next returns one item after another, and then false.
type Next func() (Value, bool)

// Iterator is a generator or the like: it makes its items when they are asked for, and only once.
type Iterator struct{ Next Next }

// TypeName implements Object.
func (*Iterator) TypeName() string { return "generator" }

// Generate returns an iterator that calls start when its first item is asked for. Once it has ended, it stays so.
func Generate(start func() Next) *Iterator {
	var next Next
	running, done := false, false
	return &Iterator{func() (v Value, ok bool) {
		if done {
			return nil, false
		} else if running {
			panic(Decline("a generator that reads from itself"))
		}
		if running = true; next == nil {
			next = start()
		}
		v, ok = next()
		running, done = false, !ok
		return v, ok
	}}
}

// Range is Python's range.
type Range struct{ Start, Stop, Step int }

// TypeName implements Object.
func (Range) TypeName() string { return "range" }

// Len implements Sized.
func (r Range) Len() int {
	span, step := int64(r.Stop)-int64(r.Start), int64(r.Step)
	if step < 0 {
		span, step = -span, -step
	}
	return int(min(max(0, (span+step-1)/step), 1<<30))
}

// Repr implements Printable.
func (r Range) Repr() string {
	if r.Step == 1 {
		return fmt.Sprintf("range(%d, %d)", r.Start, r.Stop)
	}
	return fmt.Sprintf("range(%d, %d, %d)", r.Start, r.Stop, r.Step)
}

// View is what a dict's methods keys, values and items return. Of names that method.
type View struct {
	Dict *Dict
	Of   string
}

// TypeName implements Object.
func (v *View) TypeName() string { return "dict_" + v.Of }

// Len implements Sized.
func (v *View) Len() int { return v.Dict.Len() }

func (v *View) iter() Next {
	d, at, size, changes := v.Dict, 0, v.Dict.Len(), v.Dict.changes
	return func() (Value, bool) {
		switch {
		case d == nil:
			return nil, false
		case d.changes != changes && (d.Len() == size || d.Ordered):
			panic(Decline("changing a dict's keys within a loop over it"))
		case d.changes != changes:
			panic(Raise("RuntimeError", "dictionary changed size during iteration"))
		}
		for at < len(d.entries) && d.entries[at].hash == 0 {
			at++
		}
		if at == len(d.entries) {
			d = nil
			return nil, false
		}
		e := &d.entries[at]
		switch at++; v.Of {
		case "keys":
			return e.key, true
		case "values":
			return e.value, true
		}
		return NewTuple(e.key, e.value), true
	}
}

// Set is Python's set. Its order differs from one process to the next, so all that shows it is declined.
type Set struct{ Members Dict }

// NewSet returns the set of what v yields.
func NewSet(v Value) *Set {
	if s, ok := v.(*Set); ok {
		return s
	}
	s := new(Set)
	for item := range Each(v) {
		s.Members.Set(item, nil)
	}
	return s
}

// TypeName implements Object.
func (*Set) TypeName() string { return "set" }

// Len implements Sized.
func (s *Set) Len() int { return s.Members.Len() }

// Over returns the items of a slice in turn.
func Over(items []Value) Next { return overLive(&items) }

func overLive(items *[]Value) Next {
	at := 0
	return func() (Value, bool) {
		if items == nil || at >= len(*items) {
			items = nil
			return nil, false
		}
		at++
		return (*items)[at-1], true
	}
}

func overText(s string) Next {
	return func() (Value, bool) {
		_, width := utf8.DecodeRuneInString(s)
		letter := s[:width]
		s = s[width:]
		return letter, width > 0
	}
}

// TryIter is Python's iter. It returns nil for what cannot be iterated over.
func TryIter(v Value) Next {
	switch v := v.(type) {
	case *List:
		return overLive(&v.Items)
	case *Tuple:
		return overLive(&v.Items)
	case *Dict:
		return (&View{v, "keys"}).iter()
	case *View:
		return v.iter()
	case string:
		return overText(v)
	case Markup:
		return overText(string(v))
	case *Iterator:
		return v.Next
	case Range:
		at, n := -1, v.Len()
		return func() (Value, bool) { at++; return int64(v.Start + at*v.Step), at < n }
	case *Undefined:
		v.use()
		return Over(nil)
	case *Set:
		if v.Len() > 1 {
			return func() (Value, bool) { panic(Decline("the order of a set, which Python leaves to chance,")) }
		}
		return TryIter(&v.Members)
	case Bytes:
		panic(Decline("a loop over bytes"))
	}
	Known(v)
	return nil
}

// Iter is Python's iter.
func Iter(v Value) Next {
	next := TryIter(v)
	if next == nil {
		panic(unfit(v, "'%s' object is not iterable"))
	}
	return next
}

// Each yields what a loop over v does.
func Each(v Value) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for next := Iter(v); ; {
			if item, ok := next(); !ok || !yield(item) {
				return
			}
		}
	}
}

// Collect is Python's list. The caller owns the result.
func Collect(v Value) (items []Value) {
	if items, ok := AsItems(v); ok {
		return slices.Clone(items)
	}
	for item := range Each(v) {
		items = append(items, item)
		CheckItems(len(items))
	}
	return items
}

// Unpack returns the n items of v, as an assignment to n names takes them.
func Unpack(v Value, n int) []Value {
	items, ok := AsItems(v)
	if !ok {
		for item := range Each(v) {
			if items = append(items, item); len(items) > n {
				break
			}
		}
	}
	if len(items) > n {
		panic(Raise(ValueError, "too many values to unpack (expected %d)", n))
	} else if len(items) < n {
		panic(Raise(ValueError, "not enough values to unpack (expected %d, got %d)", n, len(items)))
	}
	return items
}

// TryLen is Python's len. It reports false for what has no length.
func TryLen(v Value) (int, bool) {
	if s, ok := AsText(v); ok {
		return utf8.RuneCountInString(s), true
	} else if items, ok := AsItems(v); ok {
		return len(items), true
	}
	switch v := v.(type) {
	case Bytes:
		return len(v), true
	case Sized:
		return v.Len(), true
	}
	Known(v)
	return 0, false
}

// Len is Python's len.
func Len(v Value) int {
	n, ok := TryLen(v)
	if !ok {
		panic(unfit(v, "object of type '%s' has no len()"))
	}
	return n
}

// Reversed is Python's reversed. It returns nil for what has no such order.
func Reversed(v Value) *Iterator {
	switch v := v.(type) {
	case *List:
		at := len(v.Items)
		return &Iterator{func() (Value, bool) {
			if at--; at < 0 || at >= len(v.Items) {
				at = 0
				return nil, false
			}
			return v.Items[at], true
		}}
	case *Dict:
		return Reversed(&View{v, "keys"})
	case *View:
		before := v.Dict.Copy()
		next := Reversed(&List{Items: Collect(v)}).Next
		return &Iterator{func() (Value, bool) {
			if !slices.Equal(before.entries, v.Dict.entries) {
				panic(Decline("changing a dict within a loop over it in reverse"))
			}
			return next()
		}}
	case Markup:
		items := Collect(v)
		for i, item := range items {
			items[i] = Markup(Str(item))
		}
		return Reversed(&List{Items: items})
	case string, Bytes, *Tuple, Range, *Undefined:
		return Reversed(&List{Items: Collect(v)})
	}
	Known(v)
	return nil
}
