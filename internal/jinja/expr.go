package jinja

import (
	"strings"

	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

// operand is a compiled expression.
type operand struct {
	eval expr
	// constant says that Jinja can evaluate it while compiling. It then does not fail.
	constant bool
}

// expr compiles an expression. Nil stands for the text of the set or filter block that is open.
func (c *compiler) expr(at site, e *syntax.Expr) expr { return c.operand(at, e).eval }

func (c *compiler) exprs(at site, list []*syntax.Expr) []expr {
	code, _ := c.operands(at, list)
	return code
}

// operands compiles some expressions, and reports whether all are constant. An absent one gives None.
func (c *compiler) operands(at site, list []*syntax.Expr) (code []expr, constant bool) {
	code, constant = make([]expr, len(list)), true
	for i, e := range list {
		o := literal(nil)
		if e != nil {
			o = c.operand(at, e)
		}
		code[i], constant = o.eval, constant && o.constant
	}
	return code, constant
}

func evaluate(f *frame, code []expr) []py.Value {
	values := make([]py.Value, len(code))
	for i, e := range code {
		values[i] = e(f)
	}
	return values
}

func (c *compiler) operand(at site, e *syntax.Expr) operand {
	if e == nil {
		return operand{eval: at.reader(at.byName[""])}
	}
	c.line = e.Line
	switch e.Kind {
	case syntax.Const:
		return literal(e.Value)
	case syntax.Load, syntax.Store:
		return operand{eval: c.variable(at, e.Name)}
	case syntax.Call:
		return operand{eval: c.call(at, e, nil)}
	case syntax.Filter, syntax.Test:
		return c.filter(at, e)
	case syntax.Cond:
		return c.condition(at, e)
	case syntax.Binary:
		return c.binary(at, e)
	}
	parts, constant := c.operands(at, e.Parts)
	switch e.Kind {
	case syntax.List:
		return operand{func(f *frame) py.Value { return f.run.made(py.NewList(evaluate(f, parts)...)) }, constant}
	case syntax.Tuple:
		return operand{func(f *frame) py.Value { return f.run.made(py.NewTuple(evaluate(f, parts)...)) }, constant}
	case syntax.Dict:
		return c.unguarded(at, func(f *frame) py.Value { return f.run.made(py.NewDict(evaluate(f, parts)...)) }, constant)
	case syntax.Concat:
		return c.unguarded(at, concat(parts, at.escaping, constant), constant)
	case syntax.Slice:
		return c.slice(at, parts, constant)
	}
	return c.fold(at, operation(e, parts), constant)
}

func operation(e *syntax.Expr, parts []expr) expr {
	first, name := parts[0], e.Name
	switch {
	case e.Kind == syntax.Attr:
		return func(f *frame) py.Value { return f.run.Attr(first(f), name) }
	case e.Kind == syntax.Item:
		return func(f *frame) py.Value { return f.run.Item(first(f), parts[1](f)) }
	case e.Kind == syntax.Unary && name == "not":
		return func(f *frame) py.Value { return !py.Truthy(first(f)) }
	case e.Kind == syntax.Unary:
		return func(f *frame) py.Value { return py.Unary(name, first(f)) }
	}
	return func(f *frame) py.Value {
		left := first(f)
		for i, op := range e.Names {
			right := parts[i+1](f)
			if !compare(op, left, right) {
				return false
			}
			left = right
		}
		return true
	}
}

func compare(op string, a, b py.Value) bool {
	switch op {
	case "==", "!=":
		return py.Equal(a, b) == (op == "==")
	case "in", "not in":
		return py.Contains(b, a) == (op == "in")
	}
	return py.Compare(op, a, b)
}

func (c *compiler) variable(at site, name string) expr {
	sym := at.find(name)
	if sym == nil {
		panic(py.Decline("the variable %s in the filter of a set block", name)) // Jinja's compiler overlooks it
	}
	read, hint := at.reader(sym), "'"+name+"' is undefined"
	leaks := sym.origin == parameter && (!at.defaults || sym.fn != at.fn)
	return func(f *frame) py.Value {
		v := read(f)
		if v != missing {
			return v
		} else if leaks {
			panic(py.Decline("the variable %s, after its loop or block has ended,", name))
		}
		return f.run.undefined(hint)
	}
}

func concat(parts []expr, escaping, constant bool) expr {
	return func(f *frame) py.Value {
		values := evaluate(f, parts)
		text, safe := py.Str, false
		for _, v := range values {
			if _, ok := v.(py.Markup); ok && escaping && !constant {
				text, safe = func(v py.Value) string { return string(py.Escape(softText(v))) }, true
			}
		}
		var out strings.Builder
		for _, v := range values {
			out.WriteString(text(v))
			py.CheckSize(out.Len())
		}
		if safe {
			return f.run.made(py.Markup(out.String()))
		}
		return f.run.made(out.String())
	}
}

func (c *compiler) binary(at site, e *syntax.Expr) operand {
	left, right, op := c.operand(at, e.Parts[0]), c.operand(at, e.Parts[1]), e.Name
	if op == "and" || op == "or" {
		if left.constant {
			if c.decide(at, left) == (op == "or") {
				return left
			}
			return right
		}
		return operand{eval: func(f *frame) py.Value {
			if v := left.eval(f); py.Truthy(v) == (op == "or") {
				return v
			}
			return right.eval(f)
		}}
	}
	o := c.fold(at, func(f *frame) py.Value { return f.run.made(py.Binary(op, left.eval(f), right.eval(f))) }, left.constant && right.constant)
	if op == "**" && left.constant && !o.constant {
		if base, _ := c.try(at, left.eval); py.IsNumber(base) && py.Repr(base)[0] == '-' {
			panic(py.Decline("a power of a negative constant")) // Jinja writes it without brackets
		}
	}
	return o
}

func (c *compiler) condition(at site, e *syntax.Expr) operand {
	at.soft = true
	test, value := c.operand(at, e.Parts[0]), c.operand(at, e.Parts[1])
	other := operand{eval: func(*frame) py.Value {
		return &py.Undefined{Hint: "an inline if was false, and has no else", Lenient: true}
	}}
	if e.Parts[2] != nil {
		other = c.operand(at, e.Parts[2])
	}
	if test.constant {
		if c.decide(at, test) {
			return value
		}
		return other
	}
	return operand{eval: func(f *frame) py.Value {
		if py.Truthy(test.eval(f)) {
			return value.eval(f)
		}
		return other.eval(f)
	}}
}

func (c *compiler) slice(at site, parts []expr, constant bool) operand {
	o := c.fold(at, func(f *frame) py.Value {
		return f.run.made(py.Slice(parts[0](f), parts[1](f), parts[2](f), parts[3](f)))
	}, constant)
	if constant && !o.constant {
		panic(py.Decline("a slice of constants that fails")) // while compiling, Jinja takes it for undefined
	}
	return o
}
