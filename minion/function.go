package minion

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// A Handler runs one call of any function. Its value may be a [Result].
type Handler func(context.Context, job.Call) (any, error)

// ErrUnknownFunction is what a [Handler] returns for a function that it lacks.
var ErrUnknownFunction = errors.New("the function is not available")

// Result is a function's value with Salt's trimmings. Return one to fail with a value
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
	added := define(strings.Join(doc, "\n"), func(_ *Minion, ctx context.Context, in In) (Out, error) { return f(ctx, in) })
	m.mu.Lock()
	defer m.mu.Unlock()
	m.functions[name] = added
}

// JobOf returns the job that a function's context belongs to.
func JobOf(ctx context.Context) (job.Job, bool) {
	if j := scopeOf(ctx).job; j != nil {
		return *j, true
	}
	return job.Job{}, false
}

// scope is what a function's context knows. Work on a timer has no job.
type scope struct {
	minion *Minion
	link   *uplink.Link
	job    *job.Job
	// alive outlasts the job's context after saltutil.term_job.
	alive context.Context
	// mining says that the mine calls the function. Salt then passes the arguments as they are, without the job's fields.
	mining bool
}

type scopeKey struct{}

func scopeOf(ctx context.Context) scope {
	s, _ := ctx.Value(scopeKey{}).(scope)
	return s
}

// function never changes, so all minions share the built-in ones.
type function struct {
	doc       string
	signature *bind.Signature
	run       func(m *Minion, ctx context.Context, positional []payload.Raw, keywords []job.Keyword) (any, error)
	// hostAccess says that it needs Config.HostAccess.
	hostAccess bool
	// ours says that it acts on this minion, which the fallback cannot do in its place.
	ours bool
}

// define takes the minion first, as a method expression does.
func define[In, Out any](doc string, f func(*Minion, context.Context, In) (Out, error)) *function {
	signature, err := bind.Of(reflect.TypeFor[In]())
	if err != nil {
		panic(fmt.Sprintf("minion.Handle: %v", err))
	}
	return &function{doc: doc, signature: signature, run: func(m *Minion, ctx context.Context, positional []payload.Raw, keywords []job.Keyword) (any, error) {
		var in In
		if err := signature.Bind(&in, positional, keywords); err != nil {
			return nil, argumentError{err, doc}
		}
		return f(m, ctx, in)
	}}
}

// find returns a function, or nil, and whether it is built in.
func (m *Minion) find(name string) (f *function, builtIn bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f := m.functions[name]; f != nil {
		return f, false
	}
	if f := m.builtIn[name]; f != nil && (m.cfg.HostAccess || !f.hostAccess) {
		return f, true
	}
	return nil, false
}

func (m *Minion) dispatch(ctx context.Context, call job.Call) (value any, err error) {
	f, builtIn := m.find(call.Fun)
	if f == nil {
		err = ErrUnknownFunction
	} else {
		positional, keywords := split(ctx, call)
		if builtIn {
			err = vet(f.signature, positional, keywords)
		}
		if err == nil {
			value, err = f.run(m, ctx, positional, keywords)
		}
	}
	// Salt's own function may take the arguments that ours declines.
	_, declined := errors.AsType[argumentError](err)
	if m.cfg.Fallback == nil || f != nil && (!builtIn || f.ours || !declined) {
		return value, err
	}
	value, fallbackErr := m.cfg.Fallback(ctx, call)
	if errors.Is(fallbackErr, ErrUnknownFunction) {
		return nil, err
	}
	return value, fallbackErr
}

// split is call.Split, but for the mine, to which a text such as "a=1" is no keyword.
func split(ctx context.Context, call job.Call) (positional []payload.Raw, keywords []job.Keyword) {
	if !scopeOf(ctx).mining {
		return call.Split()
	}
	var maps []payload.Raw
	for arg := range call.Args.Items() {
		if isTrue(arg.Get(keywordMark)) {
			maps = append(maps, arg)
		} else {
			positional = append(positional, arg)
		}
	}
	_, keywords = job.Call{Args: payload.List(maps...)}.Split()
	return positional, keywords
}
