package jinja

import (
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

// Plain makes a filter or a test of a function that takes no arguments.
func Plain[T any](f func(py.Value) T) Filter {
	return func(_ *Run, v py.Value, a py.Args) py.Value {
		a.Only(0, 0)
		return f(v)
	}
}

// With makes a filter or a test of a function that takes the values of parameters, which are given as to [py.Args.Bind].
func With(f func(r *Run, v py.Value, p []py.Value) py.Value, params ...py.Value) Filter {
	return func(r *Run, v py.Value, a py.Args) py.Value { return f(r, v, a.Bind(params...)) }
}

// Mapping is an object that Python takes for a dict.
type Mapping interface{ IsMapping() }

// OfType returns the test for these types of Python. It declines what may be a subclass of one.
func OfType(names ...string) Filter {
	return Plain(func(v py.Value) bool {
		if _, ok := v.(Mapping); ok {
			return slices.Contains(names, "dict")
		} else if _, ok := v.(py.Opaque); ok {
			py.Known(v)
		}
		return slices.Contains(names, py.TypeName(v))
	})
}

func isUndefined(v py.Value) bool {
	_, ok := v.(*py.Undefined)
	return ok
}

func tests() map[string]Filter {
	leaves := func(v, by py.Value, rest int64) bool { return py.Equal(py.Binary("%", v, by), rest) }
	t := map[string]Filter{
		"defined":   Plain(func(v py.Value) bool { return !isUndefined(v) }),
		"undefined": Plain(isUndefined),
		"none":      OfType("NoneType"), "boolean": OfType("bool"), "integer": OfType("int"), "float": OfType("float"),
		"number": OfType("bool", "int", "float"), "string": OfType("str", "Markup"), "mapping": OfType("dict"),
		"true":        Plain(func(v py.Value) bool { return v == true }),
		"false":       Plain(func(v py.Value) bool { return v == false }),
		"odd":         Plain(func(v py.Value) bool { return leaves(v, int64(2), 1) }),
		"even":        Plain(func(v py.Value) bool { return leaves(v, int64(2), 0) }),
		"divisibleby": With(func(_ *Run, v py.Value, p []py.Value) py.Value { return leaves(v, p[0], 0) }, "num", py.Required),
		"lower":       Plain(func(v py.Value) py.Value { return py.CallMethod(py.Str(v), "islower") }),
		"upper":       Plain(func(v py.Value) py.Value { return py.CallMethod(py.Str(v), "isupper") }),
		"iterable":    Plain(func(v py.Value) bool { return py.TryIter(v) != nil }),
		"sequence":    Plain(isSequence),
		"callable":    Plain(isCallable),
		"escaped":     OfType("Markup", "TemplateModule"),
		"sameas":      With(func(_ *Run, v py.Value, p []py.Value) py.Value { return identical(v, p[0]) }, "other", py.Required),
		"in":          With(func(_ *Run, v py.Value, p []py.Value) py.Value { return py.Contains(p[0], v) }, "seq", py.Required),
		"filter":      With(func(r *Run, v py.Value, _ []py.Value) py.Value { return exists("filter", r.language.Filters, v) }),
		"test":        With(func(r *Run, v py.Value, _ []py.Value) py.Value { return exists("test", r.language.Tests, v) }),
	}
	for _, names := range []string{"== eq equalto", "!= ne", "> gt greaterthan", ">= ge", "< lt lessthan", "<= le"} {
		op, _, _ := strings.Cut(names, " ")
		for name := range strings.FieldsSeq(names) {
			t[name] = func(_ *Run, v py.Value, a py.Args) py.Value { return compare(op, v, a.Only(1, 1)[0]) }
		}
	}
	return t
}

func exists(kind string, table map[string]Filter, name py.Value) bool {
	text, _ := py.AsText(name)
	if _, ok := table[text]; !ok {
		panic(py.Decline("asking for the unknown %s %q", kind, text))
	}
	return true
}

func isSequence(v py.Value) bool {
	switch v := v.(type) {
	case *py.Undefined:
		return v.Lenient
	case string, py.Markup, py.Bytes, *py.List, *py.Tuple, *py.Dict, py.Range:
		return true
	}
	py.Known(v)
	return false
}

func isCallable(v py.Value) bool {
	if _, ok := v.(py.Callable); ok {
		return true
	}
	py.Known(v)
	return isUndefined(v)
}

// identical is Python's "is". It declines where that depends on what Python happens to share.
func identical(a, b py.Value) bool {
	switch n, _ := a.(int64); a.(type) {
	case nil, bool, *py.List, *py.Dict, *py.Undefined, *namespace:
		return a == b
	case int64:
		if n >= -5 && n <= 256 {
			return a == b
		}
	}
	if py.TypeName(a) == py.TypeName(b) {
		if _, isObject := a.(py.Object); isObject || py.TypeName(a) == "tuple" || py.Same(a, b) {
			panic(py.Decline("sameas between two values of the type %s", py.TypeName(a)))
		}
	}
	return false
}
