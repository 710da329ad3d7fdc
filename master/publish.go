package master

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/internal/presence"
	"github.com/saltwire/saltwire/payload"
)

// maxPublishing bounds the jobs that are being published. More are refused as overloaded.
const maxPublishing = 4096

// Publish is a job on its way out, as middleware sees it.
type Publish struct {
	// Caller is who asked. For a job that a minion publishes it is the master's owner, with that minion's rules.
	Caller eauth.Operator
	// Job has its jid. Its User is the caller's name.
	Job message.Job
}

// Publish sends a job to the minions, and does not wait for their returns. After any
// error but [job.ErrUnconfirmed] nothing was sent. The errors of package job say why a request was refused.
func (m *Master) Publish(ctx context.Context, r job.Request) (job.Receipt, error) {
	j, err := message.NewJob(r)
	if err != nil {
		return job.Receipt{}, err
	}
	return m.publishFor(ctx, r.Auth, j)
}

func (m *Master) publishFor(ctx context.Context, credentials *job.Credentials, j message.Job) (job.Receipt, error) {
	op, err := m.operator(ctx, credentials, j.User)
	switch {
	case err != nil:
		return job.Receipt{}, err
	case !op.ACL.IsUnrestricted() && j.Options.Minion != "":
		return job.Receipt{}, fmt.Errorf("%w: only a minion's own publish names its id", job.ErrDenied)
	case op.ACL.IsUnrestricted() && j.Options.Rules.Truthy(): // a syndic holds the owner's key, and passes on the rules of the user above
		if op.ACL, err = eauth.ParseACL(j.Options.Rules); err != nil {
			return job.Receipt{}, fmt.Errorf("%w: auth_list: %w", job.ErrInvalid, err)
		}
	}
	receipt, err := m.publish(ctx, Publish{op, j})
	if errors.Is(err, job.ErrDenied) {
		m.fire(ctx, denial(op, j))
	}
	return receipt, err
}

func denial(op eauth.Operator, j message.Job) event.Event {
	tag := "salt/job/error"
	if job.CheckID(j.JID) == nil {
		tag = "salt/job/" + j.JID + "/error"
	}
	why := new(payload.Builder).Text("name", "AuthorizationError").Text("message", job.ErrDenied.Error()).Build()
	load := job.Job{JID: j.JID, Target: j.Target, Calls: j.Calls, Multi: j.Multi, User: op.Name}.Load()
	return event.Event{Tag: tag, Data: new(payload.Builder).Copy(load).Raw("error", why).Build()}
}

// An attempt says how far a publish has come, so that its error can tell whether the job may run.
type attempt struct{ atomic.Int32 }

const (
	undecided = iota
	sending
	givenUp
)

func (m *Master) publish(ctx context.Context, p Publish) (job.Receipt, error) {
	if !m.publishing.TryEnter() {
		return job.Receipt{}, fmt.Errorf("%w: %d jobs are being published", job.ErrOverloaded, maxPublishing)
	}
	defer m.publishing.Leave()
	var made string
	if p.Job.User = p.Caller.Name; p.Job.JID == "" {
		made = m.newJID()
		p.Job.JID = made
	}
	wraps := layers(m.cfg.Middleware, func(w Middleware) (func(context.Context, Publish, func(context.Context, Publish) (job.Receipt, error)) (job.Receipt, error), bool) {
		return w.Publish, w.Publish != nil
	})
	var state attempt
	receipt, err := through(ctx, m.lanes.publishes, wraps, p, func(ctx context.Context, p Publish) (job.Receipt, error) {
		receipt, err := m.admit(ctx, &p)
		if err != nil {
			return job.Receipt{Missing: receipt.Missing}, err
		}
		stored := p.Job.Record()
		if err := m.record(ctx, stored, receipt.Minions, p.Job.JID != made); err != nil {
			return job.Receipt{}, err
		} else if !state.CompareAndSwap(undecided, sending) {
			return job.Receipt{}, fmt.Errorf("%w: a middleware called next twice, or too late", job.ErrInvalid)
		}
		return receipt, m.send(ctx, p, stored, receipt, &state)
	})
	if err != nil && !state.CompareAndSwap(undecided, givenUp) && state.Load() == sending && !errors.Is(err, job.ErrUnconfirmed) {
		err = fmt.Errorf("%w: job %s: %v", job.ErrUnconfirmed, p.Job.JID, err) //nolint:errorlint // the cause must not say that nothing was sent
	} else if errors.Is(err, context.Canceled) && ctx.Err() == nil && m.life.Err() != nil {
		err = fmt.Errorf("%w: %w", ErrClosed, err)
	}
	if err != nil {
		return job.Receipt{Missing: receipt.Missing}, err
	}
	return receipt, nil
}

