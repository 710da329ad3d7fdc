package jinja

import (
	"maps"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

// addListFilters adds those that read a list at once. Salt replaces min, max, unique and tojson, so they are not here.
func addListFilters(l *Language) {
	length := Plain(func(v py.Value) int64 { return int64(py.Len(v)) })
	maps.Copy(l.Filters, map[string]Filter{
		"length": length, "count": length,
		"list":     Plain(func(v py.Value) py.Value { return py.NewList(py.Collect(v)...) }),
		"first":    With(func(r *Run, v py.Value, _ []py.Value) py.Value { return r.first(py.Iter(v)) }),
		"last":     With(last),
		"reverse":  Plain(reverse),
		"join":     With(join, "d", "", "attribute", nil),
		"sum":      With(sum, "attribute", nil, "start", int64(0)),
		"sort":     With(sorted, "reverse", false, "case_sensitive", false, "attribute", nil),
		"dictsort": With(dictSort, "case_sensitive", false, "by", "key", "reverse", false),
		"groupby":  With(groupBy, "attribute", py.Required, "default", nil, "case_sensitive", false),
	})
}

func (r *Run) first(next py.Next) py.Value {
	if item, ok := next(); ok {
		return item
	}
	return r.undefined("there is no such item, as the sequence is empty")
}

func last(r *Run, v py.Value, _ []py.Value) py.Value {
	backward := py.Reversed(v)
	if backward == nil {
		panic(py.Raise(py.TypeError, "'%s' object is not reversible", py.TypeName(v)))
	}
	return r.first(backward.Next)
}

func reverse(v py.Value) py.Value {
	if _, ok := py.AsText(v); ok {
		return py.Slice(v, nil, nil, int64(-1))
	} else if backward := py.Reversed(v); backward != nil {
		return backward
	}
	items := py.Collect(v)
	slices.Reverse(items)
	return py.NewList(items...)
}

func join(r *Run, v py.Value, p []py.Value) py.Value {
	get := r.getter(p[1], nil)
	if !r.escaping {
		return py.JoinText(py.Str(p[0]), v, func(item py.Value) string { return py.Str(get(item)) })
	}
	items, separator := py.Collect(v), softText(p[0])
	for i, item := range items {
		if item = get(item); py.TypeName(item) == "TemplateModule" {
			r.unescaped("joining modules")
		}
		if items[i] = softText(item); isHTML(item) {
			separator = py.Escape(separator)
		}
	}
	return py.CallMethod(separator, "join", py.NewList(items...))
}

// Sum is Python's sum. It declines floats where its releases differ, as later ones make up for rounding.
func Sum(r *Run, items py.Value, get func(py.Value) py.Value, total py.Value) py.Value {
	if _, isText := py.AsText(total); isText {
		panic(py.Raise(py.TypeError, "sum() can't sum strings"))
	}
	lost := 0.0
	for item := range py.Each(items) {
		before, item := total, get(item)
		total = r.made(py.Binary("+", total, item))
		if now, ok := total.(float64); ok {
			x, y := py.ToFloat(before), py.ToFloat(item)
			lost += (x - (now - (now - x))) + (y - (now - x))
		}
	}
	if f, ok := total.(float64); ok && f+lost != f {
		panic(py.Decline("a sum whose last digit depends on Python's release"))
	}
	return total
}

func sum(r *Run, v py.Value, p []py.Value) py.Value { return Sum(r, v, r.getter(p[0], nil), p[1]) }

// Sorted is Python's sorted. It also takes a set, if the order of that has no bearing.
func Sorted(v py.Value, key func(py.Value) py.Value, reverse bool) *py.List {
	set, isSet := v.(*py.Set)
	if isSet {
		v = &set.Members
	}
	items := py.Collect(v)
	py.Sort(items, key, reverse)
	for i := 1; isSet && i < len(items); i++ {
		if py.Same(key(items[i-1]), key(items[i])) {
			py.Collect(set)
		}
	}
	return py.NewList(items...)
}

func sorted(r *Run, v py.Value, p []py.Value) py.Value {
	var getters []func(py.Value) py.Value
	if paths, ok := py.AsText(p[2]); ok {
		for path := range strings.SplitSeq(paths, ",") {
			getters = append(getters, r.sortKey(path, nil, p[1]))
		}
	} else {
		getters = append(getters, r.sortKey(p[2], nil, p[1]))
	}
	return Sorted(v, func(item py.Value) py.Value {
		keys := make([]py.Value, len(getters))
		for i, get := range getters {
			keys[i] = get(item)
		}
		return py.NewList(keys...)
	}, py.NeedFlag(p[0]))
}

func dictSort(r *Run, v py.Value, p []py.Value) py.Value {
	by := slices.IndexFunc([]string{"key", "value"}, func(name string) bool { return py.Equal(p[1], name) })
	if by < 0 {
		panic(py.Raise("FilterArgumentError", `you can only sort by either "key" or "value"`))
	}
	return Sorted(py.CallMethod(v, "items"), r.sortKey(int64(by), nil, p[0]), py.NeedFlag(p[2]))
}

func groupBy(r *Run, v py.Value, p []py.Value) py.Value {
	key, shown := r.sortKey(p[0], p[1], p[2]), r.getter(p[0], p[1])
	groups := py.NewList()
	var members *py.List
	var current py.Value
	for _, item := range Sorted(py.NewList(py.Collect(v)...), key, false).Items {
		if k := key(item); members == nil || !py.Same(current, k) {
			members, current = py.NewList(), k
			groups.Items = append(groups.Items, &py.Tuple{Items: []py.Value{shown(item), members}, Fields: []string{"grouper", "list"}})
		}
		members.Items = append(members.Items, item)
	}
	return groups
}
