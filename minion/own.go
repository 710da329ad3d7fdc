package minion

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/jobs"
	"github.com/saltwire/saltwire/minion/internal/outbox"
	"github.com/saltwire/saltwire/payload"
)

// Invoke calls one of the minion's functions by its name, inside the middleware, and tells no master.
// A text such as "a=1" among the arguments stays a text. The Result's Value is a [payload.Raw].
//
// The error is the function's own, or [ErrUnknownFunction]. A function may also fail with a value, and a Retcode that is not 0.
// While minion_blackout is set in the pillar or the grains the call is refused, unless it comes from a function that is running.
func (m *Minion) Invoke(ctx context.Context, call job.Call) (Result, error) {
	scope := function.ScopeOf(ctx)
	if scope.Minion != m {
		scope = function.Scope{Minion: m}
	}
	if scope.Job == nil && !scope.Nested {
		if err := m.parts.Pillars.CheckBlackout(ctx, call.Fun); err != nil {
			return Result{}, err
		}
	}
	o := m.parts.Functions.Call(scope.Inner().In(ctx), call)
	if o.Err != nil {
		return Result{}, fmt.Errorf("%s: %w", call.Fun, o.Err)
	}
	return Result{Value: o.Value, Retcode: o.Retcode, Out: o.Out}, nil
}

// A Submission is a job that the minion starts itself, with [Minion.Submit].
type Submission struct {
	// Call is read as by [Minion.Invoke].
	Call job.Call
	// Fields is nil, a map or a struct. Its entries, such as "metadata", are shown by saltutil.running and go with the return.
	Fields any
	// NoCache has the masters put the return on their buses without storing it. The minion does not write it to disk either.
	NoCache bool
	// NoReturn tells no master.
	NoReturn bool
}

// raisedCode is the return code with which Salt reports an error in a minion's own job.
const raisedCode = 254

// Submit runs a job of the minion's own, and waits for its result but not for a master. The job takes
// its turn among the others, and saltutil can find and kill it. Its return is held for each master,
// which gives it a jid of its own. With Failover it goes to one.
//
// A function that fails gives a failed return and no error. The error is [ErrKilled], [ErrClosed],
// or that of ctx, whose end leaves the job running. Call Submit only while [Minion.Run] runs.
func (m *Minion) Submit(ctx context.Context, s Submission) (job.Return, error) {
	fields, err := payload.Marshal(s.Fields)
	if err != nil || !fields.IsNil() && fields.Kind() != payload.KindMap {
		return job.Return{}, fmt.Errorf("%w: Submission.Fields: %w", job.ErrInvalid, cmp.Or(err, errors.New("want a map or a struct")))
	} else if err := cmp.Or(context.Cause(m.host.Life), ctx.Err()); err != nil {
		return job.Return{}, err
	}
	j, jid := message.OwnJob(m.cfg.ID, m.jids.Next(), s.Call, fields), message.OwnJID
	if s.NoCache {
		jid = message.UnstoredJID
	}
	out := &outbox.Job{JID: j.JID, Load: func(a message.Answer) payload.Raw { return a.OwnLoad(jid, j) }}
	if out.NoCache = s.NoCache; !s.NoReturn {
		out.Links = m.parts.Masters.All()
	}
	made := make(chan payload.Raw, 1) // nil for a job that is killed
	m.start(message.TraceOf(ctx), out, &jobs.Task{
		Job: j, Scope: function.Scope{Verbatim: true}, Silenced: func() { out.Forget(); made <- nil },
		Run: func(ctx context.Context) (message.Answer, bool) {
			o := m.parts.Functions.Call(ctx, s.Call)
			if o.Err != nil {
				o.Retcode = raisedCode
			}
			a := o.Answer()
			a.Success = payload.Bool(o.Err == nil) // as Salt's scheduler has it
			return a, o.Err != nil
		},
		Deliver: func(a message.Answer, _ func()) {
			for _, deliver := range m.parts.Outbox.Send(out, a, func() {}) {
				m.host.Crew.Go(deliver)
			}
			made <- a.OwnLoad(j.JID, j)
		},
	})
	select {
	case load := <-made:
		if load == nil {
			return job.Return{}, ErrKilled
		}
		return job.ParseReturn(load)
	case <-ctx.Done():
		return job.Return{}, context.Cause(ctx)
	}
}

// runAlone is the life of a minion without a master. Only the log learns how its startup states have ended.
func (m *Minion) runAlone(ctx context.Context) {
	if m.cfg.Startup.Fun != "" {
		if r, err := m.Submit(ctx, Submission{Call: m.cfg.Startup, NoReturn: true}); err == nil && r.Retcode != 0 {
			m.host.Log.ErrorContext(ctx, "the startup states have failed", "function", m.cfg.Startup.Fun, "retcode", r.Retcode)
		}
	}
	<-ctx.Done()
}
