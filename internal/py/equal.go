package py

import (
	"cmp"
	"hash/maphash"
	"math"
	"math/big"
)

var seed = maphash.MakeSeed()

// hashKey is never 0.
func hashKey(key Value) uint64 {
	if s, ok := key.(string); ok {
		return maphash.String(seed, s) | 1
	}
	return new(Walk).hash(key, false) | 1
}

// hash gives equal values equal sums. With all it also takes lists and dicts.
func (w *Walk) hash(v Value, all bool) (sum uint64) {
	switch v := v.(type) {
	case nil:
		return 0
	case string:
		return maphash.String(seed, v)
	case Markup:
		return maphash.String(seed, string(v))
	case Bytes:
		return maphash.String(seed, string(v))
	case bool, int64:
		n, _ := AsInt(v)
		return maphash.Comparable(seed, n)
	case *big.Int:
		return maphash.Bytes(seed, v.Bytes())
	case float64:
		if v != math.Trunc(v) || math.IsInf(v, 0) {
			return maphash.String(seed, FloatText(v))
		}
		n, _ := big.NewFloat(v).Int(nil)
		return w.hash(FromBig(n), all)
	case *Undefined:
		v.use()
		return 0
	case Opaque:
		return maphash.String(seed, string(v))
	case *Dict:
		if all {
			w.Enter(v.Len())
			for key, value := range v.All() {
				sum += maphash.Comparable(seed, [2]uint64{hashKey(key), w.hash(value, all)})
			}
			w.Leave()
			return sum
		}
	case *List, *Tuple:
		if _, isTuple := v.(*Tuple); all || isTuple {
			items, _ := AsItems(v)
			w.Enter(len(items))
			for _, item := range items {
				sum = maphash.Comparable(seed, [2]uint64{sum, w.hash(item, all)})
			}
			w.Leave()
			return sum
		}
	default:
		panic(Decline("%s as a key", TypeName(v)))
	}
	panic(Raise(TypeError, "unhashable type: '%s'", TypeName(v)))
}

// Equal is Python's ==.
func Equal(a, b Value) bool {
	x, _ := a.(float64)
	return new(Walk).equal(a, b) && !math.IsNaN(x)
}

// Same is Equal as a container applies it to its items: an object is always the same as itself.
// So is NaN, of which YAML and JSON make only one.
func Same(a, b Value) bool {
	if x, ok := a.(string); ok {
		if y, ok := b.(string); ok {
			return x == y
		}
	}
	return new(Walk).same(a, b)
}

func (w *Walk) same(a, b Value) bool { return a == b || w.equal(a, b) }

func (w *Walk) equal(a, b Value) bool {
	_, aIsObject := a.(Object)
	if _, bIsObject := b.(Object); aIsObject || bIsObject {
		return equalObjects(a, b)
	}
	switch x := a.(type) {
	case string, Markup:
		s, _ := AsText(x)
		t, ok := AsText(b)
		return ok && s == t
	case *List:
		y, ok := b.(*List)
		return ok && w.equalItems(x.Items, y.Items)
	case *Tuple:
		y, ok := b.(*Tuple)
		return ok && w.equalItems(x.Items, y.Items)
	case *Dict:
		y, ok := b.(*Dict)
		return ok && w.equalDicts(x, y)
	}
	if IsNumber(a) && IsNumber(b) {
		return compareNumbers(a, b) == 0
	}
	return a == b
}

func equalObjects(a, b Value) bool {
	for _, v := range [...]Value{a, b} {
		if u, ok := v.(*Undefined); ok {
			u.use()
		}
	}
	x, aIsOpaque := a.(Opaque)
	if y, bIsOpaque := b.(Opaque); aIsOpaque || bIsOpaque {
		return x == y
	}
	Known(a)
	Known(b)
	_, aIsUndefined := a.(*Undefined)
	if _, bIsUndefined := b.(*Undefined); aIsUndefined || bIsUndefined {
		return aIsUndefined && bIsUndefined
	}
	_, aIsObject := a.(Object)
	if _, bIsObject := b.(Object); aIsObject && bIsObject {
		panic(Decline("comparing %s with %s", TypeName(a), TypeName(b)))
	}
	return false
}

func (w *Walk) equalItems(a, b []Value) bool {
	if len(a) != len(b) {
		return false
	}
	return w.firstDifference(a, b) == len(a)
}

func (w *Walk) firstDifference(a, b []Value) int {
	n, i := min(len(a), len(b)), 0
	w.Enter(n)
	for i < n && w.same(a[i], b[i]) {
		i++
	}
	w.Leave()
	return i
}

func (w *Walk) equalDicts(a, b *Dict) bool {
	if a.Len() != b.Len() {
		return false
	}
	w.Enter(a.Len())
	defer w.Leave()
	for key, value := range a.All() {
		if other, ok := b.Lookup(key); !ok || !w.same(value, other) {
			return false
		}
	}
	return !a.Ordered || !b.Ordered || w.equalItems(a.Keys(), b.Keys())
}

// compareNumbers is exact. NaN is equal to itself, and less than all else.
func compareNumbers(a, b Value) int {
	x, xIsInt := AsInt(a)
	if y, yIsInt := AsInt(b); xIsInt && yIsInt {
		return cmp.Compare(x, y)
	}
	f, aIsFloat := a.(float64)
	g, bIsFloat := b.(float64)
	if aIsFloat && bIsFloat || math.IsNaN(f) || math.IsNaN(g) {
		return cmp.Compare(f, g)
	}
	exact := func(v Value) *big.Float {
		if f, ok := v.(float64); ok {
			return big.NewFloat(f)
		}
		return new(big.Float).SetInt(toBig(v))
	}
	return exact(a).Cmp(exact(b))
}

// toBig takes a bool or an integer.
func toBig(v Value) *big.Int {
	if n, ok := AsInt(v); ok {
		return big.NewInt(n)
	}
	return v.(*big.Int)
}
