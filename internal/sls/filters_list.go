package sls

import (
	"slices"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
)

func listFilters() map[string]jinja.Filter {
	pathParams := []py.Value{"keys", py.Required, "value", py.Required, "delimiter", ":", "ordered_dict", false}
	setFilter := func(op string) jinja.Filter {
		return with(func(v py.Value, p []py.Value) py.Value { return combine(op, v, p[0]) }, "lst2", py.Required)
	}
	return map[string]jinja.Filter{
		"unique": jinja.Plain(unique), "min": jinja.Plain(extreme("<")), "max": jinja.Plain(extreme(">")), "avg": jinja.With(average),
		"union": setFilter("|"), "intersect": setFilter("&"), "difference": setFilter("-"), "symmetric_difference": setFilter("^"),
		"skip": jinja.Plain(func(py.Value) string { return "" }), "is_list": jinja.OfType("list"),
		"sequence": jinja.Plain(sequence),
		"is_iter": with(func(v py.Value, p []py.Value) py.Value {
			if p[0] != unset {
				panic(py.Decline("is_iter with ignore"))
			}
			return isIterable(v)
		}, "ignore", unset),
		"traverse": with(func(v py.Value, p []py.Value) py.Value { return find(v, p[0], p[1], p[2]) }, "key", py.Required, "default", nil, "delimiter", ":"),
		"sorted_ignorecase": jinja.Plain(func(v py.Value) py.Value {
			return jinja.Sorted(v, func(item py.Value) py.Value { return py.CallMethod(item, "lower") }, false)
		}),
		"substring_in_list": with(func(v py.Value, p []py.Value) py.Value {
			return anyOf(py.Iter(p[0]), func(item py.Value) bool { return py.Contains(item, v) })
		}, "list_to_search", py.Required),
		"exactly_one_true": jinja.Plain(func(v py.Value) py.Value { return exactly(v, []py.Value{true}) }),
		"exactly_n_true":   with(exactly, "amount", int64(1)),
		"flatten": with(func(v py.Value, p []py.Value) py.Value {
			needDefaults("flatten with _ids", p[2])
			return py.NewList(flatten(nil, v, p[0], lazyFlag(p[1]), map[py.Value]bool{})...)
		}, "levels", nil, "preserve_nulls", false, "_ids", nil),
		"compare_lists": with(compareLists, "new", nil),
		"to_entries":    jinja.Plain(toEntries),
		"method_call":   methodCall,

		"zip": defined(zip(false)), "zip_longest": defined(zip(true)), "product": defined(product),

		"set_dict_key_value":    with(atPath(func(parent *py.Dict, key string, value py.Value, _ bool) { parent.Set(key, value) }), pathParams...),
		"update_dict_key_value": with(callAtPath("update"), pathParams...),
		"append_dict_key_value": with(callAtPath("append"), pathParams...),
		"extend_dict_key_value": with(callAtPath("extend"), pathParams...),
	}
}

// isHashable is the test by which Salt's filters choose between a set and a list.
func isHashable(v py.Value) bool {
	switch v := v.(type) {
	case *py.List, *py.Dict, *py.Set:
		return false
	case *py.View:
		return v.Of == "values"
	}
	py.Known(v)
	return true
}

func unique(v py.Value) py.Value {
	if isHashable(v) {
		return py.NewSet(v)
	}
	seen := py.Bag{}
	return py.NewList(slices.DeleteFunc(py.Collect(v), func(item py.Value) bool { return !seen.Add(item) })...)
}

func combine(op string, a, b py.Value) py.Value {
	if isHashable(a) && isHashable(b) {
		x, y, result := &py.NewSet(a).Members, &py.NewSet(b).Members, new(py.Set)
		for _, item := range append(x.Keys(), y.Keys()...) {
			if inX, inY := x.Has(item), y.Has(item); op == "|" || op == "&" && inX && inY || op == "-" && !inY || op == "^" && inX != inY {
				if _, isText := item.(string); !isText && inX && inY {
					panic(py.Decline("sets that share a %s", py.TypeName(item))) // of 1 and True, Python may keep either
				}
				result.Members.Set(item, nil)
			}
		}
		return result
	}
	switch op {
	case "|":
		return unique(py.Binary("+", a, b))
	case "^":
		a, b, op = combine("|", a, b), combine("&", a, b), "-"
	}
	has := membership(b)
	return unique(py.NewList(slices.DeleteFunc(py.Collect(a), func(item py.Value) bool { return has(item) != (op == "&") })...))
}

// membership returns Python's "in" for a container that does not change.
func membership(v py.Value) func(py.Value) bool {
	if items, ok := py.AsItems(v); ok {
		return py.NewBag(items).Has
	}
	return func(item py.Value) bool { return py.Contains(v, item) }
}

func extreme(op string) func(py.Value) py.Value {
	return func(v py.Value) py.Value {
		if set, ok := v.(*py.Set); ok {
			v = jinja.Sorted(set, func(v py.Value) py.Value { return v }, false)
		}
		next := py.Iter(v)
		best, ok := next()
		if !ok {
			panic(py.Raise(py.ValueError, "the sequence is empty"))
		}
		for item := range py.Each(&py.Iterator{Next: next}) {
			if py.Compare(op, item, best) {
				best = item
			}
		}
		return best
	}
}

