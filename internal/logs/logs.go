// Package logs prepares the loggers that callers supply.
package logs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// OrDiscard returns l, or a silent logger if l is nil.
func OrDiscard(l *slog.Logger) *slog.Logger {
	if l == nil {
		return slog.New(slog.DiscardHandler)
	}
	return l
}

// Limited returns a logger for what peers can provoke, so that a peer cannot fill the
// disk. Of each level it passes on a burst of 200 records and then 10 a second, and a
// line each second counts the rest by their message. It cuts long texts and errors short.
func Limited(l *slog.Logger) *slog.Logger {
	handler := OrDiscard(l).Handler()
	return slog.New(limited{handler, &quota{out: handler}})
}

// quota is shared by a logger and those that are derived from it.
type quota struct {
	out     slog.Handler
	mu      sync.Mutex
	levels  map[slog.Level]*rate.Limiter
	omitted map[kind]int
}

type kind struct {
	level   slog.Level
	message string
}

// maxKinds bounds the messages that are counted apart.
const maxKinds = 32

func (q *quota) allow(r slog.Record) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.levels == nil {
		q.levels = map[slog.Level]*rate.Limiter{}
	}
	if q.levels[r.Level] == nil {
		q.levels[r.Level] = rate.NewLimiter(10, 200)
	}
	if q.levels[r.Level].Allow() {
		return true
	}
	if q.omitted == nil {
		q.omitted = map[kind]int{}
		time.AfterFunc(time.Second, q.report)
	}
	k := kind{r.Level, r.Message}
	if q.omitted[k] == 0 && len(q.omitted) >= maxKinds {
		k.message = "others"
	}
	q.omitted[k]++
	return false
}

func (q *quota) report() {
	q.mu.Lock()
	omitted := q.omitted
	q.omitted = nil
	q.mu.Unlock()
	for k, count := range omitted {
		slog.New(q.out).Log(context.Background(), k.level, "records left out of the log", "like", k.message, "count", count)
	}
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
	quota *quota
}

func (h limited) Handle(ctx context.Context, r slog.Record) error {
	if !h.quota.allow(r) {
		return nil
	}
	short := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	for a := range r.Attrs {
		short.AddAttrs(shorten(a))
	}
	return h.Handler.Handle(ctx, short)
}

func (h limited) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limited{h.Handler.WithAttrs(attrs), h.quota}
}

func (h limited) WithGroup(name string) slog.Handler {
	return limited{h.Handler.WithGroup(name), h.quota}
}
