package jinja

import (
	"maps"
	"slices"

	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

// origin says what a variable holds when its scope is entered.
type origin uint8

const (
	unset origin = iota
	fromContext
	fromOuter
	parameter
)

type symbol struct {
	origin
	name   string
	fn     *function
	slot   int
	outer  *symbol // for fromOuter
	stored bool
}

// symbols are the variables of one scope. Jinja decides where each comes from
// before it runs anything, by whether the scope first reads it or first sets it.
type symbols struct {
	outer  *symbols
	fn     *function
	level  int
	byName map[string]*symbol
	list   []*symbol
}

func (s *symbols) inner(fn *function) *symbols {
	return &symbols{outer: s, fn: fn, level: s.level + 1, byName: map[string]*symbol{}}
}

func (s *symbols) find(name string) *symbol {
	for ; s != nil; s = s.outer {
		if sym := s.byName[name]; sym != nil {
			return sym
		}
	}
	return nil
}

// define returns the scope's own variable of a name, which has this origin if it is new.
func (s *symbols) define(name string, from origin) *symbol {
	if sym := s.byName[name]; sym != nil {
		return sym
	}
	slot, ok := s.fn.slots[variable{s.level, name}]
	if !ok {
		slot = len(s.fn.slots)
		s.fn.slots[variable{s.level, name}] = slot
	}
	sym := &symbol{origin: from, name: name, fn: s.fn, slot: slot}
	s.byName[name], s.list = sym, append(s.list, sym)
	return sym
}

func (s *symbols) declare(name string) *symbol {
	sym := s.define(name, parameter)
	sym.origin, sym.stored = parameter, true
	return sym
}

func (s *symbols) store(name string, conditional bool) {
	switch outer := s.outer.find(name); {
	case s.byName[name] != nil:
	case outer != nil:
		s.define(name, fromOuter).outer = outer
	case conditional:
		s.define(name, fromContext)
	default:
		s.define(name, unset)
	}
	s.byName[name].stored = true
}

func (s *symbols) note(conditional bool, exprs ...*syntax.Expr) {
	for _, e := range exprs {
		e.Walk(func(e *syntax.Expr) {
			switch {
			case e.Kind == syntax.Param:
				s.declare(e.Name)
			case e.Kind == syntax.Store:
				s.store(e.Name, conditional)
			case e.Kind == syntax.Load && s.find(e.Name) == nil:
				s.define(e.Name, fromContext)
			}
		})
	}
}

// analyse notes the variables of statements, without those of the scopes that they open.
func (s *symbols) analyse(body []*syntax.Stmt, conditional bool) {
	for _, st := range body {
		switch st.Kind {
		case syntax.If, syntax.Branch:
			s.note(conditional, st.Expr)
			s.analyse(st.Body, true)
			s.analyse(st.Else, true)
		case syntax.Set, syntax.SetBlock:
			s.note(conditional, st.Values...)
			s.note(conditional, st.Targets...)
		case syntax.With:
			s.note(conditional, st.Values...)
		case syntax.Macro, syntax.Import:
			s.note(conditional, st.Expr)
			s.store(st.Name, conditional)
		case syntax.Autoescape:
		default:
			s.note(conditional, st.Expr)
			for pair := range slices.Chunk(st.Imports, 2) {
				s.store(pair[1], conditional)
			}
		}
	}
}

// reads reports whether statements read a name before they set it. Blocks do not count.
func reads(body []*syntax.Stmt, name string) bool {
	var first *syntax.Expr
	syntax.Walk(body, func(s *syntax.Stmt) bool { return first == nil && s.Kind != syntax.Block }, func(e *syntax.Expr) {
		if first == nil && e.Name == name && (e.Kind == syntax.Load || e.Kind == syntax.Store || e.Kind == syntax.Param) {
			first = e
		}
	})
	return first != nil && first.Kind == syntax.Load
}

// reader returns the code that reads a variable's slot from within this scope.
func (s *symbols) reader(sym *symbol) expr {
	hops, slot := 0, sym.slot
	for fn := s.fn; fn != sym.fn; fn = fn.outer {
		hops++
	}
	return func(f *frame) py.Value {
		for range hops {
			f = f.outer
		}
		return f.slots[slot]
	}
}

// entered returns body with the code that gives the variables their first values.
func (s *symbols) entered(body stmt) stmt {
	var slots []int
	var sources []expr
	for _, sym := range s.list {
		source := func(*frame) py.Value { return missing }
		switch sym.origin {
		case parameter:
			continue
		case fromContext:
			source = func(f *frame) py.Value { return f.scope.resolve(sym.name) }
		case fromOuter:
			source = s.reader(sym.outer)
		}
		slots, sources = append(slots, sym.slot), append(sources, source)
	}
	if slots == nil {
		return body
	}
	return func(f *frame) flow {
		for i, slot := range slots {
			f.slots[slot] = sources[i](f)
		}
		return body(f)
	}
}

// leave empties the variables, which a macro that outlives the scope can tell.
func (s *symbols) leave(f *frame) {
	for _, sym := range s.list {
		f.slots[sym.slot] = missing
	}
}

// enclosing returns body between the entry into the scope and the exit from it.
func (s *symbols) enclosing(body stmt) stmt {
	body = s.entered(body)
	return func(f *frame) flow {
		how := body(f)
		if how == onward {
			s.leave(f)
		}
		return how
	}
}

// snapshot returns the code that collects all that another template sees "with context".
func (s *symbols) snapshot() func(*frame) *Vars {
	return func(f *frame) *Vars {
		values := map[string]py.Value{}
		maps.Copy(values, f.scope.vars)
		for level := s; level != nil; level = level.outer {
			for _, sym := range level.list {
				if !sym.stored {
					continue
				}
				if value := s.reader(s.find(sym.name))(f); value != missing {
					values[sym.name] = value
				}
			}
		}
		f.run.budget.Spend(3 * itemSize * len(values))
		return &Vars{values, f.scope.parent}
	}
}
