package py

import (
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

// Subscripted is an Object that has items.
type Subscripted interface {
	Item(key Value) (Value, bool)
}

// Container is an Object that "in" can ask.
type Container interface{ Contains(Value) bool }

// Item is Python's v[key]. It reports false where that raises a TypeError or a LookupError.
func Item(v, key Value) (item Value, ok bool) {
	switch v := v.(type) {
	case *Dict:
		if _, isText := key.(string); isText {
			return v.Lookup(key)
		}
		Catch(func() { item, ok = v.Lookup(key) }, TypeError)
		return item, ok
	case *Undefined:
		panic(v.Fault())
	case Subscripted:
		return v.Item(key)
	case *List, *Tuple, string, Markup, Bytes, Range:
		i, isInt := AsInt(key)
		if !isInt {
			return nil, false
		}
		n := int64(Len(v))
		if i < 0 {
			i += n
		}
		if i < 0 || i >= n {
			return nil, false
		}
		return itemAt(v, int(i)), true
	}
	Known(v)
	return nil, false
}

func itemAt(v Value, i int) Value {
	switch v := v.(type) {
	case Range:
		return int64(v.Start + i*v.Step)
	case Bytes:
		return int64(v[i])
	case string, Markup:
		return Slice(v, int64(i), int64(i+1), nil)
	}
	items, _ := AsItems(v)
	return items[i]
}

// bound returns a limit of a slice within low and high, for a length of n.
func bound(v Value, absent, n, low, high int) int {
	i, ok := AsInt(v)
	if huge, isBig := v.(*big.Int); isBig {
		i, ok = int64(huge.Sign())<<40, true
	}
	switch {
	case v == nil:
		return absent
	case !ok:
		panic(Raise(TypeError, "slice indices must be integers or None"))
	case i < 0:
		i += int64(n)
	}
	return int(min(max(i, int64(low)), int64(high)))
}

func sliceRange(n int, start, stop, step Value) Range {
	r := Range{Step: bound(step, 1, 0, -1<<30, 1<<30)}
	switch {
	case r.Step == 0:
		panic(Raise(ValueError, "slice step cannot be zero"))
	case r.Step > 0:
		r.Start, r.Stop = bound(start, 0, n, 0, n), bound(stop, n, n, 0, n)
	default:
		r.Start, r.Stop = bound(start, n-1, n, -1, n-1), bound(stop, -1, n, -1, n-1)
	}
	return r
}

func pick[T any](items []T, start, stop, step Value) []T {
	r := sliceRange(len(items), start, stop, step)
	picked := make([]T, r.Len())
	for i := range picked {
		picked[i] = items[r.Start+i*r.Step]
	}
	return picked
}

// Slice is Python's v[start:stop:step].
func Slice(v, start, stop, step Value) Value {
	switch v := v.(type) {
	case string:
		if step == nil && utf8.RuneCountInString(v) == len(v) {
			r := sliceRange(len(v), start, stop, nil)
			return v[r.Start:max(r.Start, r.Stop)]
		}
		return string(pick([]rune(v), start, stop, step))
	case Markup:
		return Markup(Str(Slice(string(v), start, stop, step)))
	case Bytes:
		return Bytes(pick([]byte(v), start, stop, step))
	case *List:
		return &List{Items: pick(v.Items, start, stop, step)}
	case *Tuple:
		return &Tuple{Items: pick(v.Items, start, stop, step)}
	case Range:
		r := sliceRange(v.Len(), start, stop, step)
		scale := func(base, n int) int { return NeedInt(int64(base) + int64(n)*int64(v.Step)) }
		if step != nil {
			NeedInt(step)
		}
		return Range{scale(v.Start, r.Start), scale(v.Start, r.Stop), scale(0, r.Step)}
	}
	panic(unfit(v, "'%s' object cannot be sliced"))
}

// Contains is Python's "item in v".
func Contains(v, item Value) bool {
	switch v := v.(type) {
	case *Dict:
		return v.Has(item)
	case *Set:
		return v.Members.Has(item)
	case string, Markup:
		if _, isBytes := item.(Bytes); isBytes {
			panic(Raise(TypeError, "'in <string>' requires string as left operand"))
		}
		return strings.Contains(Str(v), NeedText(item))
	case *View:
		switch pair, isTuple := item.(*Tuple); {
		case v.Of == "keys":
			return v.Dict.Has(item)
		case v.Of == "items" && isTuple && len(pair.Items) == 2:
			value, ok := v.Dict.Lookup(pair.Items[0])
			return ok && Same(value, pair.Items[1])
		case v.Of == "items":
			return false
		}
	case Container:
		return v.Contains(item)
	}
	for member := range Each(v) {
		if Same(member, item) {
			return true
		}
	}
	return false
}

// Compare applies one of Python's <, <=, > and >=.
func Compare(op string, a, b Value) bool {
	switch order := new(Walk).order(op, a, b); op {
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	default:
		return order >= 0
	}
}

func (w *Walk) order(op string, a, b Value) int {
	if IsNumber(a) && IsNumber(b) {
		checkNumber(a)
		checkNumber(b)
		return compareNumbers(a, b)
	}
	s, aIsText := AsText(a)
	if t, bIsText := AsText(b); aIsText && bIsText {
		return strings.Compare(s, t)
	}
	x, aHasItems := AsItems(a)
	if y, _ := AsItems(b); aHasItems && TypeName(a) == TypeName(b) {
		i := w.firstDifference(x, y)
		if i == len(x) || i == len(y) {
			return len(x) - len(y)
		}
		w.Enter(0)
		defer w.Leave()
		return w.order(op, x[i], y[i])
	}
	panic(unfitPair(op, a, b))
}

// Sort is Python's sorted, in place. A nil key compares the items themselves.
func Sort(items []Value, key func(Value) Value, reverse bool) {
	type keyed struct {
		key, item Value
		place     int
	}
	pairs := make([]keyed, len(items))
	for i, item := range items {
		if pairs[i] = (keyed{item, item, i}); key != nil {
			pairs[i].key = key(item)
		}
	}
	slices.SortFunc(pairs, func(a, b keyed) int {
		switch order := new(Walk).order("<", a.key, b.key); {
		case order == 0:
			return a.place - b.place
		case reverse:
			return -order
		default:
			return order
		}
	})
	for i, pair := range pairs {
		items[i] = pair.item
	}
}
