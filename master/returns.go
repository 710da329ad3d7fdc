package master

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/internal/forward"
	"github.com/saltwire/saltwire/master/internal/jobcache"
	"github.com/saltwire/saltwire/master/internal/presence"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Lookup returns a job with the returns that have come so far, or [job.ErrNotFound].
func (m *Master) Lookup(ctx context.Context, jid string) (job.Record, error) {
	return m.jobs.Lookup(ctx, jid)
}

// Index is [Master.Lookup] for a large job: it reads the returns one at a time.
func (m *Master) Index(ctx context.Context, jid string) (job.Index, error) {
	return m.jobs.Index(ctx, jid)
}

func (m *Master) serveReturn(ctx context.Context, _ string, q message.Return) (payload.Raw, error) {
	if presence.IsProbe(q.JID) { // our minion takes nil for proof that the store works
		return payload.Bool(true), nil
	}
	return nil, m.takeReturn(ctx, q.Return)
}

// takeReturn stores a return and then tells of it, even if its sender has hung up.
func (m *Master) takeReturn(sender context.Context, r job.Return) error {
	if err := cmp.Or(job.CheckID(r.JID), job.CheckMinionID(r.Minion)); err != nil {
		m.log.WarnContext(sender, "return dropped", "minion", r.Minion, "error", err)
		return nil
	} else if presence.IsProbe(r.JID) {
		return nil
	} else if r.Raw.Get("resource_id") != nil { // it would pass for its host's
		m.log.WarnContext(sender, "return dropped: resources are not served", "minion", r.Minion, "jid", r.JID)
		return nil
	}
	m.taking.Add(1)
	defer m.taking.Add(-1)
	if m.closing.Load() {
		return retry.Mark(ErrClosed, retry.Transient) // so that its minion sends it again
	}
	type next = func(context.Context, job.Return) (struct{}, error)
	wraps := layers(m.cfg.Middleware, func(w Middleware) (func(context.Context, job.Return, next) (struct{}, error), bool) {
		return valueless(w.Return), w.Return != nil
	})
	_, err := through(context.WithoutCancel(sender), m.lanes.returns, wraps, r, func(ctx context.Context, r job.Return) (struct{}, error) {
		if len(wraps) > 0 {
			r.Raw = r.Load()
		}
		return struct{}{}, m.storeReturn(ctx, sender, r)
	})
	return passing(err)
}

func (m *Master) storeReturn(ctx, sender context.Context, r job.Return) (err error) {
	// Only a return with a jid of its own can be told from its repeat.
	debt, known := jobcache.EventAndHook, r.JID != message.OwnJID && r.JID != message.UnstoredJID
	if r.JID == message.OwnJID {
		if r, err = m.adopt(ctx, r); err != nil {
			return err
		}
	}
	var unstored error
	if r.JID != message.UnstoredJID {
		if debt, unstored = m.jobs.Take(ctx, sender, r); debt == jobcache.Nothing {
			if unstored == nil {
				m.repeats.Add(1)
			}
			return unstored
		}
	}
	if debt == jobcache.EventAndHook {
		e := event.Event{Tag: "salt/job/" + r.JID + "/ret/" + r.Minion, Data: r.Raw}
		if err := m.peers.Relay(ctx, e, r.JID != message.UnstoredJID && unstored == nil); err != nil {
			m.jobs.Owe(r, debt)
			return err
		}
		m.returns.Add(1)
		for _, e := range forward.FailedStates(r) {
			m.fire(ctx, e)
		}
	}
	if hook := m.cfg.Hooks.OnReturn; hook != nil && unstored == nil {
		var claimed atomic.Bool // by the hook's call, or by giving it up
		err := guest.Do(ctx, m.lanes.onReturn, func(ctx context.Context) error {
			if !claimed.Swap(true) {
				hook(ctx, r)
			}
			return nil
		})
		if !claimed.Swap(true) && known {
			m.jobs.Owe(r, jobcache.Hook)
			return err
		} else if err != nil {
			m.log.ErrorContext(ctx, "a hook failed", "jid", r.JID, "minion", r.Minion, "error", err)
		}
	}
	return unstored
}

// adopt gives a jid and a record to a job that a minion started.
func (m *Master) adopt(ctx context.Context, r job.Return) (job.Return, error) {
	r.JID = m.newJID()
	args := r.Raw.Get("arg")
	if args == nil {
		args = r.Args
	}
	if args.Kind() != payload.KindList {
		args = payload.List()
	}
	r.Raw = new(payload.Builder).Copy(r.Raw, "jid", "arg", "tgt", "tgt_type").
		Text("jid", r.JID).Raw("arg", args).Text("tgt", r.Minion).Text("tgt_type", "glob").Build()
	j, err := job.ParseJob(new(payload.Builder).Copy(r.Raw, "return", "kwargs").Build())
	if err != nil {
		m.log.WarnContext(ctx, "return kept without its job", "minion", r.Minion, "jid", r.JID, "error", err)
		return r, nil
	}
	if _, err := m.jobs.Save(ctx, j, []string{r.Minion}); err != nil {
		return r, fmt.Errorf("record the job of %q: %w", r.Minion, err)
	}
	return r, nil
}
