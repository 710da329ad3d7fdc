package sls

import (
	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/py"
)

func grainsFunction(name string) function {
	switch name {
	case "get":
		return taking(func(s *Session, p []py.Value) py.Value {
			if p[3] != true {
				panic(py.Decline("grains.get with ordered"))
			}
			return find(s.grains.forFunctions(), p[0], p[1], p[2])
		}, "key", py.Required, "default", "", "delimiter", ":", "ordered", true)
	case "has_value":
		return taking(func(s *Session, p []py.Value) py.Value {
			return find(s.grains.forFunctions(), p[0], unset, ":") != unset
		}, "key", py.Required)
	case "equals":
		return taking(func(s *Session, p []py.Value) py.Value {
			return py.Str(p[1]) == py.Str(find(s.grains.forFunctions(), p[0], "", ":"))
		}, "key", py.Required, "value", py.Required)
	case "items":
		return taking(func(s *Session, p []py.Value) py.Value {
			needDefaults("grains.items with sanitize", p[0])
			return py.Watch(deepCopy(s, s.grains.forFunctions()), &s.proxyChanged).Copy()
		}, "sanitize", nil)
	case "item":
		return func(s *Session, a py.Args) py.Value {
			named := a.Keywords()
			needDefaults("grains.item with sanitize", named.Get("sanitize"))
			return findEach(s.grains.forFunctions(), a.Pos, py.CallMethod(named, "get", "default", ""), py.CallMethod(named, "get", "delimiter", ":"))
		}
	case "ls":
		return taking(func(s *Session, _ []py.Value) py.Value { return jinja.Sorted(s.grains.forFunctions(), nil, false) })
	case "filter_by":
		return taking(filterBy, "lookup_dict", py.Required, "grain", "os_family", "merge", nil, "default", "default", "base", nil)
	}
	return nil
}

func filterBy(s *Session, p []py.Value) py.Value {
	table := needTable(p[0])
	return lookup.FilterBy(table, find(s.grains.forFunctions(), p[1], py.NewList(), ":"), p[2], p[3], p[4], func(d *py.Dict) *py.Dict { return deepCopy(s, d) })
}
