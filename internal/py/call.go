package py

// Args are the arguments of a call.
type Args struct {
	Pos []Value
	// Named has text keys. It is nil if there are none.
	Named *Dict
}

// Callable is an Object that can be called.
type Callable interface{ Call(Args) Value }

// Func is a function. Its attributes are not known.
type Func struct {
	Name string
	Do   func(Args) Value
}

// TypeName implements Object.
func (*Func) TypeName() string { return "function" }

// Describe implements Foreign.
func (f *Func) Describe() string { return "the function " + f.Name }

// Truthy applies Python's truth test.
func (*Func) Truthy() bool { return true }

// Call implements Callable.
func (f *Func) Call(a Args) Value { return f.Do(a) }

// Call calls a value.
func Call(f Value, a Args) Value {
	if c, ok := f.(Callable); ok {
		return c.Call(a)
	}
	panic(unfit(f, "'%s' object is not callable"))
}

// unfit returns the error for a value whose type lacks an operation. The format takes the type's name.
func unfit(v Value, format string) *Error {
	if u, ok := v.(*Undefined); ok {
		return u.Fault()
	}
	Known(v)
	return Raise(TypeError, format, TypeName(v))
}

type marker uint8

// Required stands in [Args.Bind] for the default of a parameter that has none.
const Required marker = 0

// Bind matches the arguments to parameters, which are given as name and default in turn. It returns their values.
func (a Args) Bind(params ...Value) []Value {
	n := len(params) / 2
	if len(a.Pos) > n {
		panic(Raise(TypeError, "too many arguments: %d, where %d may follow", len(a.Pos), n))
	}
	values, used := make([]Value, n), 0
	for i := range values {
		name, value, named := params[2*i], params[2*i+1], false
		if a.Named != nil {
			if given, ok := a.Named.Lookup(name); ok {
				value, named = given, true
				used++
			}
		}
		switch {
		case i < len(a.Pos) && named:
			panic(Raise(TypeError, "got multiple values for argument '%s'", Str(name)))
		case i < len(a.Pos):
			value = a.Pos[i]
		case value == Required:
			panic(Raise(TypeError, "missing the argument '%s'", Str(name)))
		}
		values[i] = value
	}
	if a.Named != nil && used < a.Named.Len() {
		rest := a.Named.Copy()
		for i := range n {
			rest.Delete(params[2*i])
		}
		panic(Raise(TypeError, "got an unexpected keyword argument '%s'", Str(rest.Keys()[0])))
	}
	return values
}

// Only checks that there are from least to most arguments, none of them named. It returns most values, of which the absent are nil.
func (a Args) Only(least, most int) []Value {
	switch {
	case a.Named != nil:
		panic(Raise(TypeError, "takes no keyword arguments"))
	case len(a.Pos) < least || len(a.Pos) > most:
		panic(Raise(TypeError, "takes from %d to %d arguments, not %d", least, most, len(a.Pos)))
	case len(a.Pos) == most:
		return a.Pos
	}
	values := make([]Value, most)
	copy(values, a.Pos)
	return values
}

// Keywords returns the named arguments, in a dict that the caller may change.
func (a Args) Keywords() *Dict {
	if a.Named == nil {
		return new(Dict)
	}
	return a.Named.Copy()
}

// NeedText returns the content of a string or of Markup, and fails for anything else.
func NeedText(v Value) string {
	if s, ok := AsText(v); ok {
		return s
	} else if _, ok := v.(Bytes); ok {
		panic(Decline("bytes in the place of text"))
	}
	panic(unfit(v, "expected str, not %s"))
}

// NeedInt returns a bool or an integer that serves as a count or an index.
func NeedInt(v Value) int {
	n, ok := AsInt(v)
	switch {
	case ok && n >= -1<<30 && n <= 1<<30:
		return int(n)
	case TypeName(v) == "int":
		panic(Decline("a count or an index beyond 2**30"))
	}
	panic(unfit(v, "'%s' object cannot be interpreted as an integer"))
}

// NeedDict returns a dict, and fails for anything else.
func NeedDict(v Value) *Dict {
	if d, ok := v.(*Dict); ok {
		return d
	}
	panic(unfit(v, "expected a dict, not %s"))
}
