package jinja

import (
	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

// autoescape compiles a block that turns the escaping of HTML on or off. Jinja decides
// some of that where code is written, and the rest by a switch that each template
// has while it runs. So what crosses from one such place to another is declined.
func (c *compiler) autoescape(at site, s *syntax.Stmt) stmt {
	on, ok := s.Expr.Value.(bool)
	if !ok {
		panic(py.Decline("autoescape with anything but true or false"))
	}
	syntax.Walk(s.Body, func(s *syntax.Stmt) bool {
		switch s.Kind {
		case syntax.Block, syntax.Include, syntax.Import, syntax.From, syntax.Break, syntax.Continue:
			panic(py.Decline("a block, include, import, break or continue within autoescape"))
		}
		return true
	}, func(*syntax.Expr) {})
	inner := at.inner(at.fn)
	inner.escaping = on
	inner.analyse(s.Body, false)
	body := inner.enclosing(c.body(inner, s.Body))
	return func(f *frame) flow {
		before := f.run.escaping
		f.run.escaping = on
		body(f)
		f.run.escaping = before
		return onward
	}
}

// safe marks the text of a macro or block as HTML, where that is escaped.
func (r *Run) safe(v py.Value) py.Value {
	if !r.escaping {
		return v
	}
	return py.Markup(blockText(v))
}

// unescaped declines what Jinja does differently where HTML is escaped.
func (r *Run) unescaped(what string) {
	if r.escaping {
		panic(py.Decline("%s within autoescape", what))
	}
}

func escapePrinted(r *Run, v py.Value) py.Markup {
	switch v.(type) {
	case *py.Dict, *py.List, *py.Tuple:
		r.unescaped("printing a list or dict") // Jinja escapes a constant one before Salt lays it out
	}
	return py.Escape(v)
}
