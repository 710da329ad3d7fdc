package tracing

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// Master returns a module that records a span for each request, job, runner and wheel
// function. The provider stays the caller's to shut down. If it is nil, the option "tracing" decides.
func Master(provider trace.TracerProvider) master.Module {
	return &ofMaster{source{provider: provider}}
}

type ofMaster struct{ source }

func (*ofMaster) Run(context.Context, *master.Master) error { return nil }

func (m *ofMaster) Configure(options *config.Section, cfg *master.Config) error {
	tracer := m.open(options, "salt-master", cfg.Logger)
	if tracer == nil {
		return nil
	}
	cfg.Middleware = append(cfg.Middleware, master.Middleware{
		Request: func(ctx context.Context, r *channel.Request, next channel.Handler) (payload.Raw, error) {
			return within(below(ctx, message.TraceIn(r.Load)), tracer, trace.SpanKindServer, "salt.req.recv."+r.Cmd,
				func(ctx context.Context) (payload.Raw, error) { return next(ctx, r) }, "salt.req.cmd", r.Cmd, "salt.req.minion_id", r.Minion)
		},
		Publish: func(ctx context.Context, p master.Publish, next func(context.Context, master.Publish) (job.Receipt, error)) (job.Receipt, error) {
			return within(ctx, tracer, trace.SpanKindInternal, "salt.pub.send",
				func(ctx context.Context) (job.Receipt, error) { return next(ctx, p) }, "salt.pub.jid", p.Job.JID, "salt.pub.fun", names(p.Job.Calls))
		},
		Command: func(ctx context.Context, c master.Command, next func(context.Context, master.Command) (payload.Raw, error)) (payload.Raw, error) {
			name := "salt.runner."
			if c.Wheel {
				name = "salt.wheel."
			}
			return within(ctx, tracer, trace.SpanKindInternal, name+c.Call.Fun,
				func(ctx context.Context) (payload.Raw, error) { return next(ctx, c) }, "salt.jid", c.JID, "salt.fun", c.Call.Fun)
		},
	})
	return nil
}
