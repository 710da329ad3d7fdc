package jinja

import (
	"slices"

	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

// macroCode is a compiled macro, or the body of a call block.
type macroCode struct {
	name   string
	fn     *function
	params []*symbol
	// These are nil unless the body takes them from the call.
	caller, kwargs, varargs *symbol
	readsCaller             bool
}

// macro returns the code that defines one.
func (c *compiler) macro(at site, s *syntax.Stmt) expr {
	inner := at.innerFunction()
	inner.quiet, inner.buffered = false, true
	inner.note(false, s.Targets...)
	inner.note(false, s.Values...)
	inner.analyse(s.Body, false)
	m := &macroCode{name: s.Name, fn: inner.fn, readsCaller: reads(s.Body, "caller")}
	for _, param := range s.Targets {
		m.params = append(m.params, inner.byName[param.Name])
	}
	required := len(s.Targets) - len(s.Values)
	special := func(name string) *symbol {
		switch i := slices.IndexFunc(m.params, func(p *symbol) bool { return p.name == name }); {
		case !reads(s.Body, name):
		case i < 0:
			return inner.declare(name)
		case name == "caller" && i < required:
			panic(refuse("the special argument caller must be omitted or be given a default"))
		}
		return nil
	}
	m.caller, m.kwargs, m.varargs = special("caller"), special("kwargs"), special("varargs")
	inner.defaults = true
	defaults := c.exprs(inner, s.Values)
	inner.defaults = false
	body := c.body(inner, s.Body)
	m.fn.body = inner.entered(func(f *frame) flow {
		for i, param := range m.params {
			if f.slots[param.slot] != missing {
				continue
			} else if i < required {
				f.slots[param.slot] = f.run.undefined("parameter '" + param.name + "' was not provided")
			} else {
				f.slots[param.slot] = defaults[i-required](f)
			}
		}
		return body(f)
	})
	return func(f *frame) py.Value { return &macro{m, f} }
}

type macro struct {
	*macroCode
	defined *frame
}

func (*macro) TypeName() string { return "Macro" }

func (m *macro) Repr() string {
	if m.name == "" {
		return "<Macro anonymous>"
	}
	return "<Macro '" + m.name + "'>"
}

func (m *macro) Attr(name string) (py.Value, bool) {
	switch name {
	case "name":
		if m.name == "" {
			return nil, true
		}
		return m.name, true
	case "arguments":
		names := py.NewTuple()
		for _, param := range m.params {
			names.Items = append(names.Items, param.name)
		}
		return names, true
	case "catch_kwargs":
		return m.kwargs != nil, true
	case "catch_varargs":
		return m.varargs != nil, true
	case "caller":
		return m.readsCaller, true
	case "explicit_caller":
		panic(py.Decline("a macro's attribute %s", name))
	}
	return nil, false
}

func (m *macro) Call(a py.Args) py.Value {
	var out output
	f := m.defined.inner(m.fn, &out)
	m.bind(f, a)
	if m.defined.scope != f.run.current {
		f.run.unescaped("calling the macro of another template")
	}
	f.run.nested(func() { m.fn.body(f) })
	return f.run.safe(out.String())
}

func (m *macro) bind(f *frame, a py.Args) {
	named := a.Keywords()
	for i, param := range m.params {
		if i < len(a.Pos) {
			if f.slots[param.slot] = a.Pos[i]; param.name == "caller" && m.readsCaller && len(a.Pos) < len(m.params) {
				panic(py.Raise(py.TypeError, "macro '%s' got two values for caller", m.name))
			}
		} else if value, ok := named.Delete(param.name); ok {
			f.slots[param.slot] = value
		} else {
			f.slots[param.slot] = missing
		}
	}
	if m.caller != nil {
		if f.slots[m.caller.slot], _ = named.Delete("caller"); f.slots[m.caller.slot] == nil {
			f.slots[m.caller.slot] = f.run.undefined("no caller defined")
		}
	}
	if m.kwargs != nil {
		f.slots[m.kwargs.slot] = named
	} else if named.Len() > 0 {
		panic(py.Raise(py.TypeError, "macro '%s' takes no keyword argument '%s'", m.name, py.Str(named.Keys()[0])))
	}
	if m.varargs != nil {
		f.slots[m.varargs.slot] = py.NewTuple(a.Pos[min(len(a.Pos), len(m.params)):]...)
	} else if len(a.Pos) > len(m.params) {
		panic(py.Raise(py.TypeError, "macro '%s' takes not more than %d argument(s)", m.name, len(m.params)))
	}
}
