package jinja

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/saltwire/saltwire/internal/py"
)

const (
	// maxSteps bounds the statements, calls and turns of loops under one Budget.
	maxSteps = 20_000_000
	// maxBytes bounds all texts and lists that are made under one Budget, kept or not.
	maxBytes = 1 << 30
	// maxCalls bounds nested macros and imports, below the depth at which Python gives up.
	maxCalls = 100
	// maxLoaded is how many templates Jinja keeps. Past that it runs imports again.
	maxLoaded = 400
	itemSize  = 16
)

// Budget bounds the work of some renderings. The zero value has no context.
type Budget struct {
	steps, bytes int
	ended        atomic.Pointer[error]
}

// Watch makes renderings end with a context, until stop is called.
func (b *Budget) Watch(ctx context.Context) (stop func() bool) {
	end := func() {
		err := context.Cause(ctx)
		b.ended.Store(&err)
	}
	if ctx.Err() != nil {
		end()
	}
	return context.AfterFunc(ctx, end)
}

// Step counts one step. It fails, as the operations of package py do, past the limit or once the context has ended.
func (b *Budget) Step() {
	if b.steps++; b.steps > maxSteps {
		panic(py.Exceed("the templates take more than %d steps", maxSteps))
	}
	if err := b.ended.Load(); err != nil {
		panic(py.Interrupt(*err))
	}
}

// Spend counts bytes that have been allocated.
func (b *Budget) Spend(n int) {
	if b.bytes += n; b.bytes > maxBytes {
		panic(py.Exceed("the templates make more than %d MiB of values", maxBytes>>20))
	}
}

// size is that of a value without its parts.
func size(v py.Value) int {
	switch v := v.(type) {
	case string:
		return len(v)
	case py.Markup:
		return len(v)
	case *py.List:
		return itemSize * len(v.Items)
	case *py.Tuple:
		return itemSize * len(v.Items)
	case *py.Dict:
		return 3 * itemSize * v.Len()
	}
	return 0
}

// made counts a step, and a value that it has made.
func (r *Run) made(v py.Value) py.Value {
	r.budget.Step()
	r.budget.Spend(size(v))
	return v
}

type place struct {
	file string
	line int
}

// Run is one rendering.
type Run struct {
	env      *Environment
	language *Language
	lenient  bool
	budget   *Budget
	at       *place
	depth    int
	loaded   map[string]*loaded
	current  *scope
	// escaping says that the code that runs, or else its caller, is within "autoescape true".
	escaping bool
}

// Budget returns the one that the rendering is under.
func (r *Run) Budget() *Budget { return r.budget }

func (r *Run) undefined(hint string) py.Value { return &py.Undefined{Hint: hint, Lenient: r.lenient} }

// nested runs a macro, a block or another template.
func (r *Run) nested(f func()) {
	at := r.at
	if r.depth++; r.depth > maxCalls {
		panic(py.Decline("nesting macros or imports deeper than %d", maxCalls))
	}
	f()
	r.depth, r.at = r.depth-1, at
}

type output struct{ strings.Builder }

func (f *frame) write(s string) {
	py.CheckSize(f.out.Len() + len(s))
	f.run.budget.Spend(len(s))
	f.out.WriteString(s)
}

// frame has the variables of one call of a function.
type frame struct {
	slots []py.Value
	// outer is the frame in which the function was defined.
	outer *frame
	run   *Run
	scope *scope
	out   *output
}

// missing is in the slot of a variable that has no value.
var missing py.Value = new(struct{ _ byte })

// flow says how a statement has ended.
type flow uint8

const (
	onward flow = iota
	broke
	continued
)

type (
	expr func(*frame) py.Value
	stmt func(*frame) flow
)

// function is what Jinja makes a Python function of: a template, a block, a macro, a loop's filter, or a recursive loop.
type function struct {
	outer *function
	// slots numbers its variables. As in Jinja, sibling scopes share one for the same name.
	slots map[variable]int
	body  stmt
	// loops counts the loops that are open while it is compiled.
	loops int
}

type variable struct {
	level int
	name  string
}

// inner returns a frame for a function that was defined in f.
func (f *frame) inner(fn *function, out *output) *frame {
	f.run.budget.Step()
	return &frame{make([]py.Value, len(fn.slots)), f, f.run, f.scope, out}
}

// capture runs body with an output of its own.
func (f *frame) capture(body stmt) (string, flow) {
	outer := f.out
	f.out = new(output)
	how := body(f)
	text := f.out.String()
	f.out = outer
	return text, how
}
