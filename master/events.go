package master

import (
	"context"
	"errors"
	"strings"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Subscribe returns the master's events from now on whose tag matches one of the
// globs, or all if there are none. Close the subscription after use.
func (m *Master) Subscribe(ctx context.Context, globs ...string) (*event.Subscription, error) {
	sub, err := m.bus.Subscribe(ctx, globs...)
	return sub, orClosed(err)
}

// orClosed names the end of the bus, which is the master's.
func orClosed(err error) error {
	if errors.Is(err, event.ErrClosed) {
		return ErrClosed
	}
	return err
}

// Fire puts an event on the master's bus.
func (m *Master) Fire(ctx context.Context, e event.Event) error {
	if m.cfg.Peers != nil {
		return m.cfg.Peers.Fire(ctx, e)
	}
	return orClosed(m.bus.Fire(ctx, e))
}

// fire is for the master's own events, whose loss must not fail the work that they report.
func (m *Master) fire(ctx context.Context, tag string, data payload.Raw) {
	if err := m.Fire(context.WithoutCancel(ctx), event.Event{Tag: tag, Data: data}); err != nil && m.life.Err() == nil {
		m.log.WarnContext(ctx, "event dropped", "error", err)
	}
}

func (m *Master) signedIn(ctx context.Context, who auth.Applicant, outcome auth.Outcome) {
	if outcome == auth.OutcomeAccept && m.cfg.Minions.Max > 0 {
		m.presence.hear(who.ID) // holds its place
	}
	if !m.cfg.Events.NoAuth {
		m.fire(ctx, "salt/auth", new(payload.Builder).Grow(600).
			Bool("result", outcome == auth.OutcomeAccept || outcome == auth.OutcomePend).
			Text("act", string(outcome)).Text("id", who.ID).Text("pub", who.Key.PEM()).Build())
	}
	if m.cfg.Hooks.OnSignIn != nil {
		m.cfg.Hooks.OnSignIn(ctx, who, outcome)
	}
}

func (m *Master) keyChanged(ctx context.Context, c auth.KeyChange) {
	act := map[auth.KeyState]string{auth.Accepted: "accept", auth.Rejected: "reject", "": "delete"}[c.State]
	data := new(payload.Builder).Bool("result", true).Text("act", act).Text("id", c.ID)
	if c.Key != nil {
		data.Text("pub", c.Key.PEM())
	}
	if c.State != auth.Accepted && ctx.Value(preserveData{}) == nil {
		m.forget(ctx, c.ID)
	}
	m.fire(ctx, "salt/key", data.Build())
}

// preserveData is in the context of a key removal that is to leave the minion's data.
type preserveData struct{}

func (m *Master) rotated(ctx context.Context) {
	m.log.InfoContext(ctx, "keys rotated")
	m.fire(ctx, "key", new(payload.Builder).Bool("rotate_aes_key", true).Build())
}

// fireFailedStates fires Salt's two events for each failed state, on which reactors rely.
func (m *Master) fireFailedStates(ctx context.Context, r job.Return) {
	for _, fun := range r.Raw.Get("fun").Strings() {
		if fun != "state.highstate" && fun != "state.sls" {
			continue
		}
		states := r.Value
		if fun != r.Fun {
			states = states.Get(fun)
		}
		for key, state := range states.Fields() {
			name, _ := key.Text()
			parts := strings.Split(name, "_|-")
			if passed, ok := state.Get("result").Bool(); passed || !ok || len(parts) < 2 {
				continue
			}
			tag := parts[0] + "." + parts[len(parts)-1]
			data := new(payload.Builder).Copy(withoutID(state).Build(), "retcode", "jid", "success", "return", "fun", "user").
				Int("retcode", int64(r.Retcode)).Text("id", r.Minion).Build()
			if _, open := tagOwner(tag); open && !strings.Contains(tag, "/") { // the minion chose this text
				m.fire(ctx, tag, data)
			}
			m.fire(ctx, "salt/job/"+r.JID+"/sub/"+r.Minion+"/error/"+fun, new(payload.Builder).Copy(data).
				Text("jid", r.JID).Bool("success", false).Text("return", "Error: "+tag).Text("fun", fun).
				Optional("user", r.Raw.Get("user")).Build())
		}
	}
}
