package master

import (
	"bytes"
	"context"
	"fmt"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

const (
	// minionJID marks the return of a job that the minion started itself, by salt-call or its schedule.
	minionJID = "req"
	// unstoredJID marks a return that only goes to the bus.
	unstoredJID = "nocache"
)

// isStoredOnce reports whether the job store will recognise a repeat of this return.
func isStoredOnce(r *channel.Request) bool {
	jid, _ := r.Load.Get("jid").Bytes()
	return string(jid) != minionJID && string(jid) != unstoredJID
}

func (m *Master) serveReturn(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	// Our minion takes nil for proof that the store works.
	if jid, _ := r.Load.Get("jid").Bytes(); bytes.HasSuffix(jid, []byte(probeSuffix)) {
		return payload.Bool(true), nil
	}
	// The return is stored even if its sender has hung up, which may be its last try.
	return nil, m.takeReturn(context.WithoutCancel(ctx), r.Minion, r.Load)
}

// takeReturn stores a return and then fires it. It fails only if trying again may help.
func (m *Master) takeReturn(ctx context.Context, sender string, load payload.Raw) error {
	r, err := job.ParseReturn(load)
	if err == nil {
		if err = job.CheckID(r.JID); err == nil {
			err = job.CheckMinionID(r.Minion)
		}
	}
	if err != nil {
		m.log.WarnContext(ctx, "return dropped", "minion", sender, "error", err)
		return nil
	}
	switch {
	case isProbe(r.JID):
		return nil
	case r.JID == minionJID:
		if r, err = m.adopt(ctx, r); err != nil {
			return err
		}
		fallthrough
	case r.JID != unstoredJID:
		fresh, err := m.jobs.SaveReturn(ctx, r)
		if err != nil {
			return err
		}
		if !fresh {
			m.repeats.Add(1)
			return nil
		}
	}
	m.returns.Add(1)
	if m.cfg.Peers == nil || r.JID == unstoredJID {
		m.fire(ctx, "salt/job/"+r.JID+"/ret/"+r.Minion, r.Raw)
	}
	if r.Retcode != 0 {
		m.fireFailedStates(ctx, r)
	}
	if m.cfg.Hooks.OnReturn != nil {
		m.cfg.Hooks.OnReturn(ctx, r)
	}
	return nil
}

// adopt gives a jid and a record to a job that a minion started.
func (m *Master) adopt(ctx context.Context, r job.Return) (job.Return, error) {
	r.JID = m.jids.Next()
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
