package jinja

import (
	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

// maxLoops is below the blocks that Python lets a function nest.
const maxLoops = 17

type compiler struct {
	*Template
	line int
	// folding runs the expressions that are constant.
	folding Run
	// surely says that an "extends" has been met that is not within an "if".
	hasExtends, surely bool
}

// site is where code is compiled.
type site struct {
	*symbols
	// top says that what is set here is exported, and root that no "if" is open either.
	top, root bool
	// soft says that an unknown filter fails only if it is reached.
	soft bool
	// quiet says that nothing is printed here after an "extends".
	quiet    bool
	buffered bool
	escaping bool
	// defaults says that this is the default of a parameter, where later ones are undefined.
	defaults bool
}

// inner returns the site of a new scope within a function.
func (s site) inner(fn *function) site {
	return site{symbols: s.symbols.inner(fn), quiet: s.quiet, buffered: s.buffered, escaping: s.escaping}
}

func (s site) innerFunction() site { return s.inner(&function{outer: s.fn, slots: map[variable]int{}}) }

func newSite() site {
	return site{symbols: &symbols{fn: &function{slots: map[variable]int{}}, byName: map[string]*symbol{}}}
}

func refuse(format string, args ...any) *py.Error {
	return py.Raise("TemplateSyntaxError", format, args...)
}

func (c *compiler) template(body []*syntax.Stmt) {
	var blocks []*syntax.Stmt
	c.Static = true
	syntax.Walk(body, func(s *syntax.Stmt) bool {
		c.line, c.hasExtends, c.Static = s.Line, c.hasExtends || s.Kind == syntax.Extends, c.Static && s.Kind == syntax.Text
		if s.Kind == syntax.Block {
			if _, twice := c.blocks[s.Name]; twice {
				panic(refuse("block %q defined twice", s.Name))
			}
			blocks, c.blocks[s.Name] = append(blocks, s), nil
		}
		return true
	}, func(*syntax.Expr) {})
	at := newSite()
	at.top, at.root, at.quiet = true, true, c.hasExtends
	c.root = c.function(at, body, "")
	for _, block := range blocks {
		c.blocks[block.Name] = c.function(newSite(), block.Body, block.Name)
	}
}

// function compiles the template itself, or one of its blocks.
func (c *compiler) function(at site, body []*syntax.Stmt, block string) *function {
	var self, super *symbol
	if reads(body, "self") {
		self = at.declare("self")
	}
	if block != "" && reads(body, "super") {
		super = at.declare("super")
	}
	at.analyse(body, false)
	code := at.entered(c.body(at, body))
	at.fn.body = func(f *frame) flow {
		if self != nil {
			f.slots[self.slot] = &selfReference{f.run, f.scope}
		}
		if super != nil {
			f.slots[super.slot] = f.scope.super(f.run, block, at.fn)
		}
		return code(f)
	}
	return at.fn
}

func (c *compiler) place(line int) *place { return &place{c.name, line} }

func (c *compiler) body(at site, body []*syntax.Stmt) stmt {
	var steps []stmt
	var places []*place
	for _, s := range body {
		c.line = s.Line
		if step := c.statement(at, s); step != nil {
			steps, places = append(steps, step), append(places, c.place(s.Line))
		}
	}
	return func(f *frame) flow {
		for i, step := range steps {
			f.run.at = places[i]
			f.run.budget.Step()
			if how := step(f); how != onward {
				return how
			}
		}
		return onward
	}
}

// statement returns nil for one that has no effect.
func (c *compiler) statement(at site, s *syntax.Stmt) stmt {
	switch s.Kind {
	case syntax.Text, syntax.Print:
		return c.print(at, s)
	case syntax.Do:
		value := c.expr(at, s.Expr)
		return func(f *frame) flow { value(f); return onward }
	case syntax.If:
		return c.ifStatement(at, s)
	case syntax.For:
		return c.forStatement(at, s)
	case syntax.Break, syntax.Continue:
		if at.fn.loops == 0 {
			panic(refuse("'break' or 'continue' outside a loop"))
		} else if s.Kind == syntax.Break {
			return func(*frame) flow { return broke }
		}
		return func(*frame) flow { return continued }
	case syntax.Set:
		return c.set(at, s)
	case syntax.SetBlock, syntax.FilterBlock:
		return c.captured(at, s)
	case syntax.With:
		return c.with(at, s)
	case syntax.Autoescape:
		return c.autoescape(at, s)
	case syntax.Macro:
		macro, assign := c.macro(at, s), c.store(at, s.Name, true)
		return func(f *frame) flow { assign(f, macro(f)); return onward }
	case syntax.CallBlock:
		call := c.call(at, s.Expr, c.macro(at, s))
		return func(f *frame) flow { f.write(blockText(call(f))); return onward }
	case syntax.Block:
		return c.block(at, s)
	case syntax.Extends:
		return c.extends(at, s)
	case syntax.Include:
		return c.include(at, s)
	default:
		return c.importStatement(at, s)
	}
}

// blockText is the result of a call or filter block. Jinja fails on other values, but only if it comes to join them.
func blockText(v py.Value) string {
	text, ok := py.AsText(v)
	if !ok {
		panic(py.Decline("a block that gives a %s, not text,", py.TypeName(v)))
	}
	return text
}

func (c *compiler) print(at site, s *syntax.Stmt) stmt {
	if at.quiet && c.surely {
		return nil
	}
	text := s.Name
	code := func(f *frame) flow { f.write(text); return onward }
	if s.Kind == syntax.Print {
		value := c.expr(at, s.Expr)
		code = func(f *frame) flow {
			v := value(f)
			if _, safe := v.(py.Markup); at.escaping && !safe {
				f.write(string(escapePrinted(f.run, v)))
			} else if text, ok := py.AsText(v); ok {
				f.write(text)
			} else {
				f.write(f.run.language.Print(v))
			}
			return onward
		}
	}
	if !at.quiet {
		return code
	}
	return func(f *frame) flow {
		if f.scope.extends == nil {
			code(f)
		}
		return onward
	}
}

func (c *compiler) ifStatement(at site, s *syntax.Stmt) stmt {
	at.soft, at.root = true, false
	tests, bodies, places := make([]expr, len(s.Body)), make([]stmt, len(s.Body)), make([]*place, len(s.Body))
	for i, branch := range s.Body {
		tests[i], bodies[i], places[i] = c.expr(at, branch.Expr), c.body(at, branch.Body), c.place(branch.Line)
	}
	otherwise := c.body(at, s.Else)
	return func(f *frame) flow {
		for i, test := range tests {
			if f.run.at = places[i]; py.Truthy(test(f)) {
				return bodies[i](f)
			}
		}
		return otherwise(f)
	}
}
