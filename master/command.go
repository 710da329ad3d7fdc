package master

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync/atomic"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/internal/function"
	"github.com/saltwire/saltwire/payload"
)

// maxRunning bounds the operators' runners, the minions' runners and the wheel functions at work, each by itself.
const maxRunning = 256

// ErrNoFunction reports a runner or wheel function that the master does not have.
var ErrNoFunction = errors.New("is not available")

// Command is a call of a runner or a wheel function that its caller may make.
type Command struct {
	Call job.Call
	// Wheel tells a wheel function from a runner.
	Wheel bool
	JID   string
	// Caller is who asked. If FromMinion is set, its Name is the id of a minion that peer_run allows this.
	Caller     eauth.Operator
	FromMinion bool
}

type commandKey struct{}

// CommandOf returns the command that a runner's or wheel function's context belongs to.
// That context also has the values of its caller's, if the caller is in this process.
func CommandOf(ctx context.Context) (Command, bool) {
	c, ok := ctx.Value(commandKey{}).(Command)
	return c, ok
}

// HandleRunner adds or replaces a runner, such as "fleet.report". The fields of
// the struct In take positional arguments in their order, and keywords by name;
// tag one salt:"required" to insist on it. HandleRunner panics if In is not a struct.
// Unlike [Handle], it may be called while the master runs.
func HandleRunner[In, Out any](m *Master, name string, f func(context.Context, In) (Out, error)) {
	function.Add(&m.runners, name, f)
}

// HandleWheel is [HandleRunner] for a wheel function, whose caller waits for the result.
func HandleWheel[In, Out any](m *Master, name string, f func(context.Context, In) (Out, error)) {
	function.Add(&m.wheel, name, f)
}

// StartRunner starts a runner and returns its jid. The result is in the event
// salt/run/<jid>/ret, and in the job cache.
func (m *Master) StartRunner(ctx context.Context, c job.Command) (jid string, err error) {
	call, err := job.NewCall(c.Fun, c.Args, c.Kwargs)
	if err != nil {
		return "", err
	}
	return m.startRunner(ctx, c.Auth, call)
}

// Wheel runs a wheel function. One that fails gives a [*job.CommandError] beside its return.
func (m *Master) Wheel(ctx context.Context, c job.Command) (job.Return, error) {
	call, err := job.NewCall(c.Fun, c.Args, c.Kwargs)
	if err != nil {
		return job.Return{}, err
	}
	outcome, err := m.runWheel(ctx, c.Auth, call)
	if err != nil {
		return job.Return{}, err
	}
	if outcome.Load, err = message.Encode(outcome); err != nil {
		return job.Return{}, err
	}
	return outcome.Result(c.Fun)
}

// authorize checks an operator's command, and gives it a jid.
func (m *Master) authorize(ctx context.Context, credentials *job.Credentials, c Command) (_ Command, err error) {
	if c.Call.Fun == "" {
		return c, fmt.Errorf("%w: fun is missing", job.ErrInvalid)
	} else if c.Caller, err = m.operator(ctx, credentials, ""); err != nil {
		return c, err
	} else if c.Wheel && !c.Caller.ACL.AllowsWheel(c.Call) || !c.Wheel && !c.Caller.ACL.AllowsRunner(c.Call) {
		return c, fmt.Errorf("%w: %.80q for %q", job.ErrDenied, c.Call.Fun, c.Caller.Name)
	}
	c.JID = m.newJID()
	return c, m.peers.Sync(ctx)
}

func (m *Master) startRunner(ctx context.Context, credentials *job.Credentials, call job.Call) (string, error) {
	c, err := m.authorize(ctx, credentials, Command{Call: call})
	if err == nil {
		_, err = guest.Go(ctx, m.lanes.runners, func(ctx context.Context) { m.execute(ctx, c) })
	}
	if err != nil {
		return "", err
	}
	return c.JID, nil
}

