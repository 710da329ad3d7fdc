package message

import (
	"context"

	"github.com/saltwire/saltwire/payload"
)

const (
	traceParent = "traceparent"
	traceState  = "tracestate"
)

// Trace places a message in a distributed trace. Its fields are the two headers of W3C
// Trace Context, which Salt 3008 adds to requests, jobs and events. Package tracing sets and reads it.
type Trace struct{ Parent, State string }

type traceKey struct{}

// WithTrace returns a context under which requests and jobs carry t.
func WithTrace(ctx context.Context, t Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, t)
}

// TraceOf returns the trace that [WithTrace] has put into a context, or the zero value.
func TraceOf(ctx context.Context) Trace {
	t, _ := ctx.Value(traceKey{}).(Trace)
	return t
}

// TraceIn returns the trace that a load carries, or the zero value.
func TraceIn(load payload.Raw) (t Trace) {
	t.Parent, _ = load.Get(traceParent).Text()
	t.State, _ = load.Get(traceState).Text()
	return t
}

// Traced returns a load with the trace of ctx, if that has one.
func Traced(ctx context.Context, load payload.Raw) payload.Raw {
	t := TraceOf(ctx)
	if t.Parent == "" || load.Kind() != payload.KindMap && !load.IsNil() {
		return load
	}
	traced := new(payload.Builder).Grow(len(load)+len(t.State)+100).Copy(load, traceParent, traceState).Text(traceParent, t.Parent)
	if t.State != "" {
		traced.Text(traceState, t.State)
	}
	return traced.Build()
}
