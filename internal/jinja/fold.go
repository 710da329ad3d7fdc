package jinja

import (
	"errors"
	"math"

	"github.com/saltwire/saltwire/internal/py"
)

// Jinja evaluates what is constant while it compiles, and writes the result into
// its code as a literal. That shows: in what is shared, and in some errors.

// maxFolded bounds the bytes that the constant expressions of a template make.
const maxFolded = 256 << 20

func literal(v py.Value) operand {
	if f, ok := v.(float64); ok && (math.IsInf(f, 0) || math.IsNaN(f)) {
		panic(py.Decline("the constant %s", py.FloatText(f))) // which is no literal in Python
	}
	return operand{func(*frame) py.Value { return v }, true}
}

// try evaluates a constant expression. It reports false if that fails, or is declined, which counts only if it is reached.
func (c *compiler) try(at site, code expr) (v py.Value, ok bool) {
	c.folding.escaping = at.escaping
	err := py.Try(func() { v = code(&frame{run: &c.folding}) })
	if e, failed := errors.AsType[*py.Error](err); failed && e.Class == py.TooLarge {
		panic(e)
	} else if c.folding.budget.bytes > maxFolded {
		panic(py.Exceed("the constants make more than %d MiB of values", maxFolded>>20))
	}
	return v, err == nil
}

func (c *compiler) fold(at site, code expr, constant bool) operand {
	if !constant {
		return operand{eval: code}
	}
	v, ok := c.try(at, code)
	if !ok {
		return operand{eval: code}
	}
	if fresh, ok := c.rewritten(v, new(py.Walk)); ok {
		return operand{fresh, true}
	}
	return operand{code, true}
}

// unguarded is fold where Jinja's compiler may fail with the expression, even if that is never reached.
func (c *compiler) unguarded(at site, code expr, constant bool) operand {
	o := c.fold(at, code, constant)
	if constant && !o.constant {
		panic(py.Decline("a constant expression that fails"))
	}
	return o
}

func (c *compiler) decide(at site, test operand) bool {
	return c.unguarded(at, func(f *frame) py.Value { return py.Truthy(test.eval(f)) }, true).eval(nil) == true
}

// rewritten returns the code that makes a value as its literal would: with nothing shared.
func (c *compiler) rewritten(v py.Value, w *py.Walk) (expr, bool) {
	items, isSequence := py.AsItems(v)
	build := func(parts []py.Value) py.Value { return py.NewList(parts...) }
	switch v := v.(type) {
	case *py.Dict:
		for key, value := range v.All() {
			items = append(items, key, value)
		}
		build = func(parts []py.Value) py.Value { return py.NewDict(parts...) }
	case *py.Tuple:
		if v.Fields != nil {
			return nil, false
		}
		build = func(parts []py.Value) py.Value { return py.NewTuple(parts...) }
	case py.Object, py.Bytes:
		return nil, false
	default:
		if !isSequence {
			return literal(v).eval, true
		}
	}
	w.Enter(len(items))
	defer w.Leave()
	c.folding.budget.Spend(4 * itemSize * len(items))
	parts := make([]expr, len(items))
	for i, item := range items {
		var ok bool
		if parts[i], ok = c.rewritten(item, w); !ok {
			return nil, false
		}
	}
	return func(f *frame) py.Value { return f.run.made(build(evaluate(f, parts))) }, true
}
