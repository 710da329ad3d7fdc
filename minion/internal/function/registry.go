package function

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// ErrUnknown is minion.ErrUnknownFunction.
var ErrUnknown = errors.New("the function is not available")

// A Handler is a minion.Handler whose results are of this package's type.
type Handler = func(context.Context, job.Call) (any, error)

// Registry has a minion's functions. Its methods are safe for concurrent use.
type Registry struct {
	HostAccess bool
	// Disabled are the modules that are left out.
	Disabled []string
	// Fallback may be nil.
	Fallback Handler
	// Handler is [Registry.Dispatch] inside the middleware.
	Handler Handler
	// Permit refuses a function during a blackout.
	Permit func(ctx context.Context, fun string) error
	Log    *slog.Logger

	mu    sync.Mutex
	users Table
	salts []owned
}

type owned struct {
	Table
	owner any
}

// Add adds functions of Salt's, which replace earlier ones. Their arguments are vetted, and
// the fallback gets the calls that they decline. Nobody may change the table afterwards.
func (r *Registry) Add(table Table, owner any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.salts = append(r.salts, owned{table, owner})
}

// Set adds a user's function, which comes before all others.
func (r *Registry) Set(name string, f *Function) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.users == nil {
		r.users = Table{}
	}
	r.users[name] = f
}

// IsDisabled takes the name of a function or of a module.
func (r *Registry) IsDisabled(name string) bool {
	module, _, _ := strings.Cut(name, ".")
	return slices.Contains(r.Disabled, module)
}

// Find returns a function, or nil.
func (r *Registry) Find(name string) *Function {
	f, _, _ := r.find(name)
	return f
}

func (r *Registry) find(name string) (f *Function, owner any, salts bool) {
	if r.IsDisabled(name) {
		return nil, nil, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.users[name]; f != nil {
		return f, nil, false
	}
	for _, set := range slices.Backward(r.salts) {
		if f := set.Table[name]; f != nil && (r.HostAccess || !f.hostAccess) {
			return f, set.owner, true
		}
	}
	return nil, nil, false
}

// Names returns the sorted functions that any pattern lists. No pattern means all.
func (r *Registry) Names(patterns []string, lists func(pattern, name string) bool) []string {
	r.mu.Lock()
	names := slices.Collect(maps.Keys(r.users))
	for _, set := range r.salts {
		names = slices.AppendSeq(names, maps.Keys(set.Table))
	}
	r.mu.Unlock()
	names = slices.DeleteFunc(names, func(name string) bool {
		return len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool { return lists(pattern, name) }) || r.Find(name) == nil
	})
	slices.Sort(names)
	return slices.Compact(names)
}

// Docs describes the functions that any pattern lists, as sys.doc reads it.
func (r *Registry) Docs(patterns ...string) payload.Raw {
	var docs payload.Builder
	for _, name := range r.Names(patterns, listsDoc) {
		docs.Text(name, r.Find(name).Doc)
	}
	return docs.Build()
}

func listsDoc(pattern, name string) bool {
	if strings.Contains(pattern, "*") {
		return match.Glob(pattern, name)
	}
	return pattern == "" || pattern == name || strings.HasPrefix(name, strings.TrimSuffix(pattern, ".")+".")
}

// Vet returns the error that a call would get for its arguments' names and types. It runs nothing.
func (r *Registry) Vet(ctx context.Context, call job.Call) error {
	f, _, salts := r.find(call.Fun)
	if f == nil {
		return ErrUnknown
	}
	positional, keywords := Split(ctx, call)
	if salts {
		if err := vet(f.Signature, positional, keywords); err != nil {
			return err
		}
	}
	return f.Signature.Bind(reflect.New(f.args).Interface(), positional, keywords)
}

// Dispatch runs a function, or hands it to the fallback.
func (r *Registry) Dispatch(ctx context.Context, call job.Call) (value any, err error) {
	f, owner, salts := r.find(call.Fun)
	if f == nil {
		err = ErrUnknown
	} else {
		positional, keywords := Split(ctx, call)
		if salts {
			err = vet(f.Signature, positional, keywords)
		}
		if err == nil {
			value, err = f.run(owner, ctx, positional, keywords)
		}
	}
	// Salt's own function may take the arguments that ours declines.
	if r.Fallback == nil || r.IsDisabled(call.Fun) || f != nil && (!salts || f.ours || !IsDeclined(err)) {
		return value, err
	}
	value, fallbackErr := r.Fallback(ctx, call)
	if errors.Is(fallbackErr, ErrUnknown) {
		return nil, err
	}
	return value, fallbackErr
}