func average(r *jinja.Run, v py.Value, _ []py.Value) py.Value {
	if isHashable(v) {
		return py.ToFloat(v)
	}
	return py.Binary("/", jinja.Sum(r, v, func(v py.Value) py.Value { return v }, int64(0)), int64(py.Len(v)))
}

func sequence(v py.Value) py.Value {
	switch py.Known(v); v.(type) {
	case *py.List, *py.Tuple, *py.Set, *py.Dict:
		return v
	}
	return py.NewList(v)
}

func isIterable(v py.Value) bool {
	_, isText := py.AsText(v)
	return !isText && py.TryIter(v) != nil
}

// anyOf reads up to the first item that passes.
func anyOf(next py.Next, test func(py.Value) bool) bool {
	for item, ok := next(); ok; item, ok = next() {
		if test(item) {
			return true
		}
	}
	return false
}

func exactly(v py.Value, p []py.Value) py.Value {
	next := py.Iter(v)
	for range py.NeedInt(p[0]) {
		if !anyOf(next, py.Truthy) {
			return false
		}
	}
	return !anyOf(next, py.Truthy)
}

func flatten(into []py.Value, v, levels py.Value, keepNulls bool, seen map[py.Value]bool) []py.Value {
	if seen[v] || py.TypeName(v) == "tuple" && len(seen) > 0 || len(seen) > py.MaxItems {
		panic(py.Decline("flattening a tuple, or what has one list twice,")) // Salt takes that for a cycle
	}
	seen[v] = true
	nulls := py.NewTuple(nil, "None", "null")
	for item := range py.Each(v) {
		switch {
		case !keepNulls && py.Contains(nulls, item):
		case isIterable(item) && levels == nil:
			into = flatten(into, item, nil, keepNulls, seen)
		case isIterable(item) && py.Compare(">=", levels, int64(1)):
			into = flatten(into, item, py.Binary("-", py.ToInt(levels), int64(1)), keepNulls, seen)
		default:
			into = append(into, item)
		}
	}
	return into
}

func compareLists(old py.Value, p []py.Value) py.Value {
	result := new(py.Dict)
	for _, side := range [][3]py.Value{{"new", p[0], old}, {"old", old, p[0]}} {
		has := membership(side[2])
		for item := range py.Each(side[1]) {
			if !has(item) {
				py.CallMethod(py.CallMethod(result, "setdefault", side[0], py.NewList()), "append", item)
			}
		}
	}
	return result
}

func toEntries(v py.Value) py.Value {
	entries := py.NewList()
	add := func(key, value py.Value) {
		entries.Items = append(entries.Items, py.NewDict("key", key, "value", value))
	}
	if list, ok := v.(*py.List); ok {
		for i, item := range list.Items {
			add(int64(i), item)
		}
		return entries
	}
	for key, value := range py.NeedDict(v).All() {
		add(key, value)
	}
	return entries
}

func methodCall(_ *jinja.Run, v py.Value, a py.Args) py.Value {
	if len(a.Pos) == 0 || py.NeedText(a.Pos[0]) == "" || py.Str(a.Pos[0])[0] == '_' {
		panic(py.Decline("method_call without the name of a public method first"))
	}
	method, ok := py.Attr(v, py.Str(a.Pos[0]))
	if !ok {
		py.Known(v)
		return nil
	}
	return py.Call(method, py.Args{Pos: a.Pos[1:], Named: a.Named})
}

func zip(longest bool) jinja.Filter {
	return func(r *jinja.Run, v py.Value, a py.Args) py.Value {
		fill := py.Args{Named: a.Named}.Bind("fillvalue", nil, "strict", nil)
		if a.Named != nil && (!longest || a.Named.Has("strict")) {
			panic(py.Decline("this option of zip"))
		}
		columns := []py.Next{py.Iter(v)}
		for _, more := range a.Pos {
			columns = append(columns, py.Iter(more))
		}
		return &py.Iterator{Next: func() (py.Value, bool) {
			r.Budget().Step()
			row, some := make([]py.Value, len(columns)), false
			for i, next := range columns {
				item, ok := next()
				if row[i], some = item, some || ok; !ok && !longest {
					return nil, false
				} else if !ok {
					row[i] = fill[0]
				}
			}
			return py.NewTuple(row...), some
		}}
	}
}

func product(r *jinja.Run, v py.Value, a py.Args) py.Value {
	if a.Named != nil {
		panic(py.Decline("the options of product"))
	}
	rows := []py.Value{py.NewTuple()}
	for _, factor := range append([]py.Value{v}, a.Pos...) {
		items := py.Collect(factor)
		py.CheckItems(py.Product(len(rows), len(items)))
		r.Budget().Spend(py.Product(py.Product(len(rows), len(items)), 64+16*len(a.Pos)))
		var longer []py.Value
		for _, row := range rows {
			for _, item := range items {
				longer = append(longer, py.Binary("+", row, py.NewTuple(item)))
			}
		}
		rows = longer
	}
	return &py.Iterator{Next: py.Over(rows)}
}
