package jinja

import (
	"maps"
	"slices"

	"github.com/saltwire/saltwire/internal/py"
)

// addLazyFilters adds those that return a generator, and so do nothing until it is read.
func addLazyFilters(l *Language) {
	maps.Copy(l.Filters, map[string]Filter{
		"items": Plain(items),
		"batch": With(batch, "linecount", py.Required, "fill_with", nil),
		"slice": With(columns, "slices", py.Required, "fill_with", nil),
	})
	for name, filter := range map[string]Filter{
		"map": mapped, "select": selection(true, false), "reject": selection(false, false),
		"selectattr": selection(true, true), "rejectattr": selection(false, true),
	} {
		l.Filters[name], l.Volatile[name] = filter, true
	}
}

func items(v py.Value) py.Value {
	return py.Generate(func() py.Next {
		if isUndefined(v) {
			return py.Over(nil)
		}
		return py.Iter(&py.View{Dict: py.NeedDict(v), Of: "items"})
	})
}

// transformed yields what step keeps. If v is false, prepare is not even called.
func (r *Run) transformed(v py.Value, a py.Args, prepare func() (step func(py.Value) (py.Value, bool))) py.Value {
	if a.Named != nil && (a.Named.Has("value") || a.Named.Has("context")) {
		panic(py.Raise(py.TypeError, "got multiple values for an argument"))
	}
	return py.Generate(func() py.Next {
		if !py.Truthy(v) {
			return py.Over(nil)
		}
		step, next := prepare(), py.Iter(v)
		return func() (result py.Value, found bool) {
			// A chain of generators takes as much of Python's stack as nested calls do.
			r.nested(func() {
				for item, ok := next(); ok; item, ok = next() {
					r.budget.Step()
					if result, found = step(item); found {
						return
					}
				}
			})
			return result, found
		}
	})
}

func mapped(r *Run, v py.Value, a py.Args) py.Value {
	return r.transformed(v, a, func() func(py.Value) (py.Value, bool) {
		var f func(py.Value) py.Value
		if len(a.Pos) > 0 {
			f = r.named("filter", r.language.Filters, a.Pos[0], py.Args{Pos: a.Pos[1:], Named: a.Named})
		} else {
			p := a.Bind("attribute", py.Required, "default", nil)
			f = r.getter(p[0], p[1])
		}
		return func(item py.Value) (py.Value, bool) { return f(item), true }
	})
}

func selection(keep, byAttribute bool) Filter {
	return func(r *Run, v py.Value, a py.Args) py.Value {
		return r.transformed(v, a, func() func(py.Value) (py.Value, bool) {
			get, rest := r.getter(nil, nil), a.Pos
			if byAttribute {
				if len(rest) == 0 {
					panic(py.Raise("FilterArgumentError", "missing parameter for attribute name"))
				}
				get, rest = r.getter(rest[0], nil), rest[1:]
			}
			test := func(v py.Value) py.Value { return v }
			if len(rest) > 0 {
				test = r.named("test", r.language.Tests, rest[0], py.Args{Pos: rest[1:], Named: a.Named})
			}
			return func(item py.Value) (py.Value, bool) { return item, py.Truthy(test(get(item))) == keep }
		})
	}
}

func positive(v py.Value) int {
	if n, ok := v.(int64); !ok || n < 1 || n > py.MaxItems {
		panic(py.Decline("a count that is not a positive integer"))
	}
	return py.NeedInt(v)
}

func batch(r *Run, v py.Value, p []py.Value) py.Value {
	return py.Generate(func() py.Next {
		n, next := positive(p[0]), py.Iter(v)
		item, more := next()
		return func() (py.Value, bool) {
			var row []py.Value
			for ; more && len(row) < n; item, more = next() {
				row = append(row, item)
			}
			for row != nil && p[1] != nil && len(row) < n {
				row = append(row, p[1])
			}
			return r.made(py.NewList(row...)), row != nil
		}
	})
}

func columns(r *Run, v py.Value, p []py.Value) py.Value {
	return py.Generate(func() py.Next {
		rest, n, i := py.Collect(v), positive(p[0]), -1
		each, longer := len(rest)/n, len(rest)%n
		return func() (py.Value, bool) {
			if i++; i == n {
				return nil, false
			}
			column := slices.Clone(rest[:each])
			if rest = rest[each:]; i < longer {
				column, rest = append(column, rest[0]), rest[1:]
			} else if p[1] != nil {
				column = append(column, p[1])
			}
			return r.made(py.NewList(column...)), true
		}
	})
}
