package py

import (
	"slices"
	"strings"
)

// Attributed is an Object that has attributes.
type Attributed interface {
	Attr(name string) (Value, bool)
}

type method func(self Value, name string, a Args) Value

// Method is a method of a built-in type, with the value that it belongs to.
type Method struct {
	Self Value
	Name string
	do   method
}

// TypeName implements Object.
func (*Method) TypeName() string { return "method" }

// Call implements Callable.
func (m *Method) Call(a Args) Value { return m.do(m.Self, m.Name, a) }

func lacking(self Value, name string, _ Args) Value {
	panic(Decline("the method %s of %s", name, TypeName(self)))
}

// Attr is Python's getattr, for a name that does not start with two underscores.
// It reports false where that raises an AttributeError.
func Attr(v Value, name string) (Value, bool) {
	var m method
	switch v := v.(type) {
	case nil, *Method:
	case *Dict:
		m = dictMethod(v, name)
	case string:
		m = textMethod(name)
	case Markup:
		if m = textMethod(name); name == "escape" || name == "unescape" || name == "striptags" {
			m = lacking
		}
	case *List:
		m = listMethod(name)
	case *Tuple:
		if i := slices.Index(v.Fields, name); i >= 0 {
			return v.Items[i], true
		} else if name == "count" || name == "index" {
			m = findMethod
		}
	case *Undefined:
		panic(v.Fault())
	case Attributed:
		return v.Attr(name)
	default:
		if _, isBytes := v.(Bytes); isBytes && name == "decode" {
			m = decodeMethod
		} else if mayHave(v, name) {
			panic(Decline("the attribute %s of a %s", name, TypeName(v)))
		}
	}
	if m == nil {
		return nil, false
	}
	return &Method{v, name, m}, true
}

// mayHave reports whether a value of which we implement no attribute may have this one.
func mayHave(v Value, name string) bool {
	var names string
	switch v.(type) {
	case *Iterator:
		names = " close send throw gi_running gi_suspended gi_yieldfrom "
	case *View:
		names = " isdisjoint mapping "
	case Range:
		names = " count index start step stop "
	default:
		if !IsNumber(v) {
			return true
		}
		names = " as_integer_ratio bit_count bit_length conjugate denominator from_bytes from_number fromhex hex imag is_integer numerator real to_bytes "
	}
	return strings.Contains(names, " "+name+" ")
}

// CallMethod calls a method by its name.
func CallMethod(v Value, name string, args ...Value) Value {
	m, ok := Attr(v, name)
	if !ok {
		panic(Raise(AttributeError, "'%s' object has no attribute '%s'", TypeName(v), name))
	}
	return Call(m, Args{Pos: args})
}

func listMethod(name string) method {
	switch name {
	case "count", "index":
		return findMethod
	case "append", "extend", "insert", "pop", "remove", "reverse", "sort", "clear", "copy":
		return func(self Value, name string, a Args) Value { return self.(*List).call(name, a) }
	}
	return nil
}

func findMethod(self Value, name string, a Args) Value {
	if name == "index" && len(a.Pos) > 1 {
		panic(Decline("the method index with bounds"))
	}
	items, _ := AsItems(self)
	wanted, count := a.Only(1, 1)[0], int64(0)
	for i, item := range items {
		if Same(item, wanted) {
			if count++; name != "count" {
				return int64(i)
			}
		}
	}
	if name != "count" {
		panic(Raise(ValueError, "the value is not in the %s", TypeName(self)))
	}
	return count
}

