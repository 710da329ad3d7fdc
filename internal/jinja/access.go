package jinja

import (
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

// Attr is "v.name": the attribute, else the item, else undefined.
func (r *Run) Attr(v py.Value, name string) py.Value {
	if value, ok := r.attribute(v, name); ok {
		return value
	}
	value, ok := py.Item(v, name)
	if !ok {
		return r.absent(v, name)
	} else if isSpecial(name) {
		panic(py.Decline("the attribute %s", name)) // it may be one of Python's, which the sandbox hides
	}
	return value
}

// Item is "v[key]": the item, else the attribute, else undefined.
func (r *Run) Item(v, key py.Value) py.Value {
	if value, ok := py.Item(v, key); ok {
		return value
	}
	if name, ok := py.AsText(key); ok {
		if value, ok := r.attribute(v, name); ok {
			return value
		}
	}
	return r.absent(v, key)
}

func isSpecial(name string) bool {
	return strings.HasPrefix(name, "__") && strings.HasSuffix(name, "__")
}

// attribute is getattr in the sandbox, which hides all that starts with "_".
func (r *Run) attribute(v py.Value, name string) (py.Value, bool) {
	if strings.HasPrefix(name, "_") {
		py.Known(v)
		return nil, false
	}
	if _, isText := py.AsText(v); isText && name == "format" {
		return &py.Func{Name: name, Do: func(a py.Args) py.Value { return r.made(py.Format(v, a, r)) }}, true
	}
	if _, isText := py.AsText(v); isText && name == "format_map" {
		return &py.Func{Name: name, Do: func(a py.Args) py.Value {
			named, ok := a.Only(1, 1)[0].(*py.Dict)
			if !ok {
				panic(py.Decline("format_map of anything but a dict"))
			}
			return r.made(py.Format(v, py.Args{Named: named}, r))
		}}, true
	}
	return py.Attr(v, name)
}

func (r *Run) absent(v, key py.Value) py.Value {
	name := "of the type " + py.TypeName(key)
	if text, ok := py.AsText(key); ok {
		name = "'" + text + "'"
	} else if n, ok := key.(int64); ok {
		name = py.Repr(n)
	}
	return r.undefined("'" + py.TypeName(v) + " object' has no attribute " + name)
}

// getter returns a function that follows a path such as "a.0.b". Unless it is nil, fallback replaces what is undefined.
func (r *Run) getter(path, fallback py.Value) func(py.Value) py.Value {
	var keys []py.Value
	if text, ok := py.AsText(path); ok {
		for key := range strings.SplitSeq(text, ".") {
			if keys = append(keys, key); py.CallMethod(key, "isdigit") == true {
				keys[len(keys)-1] = py.ToInt(key)
			}
		}
	} else if path != nil {
		keys = []py.Value{path}
	}
	return func(v py.Value) py.Value {
		for _, key := range keys {
			v = r.Item(v, key)
			if _, ok := v.(*py.Undefined); ok && fallback != nil {
				v = fallback
			}
		}
		return v
	}
}

// sortKey is getter for comparing, which by default ignores the case of letters.
func (r *Run) sortKey(path, fallback, caseSensitive py.Value) func(py.Value) py.Value {
	get := r.getter(path, fallback)
	if py.Truthy(caseSensitive) {
		return get
	}
	return func(v py.Value) py.Value {
		v = get(v)
		if text, ok := py.AsText(v); ok {
			return py.Lower(text)
		}
		return v
	}
}
