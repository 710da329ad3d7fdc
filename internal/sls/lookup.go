package sls

import (
	"math/big"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
)

// traverse follows a path such as "a:0:b" through dicts and lists, as Salt does.
func traverse(data, path, delimiter py.Value) (py.Value, bool) {
	if _, ok := py.AsText(path); ok {
		path = py.CallMethod(path, "split", delimiter)
	} else if _, ok := py.AsInt(path); ok || py.TypeName(path) == "int" {
		path = py.NewList(path)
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
	case !isDict || !isText:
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

func orElse(v, otherwise py.Value) py.Value {
	if v == nil {
		return otherwise
	}
	return v
}

// unset is the default of a parameter for which None means something.
const unset unknown = "no value"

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

// lazyFlag is the truth of a switch that Salt looks at only if it comes to need it.
func lazyFlag(v py.Value) bool {
	if u, ok := v.(*py.Undefined); ok {
		panic(py.Decline("a switch where %s", u.Hint))
	}
	return py.Truthy(v)
}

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

func filterBy(s *Session, p []py.Value) (chosen py.Value) {
	table, merge, baseKey := needTable(p[0]), p[2], p[4]
	grain := find(s.grains.forFunctions(), p[1], py.NewList(), ":")
	values := []py.Value{grain}
	if list, ok := grain.(*py.List); ok {
		values = list.Items
	}
	for i := 0; i < len(values) && chosen == nil; i++ {
		for key, value := range table.All() {
			if pattern, text := py.Str(key), py.Str(values[i]); text == pattern || match.Glob(pattern, text) {
				chosen = value
				break
			}
		}
	}
	if chosen == nil {
		chosen = table.Get(p[3])
	}
	if py.Truthy(baseKey) && table.Has(baseKey) {
		if base, ok := table.Get(baseKey).(*py.Dict); chosen == nil {
			chosen = table.Get(baseKey)
		} else if ok {
			chosen = update(deepCopy(s, base), chosen, false)
		}
	}
	switch {
	case !py.Truthy(merge):
		return chosen
	case chosen == nil:
		return py.NeedDict(merge)
	}
	return update(chosen, deepCopy(s, py.NeedDict(merge)), false)
}

func configFunction(name string) function {
	switch name {
	case "get":
		return taking(configGet, "key", py.Required, "default", "", "delimiter", ":", "merge", nil,
			"omit_opts", false, "omit_pillar", false, "omit_master", false, "omit_grains", false)
	case "option":
		return taking(configOption, "value", py.Required, "default", nil,
			"omit_opts", false, "omit_grains", false, "omit_pillar", false, "omit_master", false, "omit_all", false, "wildcard", false)
	}
	return nil
}

// configSources yields opts, the grains, the pillar and its key master, but for those that are to be omitted.
func (s *Session) configSources(omit ...py.Value) func(func(py.Value) bool) {
	return func(yield func(py.Value) bool) {
		pillar := s.pillar.forFunctions()
		for i, source := range []py.Value{s.opts, s.grains.forFunctions(), pillar, py.CallMethod(pillar, "get", "master", new(py.Dict))} {
			if !py.Truthy(omit[i]) && !yield(source) {
				return
			}
		}
	}
}

// declineFallback declines the names for which Salt's config module has defaults of its own.
func declineFallback(name py.Value) {
	text, _ := py.AsText(name)
	if prefix, _, dotted := strings.Cut(text, "."); text == "virt" || dotted && strings.Contains(" mongo redis test ca solr poudriere ldap hosts aliases docker ", " "+prefix+" ") {
		panic(py.Decline("Salt's default for %s", text))
	}
}

func configGet(s *Session, p []py.Value) py.Value {
	needDefaults("config.get with merge", p[3])
	first, _ := py.Item(py.CallMethod(py.NeedText(p[0]), "split", p[2]), int64(0))
	for source := range s.configSources(p[4], p[7], p[5], p[6]) {
		if value, ok := traverse(source, p[0], p[2]); ok && !py.Equal(value, "_|-") {
			if text, _ := py.AsText(value); strings.HasPrefix(text, "sdb://") {
				panic(py.Decline("a value from sdb://"))
			}
			return value
		}
	}
	declineFallback(first)
	return p[1]
}

func configOption(s *Session, p []py.Value) py.Value {
	if py.Truthy(p[6]) || py.Truthy(p[7]) {
		panic(py.Decline("config.option with omit_all or wildcard"))
	}
	for source := range s.configSources(p[2:6]...) {
		if py.Contains(source, p[0]) {
			if value, ok := py.Item(source, p[0]); ok {
				return value
			}
			py.NeedDict(source)
		}
	}
	declineFallback(p[0])
	return orElse(p[1], "")
}
