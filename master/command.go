package master

import (
	"context"
	"errors"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/internal/function"
	"github.com/saltwire/saltwire/payload"
)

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
// To fail with a result that is more than a text, return a [*job.CommandError].
// Unlike [Handle], it may be called while the master runs.
func HandleRunner[In, Out any](m *Master, name string, f func(context.Context, In) (Out, error)) {
	function.Add(&m.commands.runners, name, f)
}

// HandleWheel is [HandleRunner] for a wheel function, whose caller waits for the result.
func HandleWheel[In, Out any](m *Master, name string, f func(context.Context, In) (Out, error)) {
	function.Add(&m.commands.wheel, name, f)
}

// StartRunner starts a runner and returns its jid. The result is in the event
// salt/run/<jid>/ret, and in the job cache.
func (m *Master) StartRunner(ctx context.Context, c job.Command) (jid string, err error) {
	call, err := job.NewCall(c.Fun, c.Args, c.Kwargs)
	if err != nil {
		return "", err
	}
	return m.commands.startRunner(ctx, c.Auth, c.User, call)
}

// Wheel runs a wheel function. One that fails gives a [*job.CommandError] beside its return.
func (m *Master) Wheel(ctx context.Context, c job.Command) (job.Return, error) {
	call, err := job.NewCall(c.Fun, c.Args, c.Kwargs)
	if err != nil {
		return job.Return{}, err
	}
	outcome, err := m.commands.runWheel(ctx, c.Auth, c.User, call)
	if err != nil {
		return job.Return{}, err
	}
	if outcome.Load, err = message.Encode(outcome); err != nil {
		return job.Return{}, err
	}
	return outcome.Result(c.Fun)
}

// Functions returns the names of the runners and of the wheel functions that the master has in Go, sorted.
func (m *Master) Functions() (runners, wheel []string) {
	return m.commands.runners.Names(), m.commands.wheel.Names()
}

// Invoke calls one of [Master.Functions] as a step of other work: without rules, middleware, events or a record.
func (m *Master) Invoke(ctx context.Context, c Command) (payload.Raw, error) {
	return guest.Contain(ctx, m.log, c.Call.Fun, func(ctx context.Context) (payload.Raw, error) { return m.commands.invoke(ctx, c) })
}
