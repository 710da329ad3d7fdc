package jinja

import (
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

// arguments compiles those of a call, a filter or a test, and reports whether all are constant.
func (c *compiler) arguments(at site, e *syntax.Expr, caller expr) (func(*frame) py.Args, bool) {
	parts, constant := c.operands(at, e.Parts[1:])
	positional, _, star, stars := e.Args()
	names, values := e.Names, slices.Clip(parts[len(positional):len(parts)-2])
	if slices.ContainsFunc(names, func(name string) bool {
		return strings.HasPrefix(name, "__") || name == "_loop_vars" || name == "_block_vars" || name == "caller" && caller != nil
	}) || stars != nil && slices.ContainsFunc(names, isPythonKeyword) {
		panic(py.Decline("one of the keywords %s", strings.Join(names, ", ")))
	}
	if caller != nil {
		names, values = append(slices.Clip(names), "caller"), append(values, caller)
	}
	return func(f *frame) (a py.Args) {
		if len(positional) > 0 {
			a.Pos = evaluate(f, parts[:len(positional)])
		}
		if star != nil {
			a.Pos = append(a.Pos, py.Collect(parts[len(parts)-2](f))...)
		}
		for i, name := range names {
			addKeyword(&a, name, values[i](f))
		}
		if stars != nil {
			for name, value := range py.NeedDict(parts[len(parts)-1](f)).All() {
				addKeyword(&a, name, value)
			}
		}
		return a
	}, constant && stars == nil
}

func isPythonKeyword(name string) bool {
	return strings.Contains(" False None True and as assert async await break class continue def del elif else except finally for from "+
		"global if import in is lambda nonlocal not or pass raise return try while with yield ", " "+name+" ")
}

func addKeyword(a *py.Args, name, value py.Value) {
	if a.Named == nil {
		a.Named = new(py.Dict)
	}
	if py.NeedText(name); !a.Named.Set(name, value) {
		panic(py.Raise(py.TypeError, "got multiple values for keyword argument '%s'", py.Str(name)))
	}
}

// call compiles a call. That of a call block has the code that defines its caller.
func (c *compiler) call(at site, e *syntax.Expr, caller expr) expr {
	function := c.expr(at, e.Parts[0])
	arguments, _ := c.arguments(at, e, caller)
	here := c.place(e.Line)
	return func(f *frame) py.Value {
		fn, a := function(f), arguments(f)
		f.run.at = here
		f.run.budget.Step()
		m, ok := fn.(*py.Method)
		if !ok {
			result := py.Call(fn, a)
			if fn == dictFunction {
				f.run.made(result)
			}
			return result // others count what they make themselves
		}
		before := size(m.Self)
		result := m.Call(a)
		if f.run.budget.Spend(max(0, size(m.Self)-before)); m.Name == "get" || m.Name == "setdefault" {
			return result
		}
		return f.run.made(result)
	}
}

func (c *compiler) filter(at site, e *syntax.Expr) operand {
	kind, table, name := "filter", c.language.Filters, e.Name
	if e.Kind == syntax.Test {
		kind, table = "test", c.language.Tests
	}
	value := c.operand(at, e.Parts[0])
	arguments, constant := c.arguments(at, e, nil)
	filter, known := table[name]
	if c.line = e.Line; !known && !at.soft {
		panic(lacking(kind, name)) // a site's own modules may add it to Salt
	}
	here := c.place(e.Line)
	return c.fold(at, func(f *frame) py.Value {
		v, a := value.eval(f), arguments(f)
		if f.run.at = here; filter == nil {
			panic(lacking(kind, name))
		}
		return f.run.apply(filter, v, a)
	}, constant && value.constant && filter != nil && !c.language.Volatile[name])
}

func lacking(kind, name string) *py.Error { return py.Decline("the %s %s", kind, name) }

func (r *Run) apply(filter Filter, v py.Value, a py.Args) py.Value {
	result := filter(r, v, a)
	if r.budget.Step(); result != v {
		r.budget.Spend(size(result))
	}
	return result
}

// named returns a function that applies the filter or test that a value names.
func (r *Run) named(kind string, table map[string]Filter, name py.Value, a py.Args) func(py.Value) py.Value {
	return func(v py.Value) py.Value {
		filter := table[py.NeedText(name)]
		if filter == nil {
			panic(lacking(kind, py.Str(name)))
		}
		return r.apply(filter, v, a)
	}
}
