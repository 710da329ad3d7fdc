package sls

import "github.com/saltwire/saltwire/internal/py"

// update is Salt's dictupdate.update.
func update(into, from py.Value, joinLists bool) *py.Dict {
	d := py.NeedDict(into)
	d.Merge(py.NeedDict(from), joinLists)
	return d
}

// merge is Salt's dictupdate.merge. The options are the strategy, the renderer and merge_lists.
func (s *Session) merge(a, b py.Value, options []py.Value) py.Value {
	joinLists := lazyFlag(options[2])
	switch strategy, _ := py.AsText(options[0]); {
	case strategy == "smart" && options[1] == "yaml", strategy == "recurse":
	case strategy == "none":
		joinLists = false
	case strategy == "overwrite":
		for key, value := range needTable(b).All() {
			if needTable(a).Has(key) {
				needTable(a).Set(key, value)
			}
		}
	case strategy == "list":
		merged := new(py.Dict)
		for key, value := range needTable(a).All() {
			if other, ok := needTable(b).Lookup(key); ok {
				value = py.NewList(value, other)
			}
			merged.Set(key, value)
		}
		return merged
	default:
		panic(py.Decline("merging by the strategy %s with the renderer %s", py.Repr(options[0]), py.Repr(options[1])))
	}
	return update(deepCopy(s, a), b, joinLists)
}

func defaultsFunction(name string) function {
	switch name {
	case "deepcopy":
		return taking(func(s *Session, p []py.Value) py.Value { return deepCopy(s, p[0]) }, "source", py.Required)
	case "merge":
		return taking(func(s *Session, p []py.Value) py.Value {
			return update(s.destination(p), noneAsEmpty(p[1], p[4]), lazyFlag(p[2]))
		}, "dest", py.Required, "src", py.Required, "merge_lists", false, "in_place", true, "convert_none", true)
	case "update":
		return taking(func(s *Session, p []py.Value) py.Value {
			nodes := py.NeedDict(s.destination(p))
			for name, own := range nodes.All() {
				nodes.Set(name, update(deepCopy(s, noneAsEmpty(p[1], p[4])), noneAsEmpty(own, p[4]), lazyFlag(p[2])))
			}
			return nodes
		}, "dest", py.Required, "defaults", py.Required, "merge_lists", true, "in_place", true, "convert_none", true)
	}
	return nil
}

func noneAsEmpty(v, convert py.Value) py.Value {
	if v == nil && py.Truthy(convert) {
		return new(py.Dict)
	}
	return v
}

// destination returns what defaults.merge and defaults.update write to.
func (s *Session) destination(p []py.Value) py.Value {
	if py.Truthy(p[3]) {
		return p[0]
	}
	return deepCopy(s, noneAsEmpty(p[0], p[4]))
}

// atPath makes one of the filters that change the value at a path such as "a:b", and make the dicts on the way.
func atPath(change func(parent *py.Dict, key string, value py.Value, ordered bool)) func(data py.Value, p []py.Value) py.Value {
	return func(data py.Value, p []py.Value) py.Value {
		parent, ordered := needTable(data), lazyFlag(p[3])
		path, isText := p[0].(string)
		if delimiter, ok := p[2].(string); !isText || !ok || len(delimiter) != 1 {
			panic(py.Decline("a path that is not text, or a delimiter that is not one character,"))
		}
		keys := py.Collect(py.CallMethod(path, "split", p[2]))
		for _, key := range keys[:len(keys)-1] {
			inner, ok := parent.Get(key).(*py.Dict)
			if !ok {
				py.Known(parent.Get(key))
				inner = &py.Dict{Ordered: ordered}
				parent.Set(key, inner)
			}
			parent = inner
		}
		change(parent, py.Str(keys[len(keys)-1]), p[1], ordered)
		return data
	}
}

// callAtPath is atPath for a method of the dict or the list there, which is made if it is absent.
func callAtPath(method string) func(py.Value, []py.Value) py.Value {
	return atPath(func(parent *py.Dict, key string, value py.Value, ordered bool) {
		if parent.Get(key) == nil && method == "update" {
			parent.Set(key, &py.Dict{Ordered: ordered})
		} else if parent.Get(key) == nil {
			parent.Set(key, py.NewList())
		}
		py.CallMethod(parent.Get(key), method, value)
	})
}
