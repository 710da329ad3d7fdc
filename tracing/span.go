package tracing

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
)

const scope = "github.com/saltwire/saltwire/tracing"

// below returns a context whose spans are children of the one that a message carries, if it carries one.
func below(ctx context.Context, t message.Trace) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": t.Parent, "tracestate": t.State})
}

// within calls f in a new span, which the messages that it sends carry. Attributes come as names and values in turn.
func within[T any](ctx context.Context, tracer trace.Tracer, kind trace.SpanKind, name string, f func(context.Context) (T, error), attributes ...string) (T, error) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = below(ctx, message.TraceOf(ctx))
	}
	ctx, span := tracer.Start(ctx, clip(name), trace.WithSpanKind(kind))
	defer span.End()
	for i := 0; i < len(attributes); i += 2 {
		note(ctx, attributes[i], attributes[i+1])
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	value, err := f(message.WithTrace(ctx, message.Trace{Parent: carrier["traceparent"], State: carrier["tracestate"]}))
	if err != nil {
		span.SetStatus(codes.Error, refusal.Of(err).Word) // its text may quote a secret
	}
	return value, err
}

func note(ctx context.Context, name, value string) {
	if value != "" {
		trace.SpanFromContext(ctx).SetAttributes(attribute.String(name, clip(value)))
	}
}

// clip bounds a text that a peer has chosen.
func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), 256)], "?") }

func names(calls []job.Call) string {
	funs := make([]string, len(calls))
	for i, call := range calls {
		funs[i] = call.Fun
	}
	return strings.Join(funs, ",")
}
