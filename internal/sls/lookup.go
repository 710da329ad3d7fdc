package sls

import (
	"math/big"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
)

// traverse follows a path such as "a:0:b" through dicts and lists, as Salt does.
func traverse(data, path, delimiter py.Value) (py.Value, bool) {
	if _, ok := py.AsText(path); ok {
		path = py.CallMethod(path, "split", delimiter)
	} else if _, ok := py.AsInt(path); ok || py.TypeName(path) == "int" {
		path = py.NewList(path)
	} else if path != nil && !py.Truthy(path) {
		panic(py.Decline("an empty %s as a path", py.TypeName(path))) // which gives one of Salt's own objects
	}
	for key := range py.Each(path) {
		var ok bool
		if data, ok = descend(data, key); !ok {
			return nil, false
		}
	}
	return data, true
}

func descend(data, key py.Value) (py.Value, bool) {
	text, isText := py.AsText(key)
	if list, ok := data.(*py.List); ok {
		if !isText {
			key = py.ToInt(key)
		} else if n := py.ParseInt(text, 10); n != nil {
			key = n
		}
		for _, item := range list.Items {
			if d, ok := item.(*py.Dict); ok && d.Has(key) {
				return d.Lookup(key)
			} else if !ok {
				py.Known(item)
			}
		}
		return py.Item(list, key)
	}
	_, isDict := data.(*py.Dict)
	value, ok := py.Item(data, key)
	switch {
	case ok:
		return value, true
	case !isDict && !isText && data != nil && !py.IsNumber(data):
		panic(py.Decline("a path with a %s that leads into a %s", py.TypeName(key), py.TypeName(data)))
	case !isDict || key != py.Value(text):
		return nil, false
	}
	// Such a part as "1" or "true" may stand for a key that is not text.
	switch word := saltyaml.Word(text).(type) {
	case nil, bool, int64, float64:
		return py.Item(data, word)
	case uint64:
		return py.Item(data, new(big.Int).SetUint64(word))
	case string:
		if word != text {
			return py.Item(data, word)
		} else if n := py.ParseInt(text, 10); n != nil && py.Len(text) > 18 && text[0] != '0' && !strings.Contains(text, "_") {
			return py.Item(data, n)
		}
	}
	return nil, false
}

// find is traverse with a default.
func find(data, path, otherwise, delimiter py.Value) py.Value {
	if value, ok := traverse(data, path, delimiter); ok {
		return value
	}
	return otherwise
}

func findEach(data py.Value, paths []py.Value, otherwise, delimiter py.Value) py.Value {
	found := new(py.Dict)
	for _, path := range paths {
		found.Set(path, find(data, path, otherwise, delimiter))
	}
	return found
}

// deepCopy counts what it makes.
func deepCopy[T py.Value](s *Session, v T) T {
	copied, size := py.SizedCopy(v)
	s.budget.Spend(size)
	return copied
}

// needDefaults declines the arguments that ask for what is lacking, unless they are None.
func needDefaults(what string, values ...py.Value) {
	if slices.ContainsFunc(values, func(v py.Value) bool { return v != nil }) {
		panic(py.Decline("%s", what))
	}
}

func orElse(v, otherwise py.Value) py.Value {
	if v == nil {
		return otherwise
	}
	return v
}

// unset is the default of a parameter for which None means something.
const unset unknown = "no value"

// lazyFlag is the truth of a switch that Salt looks at only if it comes to need it.
func lazyFlag(v py.Value) bool {
	if u, ok := v.(*py.Undefined); ok {
		panic(py.Decline("a switch where %s", u.Hint))
	}
	return py.Truthy(v)
}

// needTable is [py.NeedDict] where Salt gets some way with other values too.
func needTable(v py.Value) *py.Dict {
	d, ok := v.(*py.Dict)
	if u, isUndefined := v.(*py.Undefined); isUndefined {
		panic(u.Fault())
	} else if !ok && v != nil {
		panic(py.Decline("a %s in the place of a dict", py.TypeName(v)))
	} else if !ok {
		panic(py.Raise(py.TypeError, "expected a dict, not None"))
	}
	return d
}
