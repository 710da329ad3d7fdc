package tracing

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
)

// Client returns a back end that records a span for each job, runner and wheel function,
// below the span of the caller's context. Pass it to client.New or saltapi.NewHandler.
func Client(backend client.Backend, provider trace.TracerProvider) client.Backend {
	traced := ofClient{backend, provider.Tracer(scope)}
	if own, ok := backend.(runner); ok {
		return withRunner{traced, own}
	}
	return traced
}

type ofClient struct {
	client.Backend
	tracer trace.Tracer
}

func (c ofClient) Index(ctx context.Context, jid string) (job.Index, error) {
	return job.IndexOf(ctx, c.Backend, jid)
}

func (c ofClient) Publish(ctx context.Context, r job.Request) (job.Receipt, error) {
	return within(ctx, c.tracer, trace.SpanKindClient, "salt.client.publish", func(ctx context.Context) (job.Receipt, error) {
		receipt, err := c.Backend.Publish(ctx, r)
		note(ctx, "salt.jid", receipt.JID)
		return receipt, err
	}, "salt.fun", r.Fun+names(r.Calls))
}

func (c ofClient) StartRunner(ctx context.Context, cmd job.Command) (string, error) {
	return command(ctx, c, "salt.client.runner", cmd, c.Backend.StartRunner)
}

func (c ofClient) Wheel(ctx context.Context, cmd job.Command) (job.Return, error) {
	return command(ctx, c, "salt.client.wheel", cmd, c.Backend.Wheel)
}

func command[T any](ctx context.Context, c ofClient, name string, cmd job.Command, call func(context.Context, job.Command) (T, error)) (T, error) {
	return within(ctx, c.tracer, trace.SpanKindClient, name, func(ctx context.Context) (T, error) { return call(ctx, cmd) }, "salt.fun", cmd.Fun)
}

type runner interface {
	Runner(context.Context, job.Command) (job.Return, error)
}

type withRunner struct {
	ofClient
	inner runner
}

func (c withRunner) Runner(ctx context.Context, cmd job.Command) (job.Return, error) {
	return command(ctx, c.ofClient, "salt.client.runner", cmd, c.inner.Runner)
}
