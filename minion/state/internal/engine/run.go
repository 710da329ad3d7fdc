// Package engine checks a list of states whole, and then runs it as Salt 3008 does.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/minion/state/internal/source"
	"github.com/saltwire/saltwire/payload"
)

// A Definition is a state function, such as file.managed.
type Definition struct {
	// Prepare reads the arguments. It changes nothing.
	Prepare func(a *Args) Step
	// OnHost says that it needs HostAccess.
	OnHost bool
	// Reacts says that its steps have a Watch.
	Reacts bool
}

// A Step is a state that is ready to run.
type Step struct {
	// Apply changes nothing in a dry run.
	Apply func(dry bool) Result
	// Watch is called after an Apply without changes, if a watched state had some. It gets those states.
	Watch func(dry bool, changed []*compile.Chunk) Result
	// Check, if set, looks for further things that are lacking. It is called when all states are prepared.
	Check func()
	// OwnCheckCmd says that it reads check_cmd itself.
	OwnCheckCmd bool
}

// Run is one run of states, for one goroutine.
type Run struct {
	// Ctx has the run's pillar and options.
	Ctx    context.Context
	Parts  *builtin.Parts
	Source *source.Source
	// Find returns the definition of a function such as "file.managed".
	Find func(name string) (Definition, bool)
	// DryRun is Salt's test. Events is state_events. LockEnv is lock_saltenv.
	DryRun, FailHard, Events, LockEnv bool
	// JID goes into the tags of events. It may be empty.
	JID string
	// Lacking lists what keeps the run from starting.
	Lacking []string
	// Chunks are all its states.
	Chunks []*compile.Chunk

	plans  map[*compile.Chunk]*plan
	trials results
	count  int64
	depth  int
	shared map[any]any
	// retcode is the last that a function has set. Salt keeps one for the whole run.
	retcode int
}

// A plan is a step with the arguments that every state takes.
type plan struct {
	Step
	conditions
	retry *retry
}

// Prepare reads the arguments of all states, and adds to Lacking.
func (r *Run) Prepare(chunks []*compile.Chunk) {
	r.Chunks, r.plans = chunks, make(map[*compile.Chunk]*plan, len(chunks))
	var checks []func()
	for _, c := range chunks {
		if r.plans[c] != nil {
			continue
		}
		a, p := &Args{Chunk: c, Run: r, Env: "base"}, new(plan)
		if r.plans[c] = p; c.Data.Has("__env__") {
			a.Env = py.Str(c.Data.Get("__env__"))
		}
		if c.Data.Has("saltenv") && !r.LockEnv {
			a.Env = py.Str(c.Data.Get("saltenv"))
		}
		if err := py.Try(func() { r.prepare(a, p) }); err != nil {
			a.Lack("%v", err)
		} else if p.Check != nil {
			checks = append(checks, p.Check)
		}
	}
	r.Source.Prefetch()
	for _, check := range checks {
		check()
	}
}

func (r *Run) prepare(a *Args, p *plan) {
	d, ok := r.Find(a.Module + "." + a.Fun)
	if !ok {
		a.Lack("this minion lacks the state")
		return
	} else if d.OnHost && !r.Parts.Functions.HostAccess {
		a.Lack("the state needs HostAccess")
		return
	} else if d.OnHost && r.Parts.Functions.IsDisabled(a.Module) {
		a.Lack("the module %s is disabled", a.Module)
		return
	}
	for key, value := range a.Data.All() {
		if name := py.Str(key); slices.Contains(lackingKeys, name) {
			a.Value(name)
			a.Lack("the argument %s is not supported", name)
		} else if hasSlot(value, 3) {
			a.Lack("the argument %s has a slot, which is not supported", name)
		}
	}
	a.Only("parallel", false)
	p.Step = d.Prepare(a)
	for name := range a.Rest() {
		a.Lack("the argument %s is not supported", name)
	}
	// Salt applies these to every command that the state runs, however deep.
	for _, name := range []string{"runas", "umask"} {
		if a.Data.Get(name) != nil && a.Module != "cmd" && a.Module != "test" {
			a.Lack("the argument %s is not supported", name)
		}
	}
	p.conditions, p.retry = readConditions(a, p.OwnCheckCmd), readRetry(a)
	for _, item := range listed(a.Data.Get("listen_in")) {
		if _, ok := item.(*py.Dict); !ok || a.List("listen_in") == nil {
			a.Refuse("listen_in", "a list of maps such as 'service: nginx'")
		}
	}
}

func callOf(fun string, args py.Args) job.Call {
	var items []payload.Raw
	for _, arg := range args.Pos {
		items = append(items, py.ToRaw(arg))
	}
	if args.Named != nil {
		items = append(items, new(payload.Builder).Copy(py.ToRaw(args.Named)).Bool(job.KeywordMark, true).Build())
	}
	return job.Call{Fun: fun, Args: payload.List(items...)}
}

// raised is the error of a function, in Salt's words for it.
type raised struct {
	text     string
	declined bool
}

func (e raised) Error() string { return e.text }

// IsDeclined reports whether Salt's function might have succeeded where [Run.Call] has failed.
func IsDeclined(err error) bool {
	e, _ := errors.AsType[raised](err)
	return e.declined
}

// Call calls one of the minion's functions.
func (r *Run) Call(fun string, args py.Args) (py.Value, error) {
	r.Source.Ran()
	o := r.Parts.Functions.Call(r.Ctx, callOf(fun, args))
	if o.Err != nil {
		text := strings.TrimPrefix(o.Err.Error(), "ERROR: ")
		return nil, raised{text, function.IsDeclined(o.Err) || errors.Is(o.Err, function.ErrUnknown)}
	}
	if o.Retcode != 0 || strings.HasPrefix(fun, "cmd.") && (args.Named == nil || !py.Truthy(args.Named.Get("ignore_retcode"))) {
		r.retcode = o.Retcode
	}
	return py.FromRaw(o.Value), nil
}

// Must is Call for a function whose error ends the state, as an exception does in Salt.
func (r *Run) Must(fun string, args py.Args) py.Value {
	value, err := r.Call(fun, args)
	if err != nil {
		panic(py.Interrupt(fmt.Errorf("%s: %w", fun, err)))
	}
	return value
}

// Pos returns positional arguments.
func Pos(args ...py.Value) py.Args { return py.Args{Pos: args} }

// Shared returns the value that the states of a run have in common under a key.
func Shared[V any, K comparable](r *Run, key K) *V {
	if r.shared == nil {
		r.shared = map[any]any{}
	}
	if r.shared[key] == nil {
		r.shared[key] = new(V)
	}
	return r.shared[key].(*V)
}
