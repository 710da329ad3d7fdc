package minion

import (
	"context"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/command"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/pillar"
)

// A Handler runs one call of any function. Its value may be a [Result].
type Handler func(context.Context, job.Call) (any, error)

// Result is a function's value with its return code and outputter. Return one to fail with a value
// or a code of your own.
type Result struct {
	Value any
	// Retcode is not 0 for a failure.
	Retcode int
	// Out names the outputter that the salt command should use, such as "highstate".
	Out string
}

// Handle adds a function, such as "app.deploy", or replaces one, built-ins included.
// It may be called while the minion runs. The doc, if given, is what sys.doc shows.
//
// The fields of the struct In take positional arguments in their order, and keywords
// by name: the msgpack or json tag, else the Go name in snake case. Tags add more:
//
//	Name  string         `salt:"required"`
//	Port  int            `default:"8080"`
//	Rest  []string       `salt:"args"`   // the remaining positional arguments
//	Other map[string]any `salt:"kwargs"` // the remaining keywords
//
// An error or a panic in f becomes a failed return. So does a map or struct with a
// false "result" or "success", as in Salt. The context ends when the job is killed
// or the minion stops. Handle panics if In is not a struct with valid tags.
func Handle[In, Out any](m *Minion, name string, f func(context.Context, In) (Out, error), doc ...string) {
	m.parts.Functions.Set(name, function.Define(strings.Join(doc, "\n"), func(_ any, ctx context.Context, in In) (Out, error) { return f(ctx, in) }))
}

// JobOf returns the job that a function's context belongs to.
func JobOf(ctx context.Context) (job.Job, bool) {
	if j := function.ScopeOf(ctx).Job; j != nil {
		return *j, true
	}
	return job.Job{}, false
}

// SaltCall returns a [Config.Fallback] that hands a call to Salt's salt-call program,
// so that the minion has all of Salt's functions, state.apply among them, and costs
// nothing while they are not in use. The folder has Salt's configuration for this same
// minion. Four calls run at once; more wait.
//
// The function gets the job's own jid and fields, and values keep their types both ways.
// Arguments go through standard input, where other users cannot see them.
func SaltCall(program, configDir string) Handler {
	return outward(command.SaltCall(program, configDir, func(ctx context.Context) ([]pillar.CommandFilter, error) {
		if m, ok := function.ScopeOf(ctx).Minion.(*Minion); ok {
			return m.parts.Pillars.CommandFilters(ctx)
		}
		return nil, nil
	}))
}

// outward gives a handler's results the public type.
func outward(h function.Handler) Handler {
	return func(ctx context.Context, call job.Call) (any, error) {
		value, err := h(ctx, call)
		if result, ok := value.(function.Result); ok {
			value = Result(result)
		}
		return value, err
	}
}

// inward reverses outward.
func inward(h Handler) function.Handler {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, call job.Call) (any, error) {
		value, err := h(ctx, call)
		if p, ok := value.(*Result); ok && p != nil {
			value = *p
		}
		if result, ok := value.(Result); ok {
			value = function.Result(result)
		}
		return value, err
	}
}

// wrap puts the middleware around a handler. The trace that a layer passes on is noted for the job's return.
func wrap(h Handler, middleware []func(Handler) Handler) Handler {
	for _, layer := range slices.Backward(middleware) {
		next := h
		h = layer(func(ctx context.Context, call job.Call) (any, error) {
			if s := function.ScopeOf(ctx); s.OfJob() {
				s.Notes.Trace.Store(new(message.TraceOf(ctx)))
			}
			return next(ctx, call)
		})
	}
	return h
}
