package jinja

import (
	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

type assignment func(*frame, py.Value)

// store returns the code that sets a variable of this scope.
func (c *compiler) store(at site, name string, export bool) assignment {
	slot := at.byName[name].slot
	if !at.top {
		return func(f *frame, v py.Value) { f.slots[slot] = v }
	}
	export = export && name[0] != '_'
	return func(f *frame, v py.Value) {
		f.slots[slot] = v
		f.scope.set(name, v, export)
	}
}

func (c *compiler) target(at site, e *syntax.Expr) assignment {
	switch e.Kind {
	case syntax.Tuple:
		parts := make([]assignment, len(e.Parts))
		for i, part := range e.Parts {
			parts[i] = c.target(at, part)
		}
		return func(f *frame, v py.Value) {
			for i, item := range py.Unpack(v, len(parts)) {
				parts[i](f, item)
			}
		}
	case syntax.StoreAttr:
		owner := c.expr(at, e.Parts[0])
		return func(f *frame, v py.Value) {
			switch owner := owner(f).(type) {
			case *namespace:
				owner.attrs.Set(e.Name, v)
			default:
				panic(py.Decline("setting an attribute of a %s", py.TypeName(owner)))
			}
		}
	}
	return c.store(at, e.Name, true)
}

func (c *compiler) set(at site, s *syntax.Stmt) stmt {
	var owners []expr
	s.Targets[0].Walk(func(e *syntax.Expr) {
		if e.Kind == syntax.StoreAttr {
			owners = append(owners, c.expr(at, e.Parts[0]))
		}
	})
	assign, value := c.target(at, s.Targets[0]), c.expr(at, s.Values[0])
	return func(f *frame) flow {
		for _, owner := range owners {
			if _, ok := owner(f).(*namespace); !ok {
				panic(py.Raise("TemplateRuntimeError", "cannot assign attribute on non-namespace object"))
			}
		}
		assign(f, value(f))
		return onward
	}
}

// captured compiles a set or filter block.
func (c *compiler) captured(at site, s *syntax.Stmt) stmt {
	inner := at.inner(at.fn)
	inner.buffered = true
	inner.analyse(s.Body, false)
	use := func(f *frame, v py.Value) { f.write(blockText(v)) }
	if s.Kind == syntax.SetBlock {
		assign := c.target(at, s.Targets[0])
		inner.quiet, use = false, func(f *frame, v py.Value) { assign(f, f.run.safe(v)) }
	} else {
		inner.note(false, s.Expr)
	}
	// The text waits for its filter in a variable that no template can name.
	slot := inner.declare("").slot
	inner.byName[""].stored = false
	body, value := c.body(inner, s.Body), c.expr(inner, s.Expr)
	here := c.place(s.Line)
	return inner.enclosing(func(f *frame) flow {
		text, how := f.capture(body)
		if f.slots[slot], f.run.at = text, here; inner.escaping {
			f.slots[slot] = py.Markup(text)
		}
		if how == onward {
			use(f, value(f))
		}
		return how
	})
}

func (c *compiler) with(at site, s *syntax.Stmt) stmt {
	inner := at.inner(at.fn)
	inner.note(false, s.Targets...)
	inner.analyse(s.Body, false)
	targets, values := make([]assignment, len(s.Targets)), c.exprs(at, s.Values)
	for i, target := range s.Targets {
		targets[i] = c.target(inner, target)
	}
	body := c.body(inner, s.Body)
	return inner.enclosing(func(f *frame) flow {
		for i, assign := range targets {
			assign(f, values[i](f))
		}
		return body(f)
	})
}
