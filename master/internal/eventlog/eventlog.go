// Package eventlog passes a master's events on to a database, as Salt's event_return does.
package eventlog

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/retry"
)

// One write has the events that queued up while the last was under way, up to these bounds.
const (
	batchBytes  = 4 << 20
	batchEvents = 1000
)

// Filter has globs for tags. An event is kept if it matches one of Allow, or Allow is empty, and none of Deny.
type Filter struct{ Allow, Deny []string }

// Claim takes one returner of the option event_return, and the option itself once each of its returners has been taken.
func Claim(options *config.Section, returner string) Filter {
	if options.Claim("event_return:" + returner); len(Unclaimed(options)) == 0 {
		options.Claim("event_return")
	}
	return Filter{options.Strings("event_return_whitelist"), options.Strings("event_return_blacklist")}
}

// Unclaimed returns the returners of the option event_return that no module has taken yet.
func Unclaimed(options *config.Section) []string {
	if !options.Raw("event_return").Truthy() {
		return nil
	}
	return slices.DeleteFunc(options.Strings("event_return"), func(name string) bool { return options.Claimed("event_return:" + name) })
}

// Log is a subscription whose events wait for [Log.Run]. In a cluster each event is in the log of one member.
type Log struct {
	sub  *event.Subscription
	deny []string
	log  *slog.Logger
}

// Open subscribes. Call it before the master serves, so that no event is missed.
func Open(m *master.Master, filter Filter) (*Log, error) {
	sub, err := m.SubscribeOwn(context.Background(), filter.Allow...)
	return &Log{sub, filter.Deny, logs.Limited(m.Config().Logger)}, err
}

// Run writes events, without their secrets, until ctx ends. Those that are left then get two seconds more.
// A write is repeated while its error may pass. If one will not, the events that cause it are logged and skipped.
func (l *Log) Run(ctx context.Context, policy retry.Policy, write func(context.Context, []event.Event) error) {
	writing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, stop) })()
	for {
		batch, over := l.next(ctx)
		if len(batch) > 0 {
			l.write(writing, policy, batch, write)
		}
		if over || writing.Err() != nil {
			return
		}
	}
}

func (l *Log) next(ctx context.Context) (batch []event.Event, over bool) {
	for size := 0; size < batchBytes && len(batch) < batchEvents; {
		wait := ctx
		if l.sub.Buffered() {
			wait = context.WithoutCancel(ctx)
		} else if len(batch) > 0 {
			break
		}
		switch e, err := l.sub.Next(wait); {
		case errors.Is(err, event.ErrGap):
			l.log.ErrorContext(ctx, "events are missing from event_return (raise saltwire: {event_queue_bytes})", "error", err)
		case err != nil:
			return batch, !l.sub.Buffered() || !errors.Is(err, ctx.Err())
		case !slices.ContainsFunc(l.deny, func(glob string) bool { return match.Glob(glob, e.Tag) }):
			batch, size = append(batch, event.Redact(e)), size+len(e.Data)
		}
	}
	return batch, false
}

func (l *Log) write(ctx context.Context, policy retry.Policy, batch []event.Event, write func(context.Context, []event.Event) error) {
	err := retry.DoIdempotent(ctx, policy, func(ctx context.Context) error {
		err := write(ctx, batch)
		if err != nil && policy.Class(err) != retry.Permanent {
			l.log.WarnContext(ctx, "events wait for event_return", "error", err)
		}
		return err
	})
	if err != nil && len(batch) > 1 && ctx.Err() == nil {
		l.write(ctx, policy, batch[:len(batch)/2], write)
		l.write(ctx, policy, batch[len(batch)/2:], write)
	} else if err != nil {
		l.log.ErrorContext(ctx, "events are missing from event_return", "events", len(batch), "first", batch[0].Tag, "error", err)
	}
}