func (m *Master) runWheel(ctx context.Context, credentials *job.Credentials, call job.Call) (message.Outcome, error) {
	c, err := m.authorize(ctx, credentials, Command{Call: call, Wheel: true})
	if err != nil {
		return message.Outcome{}, err
	}
	return m.await(ctx, m.lanes.wheel, c)
}

func (m *Master) runForMinion(ctx context.Context, minion eauth.Operator, call job.Call) (payload.Raw, error) {
	outcome, err := m.await(ctx, m.lanes.peerRunners, Command{Call: call, JID: m.newJID(), Caller: minion, FromMinion: true})
	return outcome.Value, err
}

// await runs a command whose caller waits for it. An error after it has begun has the class Unknown.
func (m *Master) await(ctx context.Context, lane *guest.Lane, c Command) (message.Outcome, error) {
	var begun atomic.Bool
	outcome, err := guest.Call(ctx, lane, func(ctx context.Context) (message.Outcome, error) {
		begun.Store(true)
		return m.execute(ctx, c), nil
	})
	if err != nil && begun.Load() {
		err = fmt.Errorf("%w: %w", job.ErrUnconfirmed, err)
	}
	return outcome, err
}

// execute runs a command between its two events. After a failure the value describes it.
func (m *Master) execute(ctx context.Context, c Command) message.Outcome {
	step := event.Runner{JID: c.JID, Wheel: c.Wheel, Stage: event.StageNew, Fun: c.Call.Fun, User: c.Caller.Name, Args: c.Call.Args}
	m.fire(ctx, event.Redact(event.Build(step)))
	wraps := layers(m.cfg.Middleware, func(w Middleware) (func(context.Context, Command, func(context.Context, Command) (payload.Raw, error)) (payload.Raw, error), bool) {
		return w.Command, w.Command != nil
	})
	value, err := guest.Contain(context.WithValue(ctx, commandKey{}, c), m.log, c.Call.Fun, func(ctx context.Context) (payload.Raw, error) {
		return wrap(wraps, m.invoke)(ctx, c)
	})
	if err != nil {
		value = payload.Text(err.Error())
	}
	step.Stage, step.Value, step.Success = event.StageReturn, value, err == nil
	last := event.Build(step)
	if !c.Wheel && (!c.FromMinion || !m.cfg.Stores.NoPeerRuns) {
		if err := m.recordRunner(context.WithoutCancel(ctx), c, last.Data); err != nil {
			m.log.ErrorContext(ctx, "cannot store a runner's result", "jid", c.JID, "error", err)
		}
	}
	m.fire(ctx, event.Redact(last))
	outcome := message.Outcome{JID: c.JID, User: c.Caller.Name, Tag: path.Dir(last.Tag), Value: value, Success: err == nil}
	outcome.Fun, _ = last.Data.Get("fun").Text()
	return outcome
}

func (m *Master) invoke(ctx context.Context, c Command) (payload.Raw, error) {
	table := &m.runners
	if c.Wheel {
		table = &m.wheel
	}
	f := table.Find(c.Call.Fun)
	if f == nil {
		return nil, fmt.Errorf("'%s' %w", c.Call.Fun, ErrNoFunction)
	}
	return f(context.WithValue(ctx, commandKey{}, c), c.Call)
}

// recordRunner stores an outcome as Salt does: as the master's return, whose value is the whole event.
func (m *Master) recordRunner(ctx context.Context, c Command, outcome payload.Raw) error {
	j := job.Job{JID: c.JID, Target: target.Glob(m.cfg.ID), Calls: []job.Call{{Fun: "runner." + c.Call.Fun, Args: c.Call.Args}}, User: c.Caller.Name}
	j.Raw = j.Load()
	if _, err := m.jobs.Save(ctx, j, nil); err != nil {
		return err
	}
	r, err := job.ParseReturn(new(payload.Builder).Text("jid", c.JID).Text("id", m.cfg.ID).Bool("runner", true).Raw("return", outcome).Build())
	if err == nil {
		_, err = m.jobs.SaveReturn(ctx, r)
	}
	return err
}
