package client

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// recovery is the part of a watch that reads from the job cache what the bus has lost or trimmed.
type recovery struct {
	trimmed map[string]trimmedReturn
	// stored are the awaited minions whose returns are in the job cache. They are read one at a time, as the caller asks.
	stored     []string
	read       func(ctx context.Context, minion string) (job.Return, error)
	unreadable map[string]error
	lookupAt   time.Time     // zero unless something is trimmed
	pause      time.Duration // keeps a large job's look-ups to a fraction of the time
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

func (w *watch) absorb(index job.Index) {
	w.expect(index.Minions)
	w.expect(index.Returned)
	w.read, w.stored = index.Read, slices.DeleteFunc(slices.Clone(index.Returned), func(id string) bool { return w.ids[id] == settled })
}

// readStored leaves a minion awaited if its return cannot be read, so that the next look tries again.
func (w *watch) readStored(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.c.cfg.MaxOutage)
	defer cancel()
	id := w.stored[0]
	r, err := w.read(ctx, id)
	if w.stored = w.stored[1:]; len(w.stored) == 0 {
		w.read = nil // it may hold the whole record
	}
	if err == nil {
		w.c.recovered.Add(1)
		w.settle(returned(r))
		return
	}
	w.c.log.WarnContext(ctx, "cannot read a return from the job cache", "jid", w.request.JID, "minion", id, "error", err)
	if w.unreadable == nil {
		w.unreadable = map[string]error{}
	}
	w.unreadable[id] = err
}

// catchUp reads the job cache. Salt fires a return before it stores it, so a trimmed one may take several tries.
func (w *watch) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.c.cfg.MaxOutage)
	defer cancel()
	began := time.Now()
	index, err := job.IndexOf(ctx, w.c.backend, w.request.JID)
	if err != nil {
		w.c.log.WarnContext(ctx, "cannot read the job cache", "jid", w.request.JID, "error", err)
	}
	w.absorb(index)
	hopeless := errors.Is(err, job.ErrDenied) || errors.Is(err, ErrTrimmed) || err != nil && !errors.Is(err, job.ErrNotFound) && w.c.cfg.Retry.Class(err) == retry.Permanent
	for id, t := range w.trimmed {
		_, stored := slices.BinarySearch(w.stored, id)
		if (!stored || w.unreadable[id] != nil) && (hopeless || time.Since(t.at) > w.c.cfg.GatherTimeout) {
			w.settle(t.outcome())
			w.stored = slices.DeleteFunc(w.stored, func(other string) bool { return other == id })
		}
	}
	w.pause, w.lookupAt = 20*time.Millisecond+3*time.Since(began), time.Time{}
	if len(w.trimmed) > 0 {
		w.lookupAt = time.Now().Add(w.pause)
	}
}
