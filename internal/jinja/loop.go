package jinja

import (
	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

// declareTargets makes the names that a loop sets its parameters.
func declareTargets(at site, s *syntax.Stmt) {
	s.Targets[0].Walk(func(e *syntax.Expr) {
		if e.Kind == syntax.Store {
			at.declare(e.Name)
		}
	})
}

// needsLoop reports whether a loop has the variable "loop".
func needsLoop(s *syntax.Stmt) (needed bool) {
	syntax.Walk([]*syntax.Stmt{s}, func(s *syntax.Stmt) bool {
		needed = needed || s.Scoped
		return true
	}, func(e *syntax.Expr) {
		if e.Kind == syntax.Store && e.Name == "loop" {
			panic(refuse("cannot assign to the special variable loop"))
		}
	})
	return needed || s.Recursive || reads(s.Body, "loop")
}

// forLoop is a compiled loop.
type forLoop struct {
	each site
	// variable is "loop", if that is needed.
	variable        *symbol
	assign          assignment
	body, otherwise stmt
	filter          func(*frame, py.Value) py.Value
	recursive       bool
	here            *place
}

func (c *compiler) forStatement(at site, s *syntax.Stmt) stmt {
	l := &forLoop{each: at.inner(at.fn), recursive: s.Recursive, here: c.place(s.Line)}
	if s.Recursive {
		l.each = at.innerFunction()
		l.each.buffered = true
	}
	if needsLoop(s) {
		l.variable = l.each.declare("loop")
	}
	declareTargets(l.each, s)
	l.each.analyse(s.Body, false)
	if s.Test != nil {
		l.filter = c.loopFilter(at, s)
	}
	if l.each.fn.loops++; l.each.fn.loops > maxLoops {
		panic(py.Decline("nesting loops deeper than %d", maxLoops))
	}
	l.assign, l.body = c.target(l.each, s.Targets[0]), l.each.entered(c.body(l.each, s.Body))
	l.each.fn.loops--
	if len(s.Else) > 0 {
		otherwise := at.inner(l.each.fn)
		otherwise.buffered = l.each.buffered
		otherwise.analyse(s.Else, false)
		l.otherwise = otherwise.enclosing(c.body(otherwise, s.Else))
	}
	items := c.expr(at, s.Expr)
	if s.Recursive {
		return func(f *frame) flow { f.write(py.Str(l.recurse(f, items(f), 0))); return onward }
	}
	return func(f *frame) flow { return l.run(f, f, items(f), 0) }
}

// loopFilter compiles the "if" of a loop into a generator.
func (c *compiler) loopFilter(at site, s *syntax.Stmt) func(*frame, py.Value) py.Value {
	inner := at.innerFunction()
	declareTargets(inner, s)
	inner.note(false, s.Test)
	enter := inner.entered(func(*frame) flow { return onward })
	assign, test, item := c.target(inner, s.Targets[0]), c.expr(inner, s.Test), c.expr(inner, s.Targets[0])
	here := c.place(s.Line)
	return func(outer *frame, items py.Value) py.Value {
		f := outer.inner(inner.fn, nil)
		return py.Generate(func() py.Next {
			enter(f)
			next := py.Iter(items)
			return func() (py.Value, bool) {
				for v, ok := next(); ok; v, ok = next() {
					f.run.at = here
					f.run.budget.Step()
					if assign(f, v); py.Truthy(test(f)) {
						return item(f), true
					}
				}
				return nil, false
			}
		})
	}
}

func (l *forLoop) recurse(outer *frame, items py.Value, depth int) py.Value {
	var out output
	outer.run.nested(func() { l.run(outer.inner(l.each.fn, &out), outer, items, depth) })
	if l.each.escaping {
		return py.Markup(out.String())
	}
	return out.String()
}

// run runs the loop in f. It is written in outer, which is f unless it is recursive.
func (l *forLoop) run(f, outer *frame, items py.Value, depth int) flow {
	if l.filter != nil {
		items = l.filter(outer, items)
	}
	next := py.Iter(items)
	var state *loop
	if l.variable != nil {
		state = &loop{run: f.run, items: items, next: next, index: -1, length: -1, depth: depth}
		if next = state.advance; l.recursive {
			state.recurse = func(items py.Value) py.Value { return l.recurse(outer, items, depth+1) }
		}
	}
	// As in Jinja, only a turn that reaches the end of the body rules out the "else".
	completed := false
	for how := onward; how != broke; {
		f.run.at = l.here
		f.run.budget.Step()
		item, ok := next()
		if !ok {
			break
		}
		if l.assign(f, item); state != nil {
			f.slots[l.variable.slot] = state
		}
		how = l.body(f)
		completed = completed || how == onward
	}
	if !l.recursive || l.otherwise != nil {
		l.each.leave(f)
	}
	if completed || l.otherwise == nil {
		return onward
	}
	return l.otherwise(f)
}

// loop is the variable of that name.
type loop struct {
	run                  *Run
	items                py.Value
	next                 py.Next
	index, length, depth int
	before, current      py.Value
	after                py.Value
	peeked               bool
	lastChanged          *py.Tuple
	recurse              func(py.Value) py.Value
}

func (*loop) TypeName() string { return "LoopContext" }

func (*loop) Describe() string { return "the variable loop" }

func (l *loop) peek() bool {
	if !l.peeked {
		l.after, l.peeked = l.next()
	}
	return l.peeked
}

func (l *loop) advance() (py.Value, bool) {
	if !l.peek() {
		return nil, false
	}
	l.index, l.before, l.current, l.peeked = l.index+1, l.current, l.after, false
	return l.current, true
}

func (l *loop) Len() int {
	if l.length >= 0 {
		return l.length
	}
	var ok bool
	if l.length, ok = py.TryLen(l.items); !ok {
		l.length = -1
		rest := py.Collect(&py.Iterator{Next: l.next})
		if l.next, l.length = py.Over(rest), len(rest)+l.index+1; l.peeked {
			l.length++
		}
	}
	return l.length
}

func (l *loop) Call(a py.Args) py.Value {
	items := a.Bind("iterable", py.Required)[0]
	if l.recurse == nil {
		panic(py.Raise(py.TypeError, "the loop must have the 'recursive' marker to be called recursively"))
	}
	return l.recurse(items)
}

func (l *loop) Attr(name string) (py.Value, bool) {
	var n int
	switch name {
	case "first":
		return l.index == 0, true
	case "last":
		return !l.peek(), true
	case "previtem":
		if l.index == 0 {
			return l.run.undefined("there is no previous item"), true
		}
		return l.before, true
	case "nextitem":
		if !l.peek() {
			return l.run.undefined("there is no next item"), true
		}
		return l.after, true
	case "cycle":
		return &py.Func{Name: name, Do: l.cycle}, true
	case "changed":
		return &py.Func{Name: name, Do: l.changed}, true
	case "index", "index0":
		n = l.index
	case "revindex", "revindex0":
		n = l.Len() - l.index - 1
	case "depth", "depth0":
		n = l.depth
	case "length":
		n = l.Len() - 1
	default:
		return nil, false
	}
	if name[len(name)-1] != '0' {
		n++
	}
	return int64(n), true
}

func (*loop) Item(py.Value) (py.Value, bool) { return nil, false }

func (l *loop) cycle(a py.Args) py.Value { return a.Only(1, len(a.Pos))[l.index%len(a.Pos)] }

func (l *loop) changed(a py.Args) py.Value {
	value := py.NewTuple(a.Only(0, len(a.Pos))...)
	if l.lastChanged != nil && py.Equal(l.lastChanged, value) {
		return false
	}
	l.lastChanged = value
	return true
}
