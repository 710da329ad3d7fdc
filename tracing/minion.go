package tracing

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
)

// Minion returns a module that records a span for each call of a function. The provider stays
// the caller's to shut down. If it is nil, the option "tracing" decides.
func Minion(provider trace.TracerProvider) minion.Module {
	return &ofMinion{source{provider: provider}}
}

type ofMinion struct{ source }

func (*ofMinion) Run(context.Context, *minion.Minion) error { return nil }

func (m *ofMinion) Configure(options *config.Section, cfg *minion.Config) error {
	tracer := m.open(options, "salt-minion-"+cfg.ID, cfg.Logger)
	if tracer == nil {
		return nil
	}
	cfg.Middleware = append(cfg.Middleware, func(next minion.Handler) minion.Handler {
		return func(ctx context.Context, call job.Call) (any, error) {
			j, _ := minion.JobOf(ctx)
			return within(ctx, tracer, trace.SpanKindInternal, "salt.minion.exec."+call.Fun,
				func(ctx context.Context) (any, error) { return next(ctx, call) }, "salt.fun", call.Fun, "salt.jid", j.JID)
		}
	})
	return nil
}
