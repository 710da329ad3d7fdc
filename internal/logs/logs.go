// Package logs prepares the loggers that callers supply.
package logs

import (
	"context"
	"log/slog"

	"golang.org/x/time/rate"
)

// OrDiscard returns l, or a silent logger if l is nil.
func OrDiscard(l *slog.Logger) *slog.Logger {
	if l == nil {
		return slog.New(slog.DiscardHandler)
	}
	return l
}

// Limited returns a logger for what peers can provoke. After a burst of 200
// records it passes on 10 a second, and it cuts long texts and errors short,
// so that a peer cannot fill the disk.
func Limited(l *slog.Logger) *slog.Logger {
	return slog.New(limited{OrDiscard(l).Handler(), rate.NewLimiter(10, 200)})
}

// maxValue leaves room for a stack trace.
const maxValue = 8 << 10

func shorten(a slog.Attr) slog.Attr {
	if _, isError := a.Value.Any().(error); isError || a.Value.Kind() == slog.KindString {
		if text := a.Value.String(); len(text) > maxValue {
			return slog.String(a.Key, text[:maxValue]+"...")
		}
	}
	return a
}

type limited struct {
	slog.Handler
	limiter *rate.Limiter
}

func (h limited) Handle(ctx context.Context, r slog.Record) error {
	if !h.limiter.Allow() {
		return nil
	}
	short := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	for a := range r.Attrs {
		short.AddAttrs(shorten(a))
	}
	return h.Handler.Handle(ctx, short)
}

func (h limited) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limited{h.Handler.WithAttrs(attrs), h.limiter}
}

func (h limited) WithGroup(name string) slog.Handler {
	return limited{h.Handler.WithGroup(name), h.limiter}
}