func (l *List) call(name string, a Args) Value {
	if name != "copy" {
		note(l.changed)
	}
	switch n := len(l.Items); name {
	case "append":
		l.Items = append(l.Items, a.Only(1, 1)[0])
	case "extend":
		if more, ok := a.Only(1, 1)[0].(*Iterator); ok {
			for item := range Each(more) {
				l.Items = append(l.Items, item)
				CheckItems(len(l.Items))
			}
		} else {
			l.Items = append(l.Items, Collect(a.Pos[0])...)
		}
	case "insert":
		p := a.Only(2, 2)
		l.Items = slices.Insert(l.Items, bound(int64(NeedInt(p[0])), 0, n, 0, n), p[1])
	case "pop":
		i := -1
		if a.Only(0, 1); len(a.Pos) > 0 {
			i = NeedInt(a.Pos[0])
		}
		return l.pop(i)
	case "remove":
		l.pop(NeedInt(findMethod(l, name, a)))
	case "sort":
		p := a.Bind("key", nil, "reverse", false)
		if len(a.Pos) > 0 {
			panic(Raise(TypeError, "sort() takes no positional arguments"))
		} else if p[0] != nil {
			panic(Decline("the method sort with a key"))
		}
		Sort(l.Items, nil, NeedFlag(p[1]))
	case "reverse":
		a.Only(0, 0)
		slices.Reverse(l.Items)
	case "clear":
		a.Only(0, 0)
		l.Items = nil
	default:
		a.Only(0, 0)
		return &List{Items: slices.Clone(l.Items)}
	}
	CheckItems(len(l.Items))
	return nil
}

func (l *List) pop(i int) Value {
	if i < 0 {
		i += len(l.Items)
	}
	if i < 0 || i >= len(l.Items) {
		panic(Raise(IndexError, "pop index out of range"))
	}
	item := l.Items[i]
	l.Items = slices.Delete(l.Items, i, i+1)
	return item
}

func dictMethod(d *Dict, name string) method {
	switch name {
	case "get", "items", "keys", "values", "update", "pop", "popitem", "setdefault", "copy", "clear":
		return func(self Value, name string, a Args) Value { return self.(*Dict).call(name, a) }
	case "fromkeys":
		return lacking
	case "move_to_end":
		if d.Ordered {
			return lacking
		}
	}
	return nil
}

func (d *Dict) call(name string, a Args) Value {
	if d.Ordered && name != "update" {
		positional(a)
	}
	switch name {
	case "get", "setdefault":
		p := a.Only(1, 2)
		if value, ok := d.Lookup(p[0]); ok {
			return value
		} else if name == "setdefault" {
			d.Set(p[0], p[1])
		}
		return p[1]
	case "pop":
		p := a.Only(1, 2)
		if d.Len() > 0 || d.Ordered { // an empty dict does not look at the key
			if value, ok := d.Delete(p[0]); ok {
				return value
			}
		}
		if len(a.Pos) < 2 {
			panic(Raise(KeyError, "%.200s", Repr(p[0])))
		}
		return p[1]
	case "update":
		d.Absorb(a)
		return nil
	}
	switch a.Only(0, 0); name {
	case "copy":
		return d.Copy()
	case "clear":
		d.Clear()
		return nil
	case "popitem":
		for _, e := range slices.Backward(d.entries) {
			if e.hash != 0 {
				d.Delete(e.key)
				return NewTuple(e.key, e.value)
			}
		}
		panic(Raise(KeyError, "the dictionary is empty"))
	}
	return &View{d, name}
}

// Absorb is the method update: it takes a dict or pairs, and then named arguments. It returns d.
func (d *Dict) Absorb(a Args) *Dict {
	if source := (Args{Pos: a.Pos}).Only(0, 1)[0]; len(a.Pos) > 0 {
		switch from := source.(type) {
		case *Dict:
			d.Update(from)
		case *Undefined:
			panic(from.Fault())
		case Attributed:
			panic(Decline("making a dict of a %s", TypeName(from)))
		default:
			for item := range Each(from) {
				pair := Unpack(item, 2)
				d.Set(pair[0], pair[1])
			}
		}
	}
	if a.Named != nil {
		d.Update(a.Named)
	}
	CheckItems(d.Len())
	return d
}