// admit checks a job and works out who should answer. It first waits for the sign-ins
// that follow a rotation, so that a caller who gives up meanwhile leaves no trace.
func (m *Master) admit(ctx context.Context, p *Publish) (receipt job.Receipt, err error) {
	j, groups := &p.Job, m.rules.Load().nodegroups
	if j.Target, err = j.Target.Expand(groups); err != nil {
		return receipt, job.Invalid(err)
	}
	matcher, err := target.Compile(j.Target, nil)
	switch err = cmp.Or(job.CheckID(j.JID), err); {
	case err != nil:
		return receipt, job.Invalid(err)
	case j.JID == message.OwnJID || j.JID == message.UnstoredJID || presence.IsProbe(j.JID):
		return receipt, fmt.Errorf("%w: the jid %s is reserved", job.ErrInvalid, j.JID)
	case m.cfg.Peers != nil && j.Options.NoCache:
		return receipt, fmt.Errorf("%w: a cluster stores every return, so it takes no nocache", job.ErrInvalid)
	}
	if err := m.publisher.Ready(ctx); err != nil {
		return receipt, err
	} else if err := m.peers.Sync(ctx); err != nil {
		return receipt, err
	}
	view, err := m.fleet.Now(ctx)
	if err != nil {
		return receipt, err
	}
	work, scope := job.Job{Target: j.Target, Calls: j.Calls, User: j.User}, eauth.Scope{Fleet: view, Nodegroups: groups, OrderMasters: m.cfg.OrderMasters}
	// Every operator may ask saltutil.find_job, but a minion needs a rule even for that.
	if err = m.rules.Load().operators.AuthorizeJob(p.Caller, work, scope); err == nil && j.Options.Minion != "" && !p.Caller.ACL.AllowsJob(work, scope) {
		err = fmt.Errorf("%w: %.80q (see peer)", job.ErrDenied, j.Calls[0].Fun)
	}
	if err = cmp.Or(view.Err(), err); err != nil {
		return receipt, err
	}
	receipt = job.Receipt{JID: j.JID, Syndics: m.cfg.OrderMasters}
	if receipt.Minions, receipt.Missing, err = view.Expect(matcher); err == nil && len(receipt.Minions) == 0 && !receipt.Syndics {
		err = fmt.Errorf("%w: %.200s", job.ErrNoMatch, j.Target)
	}
	return receipt, err
}

// newJID passes over the jids that clients have lately chosen.
func (m *Master) newJID() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for {
		jid := m.jids.Next()
		if _, taken := m.chosen.Get(jid); !taken {
			return jid
		}
	}
}

// record stores a job. A jid may come again with more minions, as in a batch, but not with other work.
func (m *Master) record(ctx context.Context, j job.Job, minions []string, chosen bool) error {
	conflict := func(first job.Job) error {
		if first.User == j.User && message.OptionsOf(first).NoCache == message.OptionsOf(j).NoCache && slices.EqualFunc(first.Calls, j.Calls, func(a, b job.Call) bool {
			return a.Fun == b.Fun && (bytes.Equal(payload.Normalize(a.Args), payload.Normalize(b.Args)) || a.Args.Len()+b.Args.Len() == 0)
		}) {
			return nil
		}
		return fmt.Errorf("%w: %s", job.ErrConflict, j.JID)
	}
	if chosen {
		m.mu.Lock()
		m.chosen.Put(j.JID, struct{}{})
		m.mu.Unlock()
		first, err := m.jobs.Job(ctx, j.JID)
		if err == nil {
			err = conflict(first)
		}
		if err != nil && !errors.Is(err, job.ErrNotFound) {
			return err
		}
	}
	first, err := m.jobs.Save(ctx, j, minions)
	if err != nil {
		return err
	}
	return conflict(first)
}

// send fires a job's events and publishes it. A job that has been recorded goes out even if its caller stops waiting.
func (m *Master) send(ctx context.Context, p Publish, stored job.Job, receipt job.Receipt, state *attempt) error {
	j := p.Job
	j.Options.MasterID, j.Options.Rules = cmp.Or(j.Options.MasterID, m.cfg.MasterID), nil
	if j.Timeout = cmp.Or(j.Timeout, job.DefaultTimeout); m.cfg.OrderMasters {
		j.Options.Rules = p.Caller.ACL.Raw()
	} else {
		j.Timeout = 0
	}
	load, _ := j.MarshalPayload() // its parts are encoded
	kind := cmp.Or(j.Target.Type, target.TypeGlob)
	publication := channel.Publication{
		Load: payload.Normalize(load), Readers: receipt.Minions,
		Targeted: kind == target.TypeGlob || kind == target.TypePCRE || kind == target.TypeList,
	}
	for _, syndic := range m.cfg.Syndics {
		if _, listed := slices.BinarySearch(receipt.Minions, syndic); !listed {
			publication.Readers = append(slices.Clip(publication.Readers), syndic)
		}
	}
	err := ErrClosed
	sent, full := guest.Go(ctx, m.lanes.sends, func(ctx context.Context) {
		m.fire(ctx, event.Build(event.JobNew{Job: stored, Minions: receipt.Minions, Missing: receipt.Missing}))
		m.fire(ctx, event.Event{Tag: "salt/job/" + j.JID + "/publish", Data: new(payload.Builder).Copy(load, "resource_owners").Build()})
		if err = m.peers.Publish(ctx, publication); err == nil {
			m.published.Add(1)
			if hook := m.cfg.Hooks.OnPublish; hook != nil {
				m.notify(ctx, m.lanes.onPublish, func(ctx context.Context) { hook(ctx, stored, receipt) })
			}
		}
	})
	if full != nil {
		state.Store(givenUp)
		return full
	}
	select {
	case <-sent:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err != nil && !errors.Is(err, job.ErrUnconfirmed) {
		state.Store(givenUp)
	}
	if err != nil {
		return fmt.Errorf("publish job %s: %w", j.JID, err)
	}
	return nil
}
