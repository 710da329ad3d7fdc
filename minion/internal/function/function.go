// Package function defines a minion's functions, finds them by name, and puts their outcomes in Salt's words.
package function

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// A Function never changes, so all minions share the built-in ones.
type Function struct {
	Doc       string
	Signature *bind.Signature
	args      reflect.Type
	run       func(owner any, ctx context.Context, positional []payload.Raw, keywords []job.Keyword) (any, error)
	// hostAccess says that it needs Config.HostAccess.
	hostAccess bool
	// ours says that it acts on this minion, which the fallback cannot do in its place.
	ours bool
}

// A Table has functions by their names.
type Table map[string]*Function

// Result is minion.Result.
type Result struct {
	Value   any
	Retcode int
	Out     string
}

// Define takes the function's owner first, as a method expression does. It panics if In is not a struct with valid tags.
func Define[Owner, In, Out any](doc string, f func(Owner, context.Context, In) (Out, error)) *Function {
	return define(doc, reflect.TypeFor[In](), func(owner any, ctx context.Context, in any) (any, error) {
		typed, _ := owner.(Owner)
		return f(typed, ctx, *in.(*In))
	})
}

// define is not generic, so that a program has its code once.
func define(doc string, args reflect.Type, f func(owner any, ctx context.Context, in any) (any, error)) *Function {
	signature, err := bind.Of(args)
	if err != nil {
		panic(fmt.Sprintf("minion.Handle: %v", err))
	}
	return &Function{Doc: doc, Signature: signature, args: args, run: func(owner any, ctx context.Context, positional []payload.Raw, keywords []job.Keyword) (any, error) {
		in := reflect.New(args).Interface()
		if err := signature.Bind(in, positional, keywords); err != nil {
			return nil, argumentError{err, doc}
		}
		return f(owner, ctx, in)
	}}
}

// Simple defines a function that cannot fail.
func Simple[Owner, In, Out any](doc string, f func(Owner, context.Context, In) Out) *Function {
	return Define(doc, func(owner Owner, ctx context.Context, in In) (Out, error) { return f(owner, ctx, in), nil })
}

// Constant defines a function without arguments.
func Constant(doc string, value any) *Function {
	return Simple(doc, func(any, context.Context, None) any { return value })
}

// OnHost marks a function that needs Config.HostAccess.
func OnHost(f *Function) *Function {
	f.hostAccess = true
	return f
}

// Ours marks functions that act on this minion, so that the fallback never gets their calls.
func Ours(table Table) Table {
	for _, f := range table {
		f.ours = true
	}
	return table
}

// Join returns the functions of several tables.
func Join(tables ...Table) Table {
	all := Table{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

// Sleep returns the cause if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
