package syndic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// overhead is what an entry of a queue costs beyond its data.
const overhead = 160

// item is an event or a return on its way up.
type item struct {
	// tag is empty for a return.
	tag         string
	jid, minion string
	// data is an event's, or a return's load. The job cache has a return that lacks it, or is trimmed.
	data, record payload.Raw
	trimmed      bool
	queued       time.Time
}

func (i item) Size() int { return len(i.tag) + len(i.data) + len(i.record) + overhead }

// watch sorts the lower master's events into the backlogs.
func (s *Syndic) watch(ctx context.Context, bus *event.Subscription) error {
	for {
		e, err := bus.Next(ctx)
		switch {
		case errors.Is(err, event.ErrGap):
			s.log.WarnContext(ctx, "reading returns from the lower master's job cache", "error", err)
			s.catchUp(ctx)
		case err != nil:
			return fmt.Errorf("the lower master's events: %w", err)
		default:
			s.sort(ctx, e)
		}
	}
}

func (s *Syndic) sort(ctx context.Context, e event.Event) {
	typed, _ := event.Parse(e)
	if r, ok := typed.(event.JobReturn); ok {
		s.passReturn(ctx, r.Return, r.Trimmed)
		return
	}
	e = event.Redact(e)
	if n, ok := typed.(event.JobNew); ok && n.Syndic == "" {
		s.passNew(ctx, n.Job.JID, e.Data)
		return
	}
	_, rest, ofJob := strings.Cut(e.Tag, "salt/job/")
	jid, stage, _ := strings.Cut(rest, "/")
	_, isJID := job.IDTime(e.Tag)
	// Above, the salt command would take any of the first three for a return. passNew stands in for the fourth.
	if e.Data.Get("retcode") != nil || strings.HasPrefix(stage, "ret/") || ofJob && e.Data.Get("return") != nil ||
		isJID || strings.HasPrefix(e.Tag, "saltwire/") || s.cfg.JobsOnly && !ofJob {
		return
	}
	s.pass(ctx, item{tag: e.Tag, jid: jid, data: e.Data})
}

// passNew tells the upper master whom to expect.
func (s *Syndic) passNew(ctx context.Context, jid string, data payload.Raw) {
	minions := data.Get("minions")
	s.routes.expect(jid, minions.Strings(), new(payload.Builder).Copy(data, "minions", "missing", "_stamp").Raw("Minions", minions).Build())
	s.pass(ctx, item{tag: "salt/job/" + jid + "/new", jid: jid, data: data})
	// Salt 3006 drops that event, and learns of the minions from this older one.
	s.pass(ctx, item{tag: jid, jid: jid, data: new(payload.Builder).Raw("minions", minions).Build()})
}

func (s *Syndic) passReturn(ctx context.Context, r job.Return, trimmed bool) {
	s.pass(ctx, item{jid: r.JID, minion: r.Minion, data: r.Raw, trimmed: trimmed, record: s.routes.returned(r.JID, r.Minion)})
}

// pass queues an item for the masters that asked for its job, or else for all.
func (s *Syndic) pass(ctx context.Context, it item) {
	it.queued = time.Now()
	askers, limit := s.routes.askers(it.jid), s.cfg.BacklogBytes
	for upper, backlog := range s.backlogs {
		if askers != nil && !slices.Contains(askers, upper) {
			continue
		}
		// The last quarter is kept for references to the job cache.
		if backlog.Add(it, limit-limit/4) || it.tag == "" && backlog.Add(item{jid: it.jid, minion: it.minion, record: it.record, queued: it.queued}, limit) {
			continue
		}
		s.lose(ctx, "event or return", 1, errBacklog, "master", s.links[upper].Addr(), "tag", it.tag, "jid", it.jid, "minion", it.minion)
	}
}

// catchUp passes on the returns that a gap in the bus has hidden.
func (s *Syndic) catchUp(ctx context.Context) {
	for _, jid := range s.routes.open() {
		var index job.Index
		patient, cancel := context.WithTimeout(ctx, cacheWait)
		err := retry.DoIdempotent(patient, s.cfg.Retry, func(ctx context.Context) (err error) {
			if index, err = job.IndexOf(ctx, s.lower, jid); len(index.Returned) > 0 {
				return nil
			}
			return err
		})
		if cancel(); errors.Is(err, job.ErrNotFound) {
			continue // it has expired, or was never published
		} else if err != nil {
			s.lose(ctx, "returns", 1, err, "jid", jid)
			continue
		}
		if named, _ := s.routes.awaits(jid, ""); !named {
			s.routes.expect(jid, index.Minions, nil)
		}
		for _, id := range index.Returned {
			if _, awaited := s.routes.awaits(jid, id); awaited { // the sender reads it when its turn comes
				s.passReturn(ctx, job.Return{JID: jid, Minion: id}, false)
			}
		}
	}
}

// cachedLoad puts together again what the job cache keeps apart.
func cachedLoad(j job.Job, r job.Return) payload.Raw {
	load := new(payload.Builder).Copy(r.Raw, "fun", "fun_args", "out").Optional("fun", j.Raw.Get("fun")).Optional("fun_args", j.Raw.Get("arg"))
	if r.Out != "" {
		load.Text("out", r.Out)
	}
	return load.Build()
}
