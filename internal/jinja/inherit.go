package jinja

import (
	"maps"
	"slices"

	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

func (c *compiler) extends(at site, s *syntax.Stmt) stmt {
	if !at.top {
		panic(refuse("cannot use extend from a non top-level scope"))
	}
	name := c.expr(at, s.Expr)
	c.surely = c.surely || at.root
	return func(f *frame) flow {
		if f.scope.extends != nil {
			panic(py.Raise("TemplateRuntimeError", "extended multiple times"))
		}
		f.scope.extends = f.run.mustLoad(name(f)).Template
		f.scope.inherit(f.scope.extends)
		return onward
	}
}

func (c *compiler) block(at site, s *syntax.Stmt) stmt {
	snapshot := at.snapshot()
	return func(f *frame) flow {
		blocks, within := f.scope.blocks[s.Name], f.scope
		switch f.run.unescaped("a block"); {
		case at.top && within.extends != nil:
			return onward
		case s.Required && len(blocks) <= 1:
			panic(py.Raise("TemplateRuntimeError", "required block '%s' not found", s.Name))
		case s.Scoped:
			within = &scope{parent: snapshot(f), blocks: maps.Clone(within.blocks)}
		}
		f.run.enter(blocks[0], within, f.out)
		return onward
	}
}

// blockReference is a block that can be called.
type blockReference struct {
	run   *Run
	scope *scope
	name  string
	depth int
}

func (s *scope) super(r *Run, name string, current *function) py.Value {
	return (&blockReference{r, s, name, slices.Index(s.blocks[name], current)}).super()
}

func (b *blockReference) super() py.Value {
	if b.depth+1 >= len(b.scope.blocks[b.name]) {
		return b.run.undefined("there is no parent block called '" + b.name + "'")
	}
	return &blockReference{b.run, b.scope, b.name, b.depth + 1}
}

func (*blockReference) TypeName() string { return "BlockReference" }

func (b *blockReference) Attr(name string) (py.Value, bool) {
	if name == "super" {
		return b.super(), true
	}
	return b.name, name == "name"
}

func (b *blockReference) Call(a py.Args) py.Value {
	a.Only(0, 0)
	b.run.unescaped("a block")
	var out output
	b.run.enter(b.scope.blocks[b.name][b.depth], b.scope, &out)
	return out.String()
}

// selfReference is the variable "self", which has the blocks.
type selfReference struct {
	run   *Run
	scope *scope
}

func (*selfReference) TypeName() string { return "TemplateReference" }

func (*selfReference) Describe() string { return "the variable self" }

func (*selfReference) Attr(string) (py.Value, bool) { return nil, false }

func (s *selfReference) Item(key py.Value) (py.Value, bool) {
	name := py.NeedText(key)
	return &blockReference{s.run, s.scope, name, 0}, s.scope.blocks[name] != nil
}
