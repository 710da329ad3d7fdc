// Package function is the table of a master's runners or wheel functions.
package function

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// A Func takes a call's encoded arguments.
type Func func(context.Context, job.Call) (payload.Raw, error)

// Table is safe for concurrent use. The zero value is empty.
type Table struct{ byName sync.Map }

// Add adds or replaces a function whose arguments fill the struct In. It panics if In is not a struct.
func Add[In, Out any](t *Table, name string, f func(context.Context, In) (Out, error)) {
	signature, err := bind.Of(reflect.TypeFor[In]())
	if err != nil {
		panic("master: " + name + ": " + err.Error())
	}
	t.byName.Store(name, Func(func(ctx context.Context, call job.Call) (payload.Raw, error) {
		var in In
		positional, keywords := call.Split()
		if err := signature.Bind(&in, positional, keywords); err != nil {
			return nil, fmt.Errorf("invalid arguments: %w", err)
		}
		out, err := f(ctx, in)
		if err != nil {
			return nil, err
		} else if encoded, ok := any(out).(payload.Raw); ok && len(encoded) > 0 { // it may be large, so it is not copied
			return payload.Parse(encoded)
		}
		return payload.Marshal(out)
	}))
}

// Find returns a function, or nil.
func (t *Table) Find(name string) Func {
	found, _ := t.byName.Load(name)
	f, _ := found.(Func)
	return f
}

// Names returns the functions' names, sorted.
func (t *Table) Names() (names []string) {
	for name := range t.byName.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names
}
