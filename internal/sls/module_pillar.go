package sls

import (
	"github.com/saltwire/saltwire/internal/py"
)

const otherPillar = "reading the pillar with pillarenv, saltenv or unmask"

func pillarFunction(name string) function {
	switch name {
	case "get":
		return taking(pillarGet, "key", py.Required, "default", unset, "merge", false, "merge_nested_lists", nil,
			"delimiter", ":", "pillarenv", nil, "saltenv", nil, "unmask", nil)
	case "item":
		return func(s *Session, a py.Args) py.Value {
			p := py.Args{Named: a.Named}.Bind("default", nil, "delimiter", nil, "pillarenv", nil, "saltenv", nil, "unmask", nil)
			needDefaults(otherPillar, p[2:]...)
			return findEach(s.pillar.forFunctions(), a.Pos, orElse(p[0], ""), orElse(p[1], ":"))
		}
	case "raw":
		return taking(func(s *Session, p []py.Value) py.Value {
			if needDefaults(otherPillar, p[1]); py.Truthy(p[0]) {
				return py.CallMethod(s.pillar.forFunctions(), "get", p[0], new(py.Dict))
			}
			return s.pillar.forFunctions().Copy()
		}, "key", nil, "unmask", nil)
	case "keys":
		return taking(func(s *Session, p []py.Value) py.Value {
			needDefaults(otherPillar, p[2])
			return py.NewList(py.NeedDict(find(s.pillar.forFunctions(), p[0], nil, p[1])).Keys()...)
		}, "key", py.Required, "delimiter", ":", "unmask", nil)
	}
	return nil
}

func pillarGet(s *Session, p []py.Value) py.Value {
	needDefaults(otherPillar, p[5:]...)
	otherwise := p[1]
	if u, ok := otherwise.(*py.Undefined); ok {
		py.Truthy(u) // Salt compares it first
	}
	merge := py.Truthy(p[2])
	value, found := traverse(s.pillar.forFunctions(), p[0], p[4])
	switch base := otherwise.(type) {
	case *py.Dict:
		if more, ok := value.(*py.Dict); merge && ok {
			joinLists := p[3]
			if base = deepCopy(s, base); joinLists == nil {
				joinLists = s.opts.get("pillar_merge_lists")
			}
			base.Merge(more, lazyFlag(joinLists))
			return base
		} else if merge && !found {
			return deepCopy(s, base)
		}
	case *py.List:
		if more, ok := value.(*py.List); merge && ok {
			return py.Join(deepCopy(s, base), more)
		} else if merge && !found {
			return deepCopy(s, base)
		}
	default:
		if merge && base != unset {
			py.Known(base)
		}
	}
	switch {
	case found:
		return value
	case otherwise != unset:
		return otherwise
	case py.Truthy(s.opts.get("pillar_raise_on_missing")):
		panic(py.Raise(py.KeyError, "pillar key not found: %s", py.Str(p[0])))
	}
	return ""
}
