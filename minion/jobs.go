package minion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/jobs"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/outbox"
	"github.com/saltwire/saltwire/payload"
)

// receive takes a published load. It never blocks.
func (m *Minion) receive(ctx context.Context, client *channel.Client, load payload.Raw) {
	l := m.parts.Masters.Of(client)
	j, err := job.ParseJob(load)
	if err == nil && j.JID == "" {
		err = errors.New("it has no jid")
	}
	matched := false
	if err == nil {
		matched, err = m.parts.Matches(j.Target, m.cfg.ID, m.parts.Pillars.Of(l))
	}
	if err != nil {
		m.host.Log.WarnContext(ctx, "job ignored", "master", l.Addr(), "jid", j.JID, "error", err)
	}
	if !matched || !m.parts.Jobs.Admit(j.JID) {
		return
	}
	var told guest.Posted
	if f := m.cfg.Hooks.OnJob; f != nil {
		told = m.onJob.Post("Hooks.OnJob", len(load), func(ctx context.Context) { f(ctx, j) })
	}
	var published message.Job
	unreadable := message.Decode(load, &published)
	out := &outbox.Job{JID: j.JID, Links: []*uplink.Link{l}, Ballast: len(load), Told: told, Load: func(a message.Answer) payload.Raw { return a.Load(m.cfg.ID, j) }}
	out.NoCache = published.Options.NoCache || j.JID == message.UnstoredJID
	m.start(message.TraceIn(load), out, &jobs.Task{Job: j, Scope: function.Scope{Link: l}, Run: func(ctx context.Context) (message.Answer, bool) {
		told.Await()
		return m.execute(ctx, j, published, unreadable)
	}})
}

// start puts a job into the table and the outbox. Unless the task has its own Deliver, it stays in the table until its return has arrived.
func (m *Minion) start(trace message.Trace, out *outbox.Job, t *jobs.Task) {
	t.Scope.Minion, t.Scope.Notes = m, &out.Notes
	out.Trace.Store(&trace)
	load := out.Load
	out.Load = func(a message.Answer) payload.Raw {
		return message.Traced(message.WithTrace(context.Background(), *out.Trace.Load()), load(a))
	}
	if t.Deliver == nil {
		t.Silenced, t.Deliver = out.Forget, func(a message.Answer, vacate func()) { m.parts.Outbox.Send(out, a, vacate)[0]() }
	}
	m.parts.Outbox.Expect(out)
	m.parts.Jobs.Add(message.WithTrace(m.host.Life, trace), t)
}

// runStartupStates reports them as Salt does: as a published job whose jid the master is to choose.
func (m *Minion) runStartupStates(l *uplink.Link) {
	j := job.Job{JID: m.jids.Next(), Target: target.Glob(m.cfg.ID), Calls: []job.Call{m.cfg.Startup}}
	j.Raw = new(payload.Builder).Copy(j.Load(), "user").Build()
	out := &outbox.Job{JID: j.JID, Links: []*uplink.Link{l}, Load: func(a message.Answer) payload.Raw {
		return a.Load(m.cfg.ID, job.Job{JID: message.OwnJID, Raw: j.Raw})
	}}
	m.start(message.Trace{}, out, &jobs.Task{Job: j, Scope: function.Scope{Link: l}, Run: func(ctx context.Context) (message.Answer, bool) {
		return m.execute(ctx, j, message.Job{}, nil)
	}})
}

// execute runs a job's functions, unless there is an error already.
func (m *Minion) execute(ctx context.Context, j job.Job, published message.Job, err error) (_ message.Answer, raised bool) {
	err = cmp.Or(context.Cause(ctx), err)
	for _, name := range published.Options.Executors.Strings() {
		if name != "direct_call" {
			err = fmt.Errorf("the executor '%s' is not available", name)
		}
	}
	if err != nil {
		return function.Failure("ERROR: the job did not run: " + err.Error()).Answer(), true
	}
	if published.Returner != "" {
		m.host.Log.WarnContext(ctx, "there are no returners: the result goes to the master alone", "jid", j.JID, "returner", published.Returner)
	}
	if published.Options.StartEvent {
		ctx, cancel := context.WithTimeout(ctx, masters.Patience)
		defer cancel()
		if e := message.JobStarted(m.cfg.ID, j); m.Fire(ctx, e.Tag, e.Data) != nil {
			m.host.Log.WarnContext(ctx, "the job's start event is lost", "jid", j.JID)
		}
	}
	answers := make([]message.Answer, len(j.Calls))
	for i, call := range j.Calls {
		var o function.Outcome
		if ctx.Err() != nil {
			o = function.Failure("ERROR: the function did not run: " + context.Cause(ctx).Error())
		} else {
			o = m.parts.Functions.Call(ctx, call)
		}
		for _, name := range []string{"result", "success"} {
			if flag := o.Value.Get(name); flag != nil && !flag.Truthy() && o.Retcode == 0 {
				o.Retcode = 1
			}
		}
		answers[i], raised = o.Answer(), o.Err != nil
	}
	if j.Multi {
		return gather(j.Calls, answers, m.cfg.Jobs.Ordered), raised
	}
	return answers[0], raised
}

// gather makes one answer of several, with lists or else with maps by the function's name.
func gather(calls []job.Call, answers []message.Answer, ordered bool) message.Answer {
	each := func(field func(message.Answer) payload.Raw) payload.Raw {
		var list []payload.Raw
		var byName payload.Builder
		for i, a := range answers {
			if ordered {
				list = append(list, field(a))
			} else if !slices.ContainsFunc(calls[i+1:], func(later job.Call) bool { return later.Fun == calls[i].Fun }) {
				byName.Raw(calls[i].Fun, field(a))
			}
		}
		if ordered {
			return payload.List(list...)
		}
		return byName.Build()
	}
	return message.Answer{
		Value:   each(func(a message.Answer) payload.Raw { return a.Value }),
		Retcode: each(func(a message.Answer) payload.Raw { return a.Retcode }),
		Success: each(func(a message.Answer) payload.Raw { return a.Success }),
	}
}
