package client

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// recovery is the part of a watch that reads from the job cache what the bus has lost or trimmed.
type recovery struct {
	trimmed  map[string]trimmedReturn
	lookupAt time.Time     // zero unless something is trimmed
	pause    time.Duration // keeps a large job's look-ups to a fraction of the time
}

type trimmedReturn struct {
	job.Return
	at time.Time
}

func (t trimmedReturn) outcome() outcome {
	return outcome{Minion: t.Minion, Return: t.Return, Err: &MinionError{t.Minion, ErrTrimmed}}
}

func contains(value payload.Raw, text string) bool { return bytes.Contains(value, payload.Text(text)) }

// takeReturn gets the id from the tag, since Salt trims every field of some events.
func (w *watch) takeReturn(id string, e event.Event) {
	r, err := job.ParseReturn(e.Data)
	if err != nil {
		w.c.log.Warn("unreadable return skipped", "tag", e.Tag, "error", err)
		return
	}
	if !contains(r.Value, event.Trimmed) {
		w.settle(returned(r))
		return
	}
	if _, known := w.trimmed[id]; known {
		return
	} else if w.trimmed == nil {
		w.trimmed = map[string]trimmedReturn{}
	}
	r.Minion, r.JID = id, w.request.JID
	w.trimmed[id] = trimmedReturn{r, time.Now()}
	w.expect([]string{id})
	if w.lookupAt.IsZero() {
		w.lookupAt = time.Now().Add(w.pause)
	}
}

func (w *watch) absorb(record job.Record) {
	for _, r := range record.Returns {
		if w.ids[r.Minion] != settled {
			w.c.recovered.Add(1)
			w.settle(returned(r))
		}
	}
	w.expect(record.Minions)
}

// catchUp reads the job cache. Salt fires a return before it stores it, so a trimmed one may take several tries.
func (w *watch) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.c.cfg.MaxOutage)
	defer cancel()
	began := time.Now()
	record, err := w.c.backend.Lookup(ctx, w.request.JID)
	if err != nil {
		w.c.log.WarnContext(ctx, "cannot read the job cache", "jid", w.request.JID, "error", err)
	}
	w.absorb(record)
	hopeless := errors.Is(err, job.ErrDenied) || errors.Is(err, ErrTrimmed)
	for _, t := range w.trimmed {
		if hopeless || time.Since(t.at) > w.c.cfg.GatherTimeout {
			w.settle(t.outcome())
		}
	}
	w.pause, w.lookupAt = 20*time.Millisecond+3*time.Since(began), time.Time{}
	if len(w.trimmed) > 0 {
		w.lookupAt = time.Now().Add(w.pause)
	}
}
