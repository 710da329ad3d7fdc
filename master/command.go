package master

import (
	"context"
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// The two kinds of function that run on the master.
const (
	kindRunner = "runner"
	kindWheel  = "wheel"
)

type function func(context.Context, job.Call) (payload.Raw, error)

// HandleRunner adds or replaces a runner, such as "fleet.report". The fields of
// the struct In take positional arguments in their order, and keywords by name;
// tag one salt:"required" to insist on it. HandleRunner panics if In is not a struct.
// Unlike [Handle], it may be called while the master runs.
func HandleRunner[In, Out any](m *Master, name string, f func(context.Context, In) (Out, error)) {
	handleFunction(m, kindRunner+"."+name, f)
}

// HandleWheel is [HandleRunner] for a wheel function, whose caller waits for the result.
func HandleWheel[In, Out any](m *Master, name string, f func(context.Context, In) (Out, error)) {
	handleFunction(m, kindWheel+"."+name, f)
}

func handleFunction[In, Out any](m *Master, name string, f func(context.Context, In) (Out, error)) {
	signature, err := bind.Of(reflect.TypeFor[In]())
	if err != nil {
		panic("master: " + name + ": " + err.Error())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.functions[name] = func(ctx context.Context, call job.Call) (payload.Raw, error) {
		var in In
		positional, keywords := call.Split()
		if err := signature.Bind(&in, positional, keywords); err != nil {
			return nil, fmt.Errorf("invalid arguments: %w", err)
		}
		out, err := f(ctx, in)
		if err != nil {
			return nil, err
		}
		return payload.Marshal(out)
	}
}

// StartRunner starts a runner and returns its jid. The result is in the event
// salt/run/<jid>/ret, and in the job cache.
func (m *Master) StartRunner(ctx context.Context, c job.Command) (jid string, err error) {
	c.Auth = m.orOwner(c.Auth, "")
	load, err := c.RunnerLoad()
	if err != nil {
		return "", err
	}
	return m.startRunner(ctx, load)
}

// Wheel runs a wheel function. One that fails gives a [*job.CommandError] beside its return.
func (m *Master) Wheel(ctx context.Context, c job.Command) (job.Return, error) {
	c.Auth = m.orOwner(c.Auth, "")
	load, err := c.WheelLoad()
	if err != nil {
		return job.Return{}, err
	}
	command, err := m.command(ctx, kindWheel, load)
	if err != nil {
		return job.Return{}, err
	}
	value, err := m.execute(ctx, command)
	return c.Result(command.jid, command.wheelData(value, err))
}

// wheelData is the data of the reply to a wheel command.
func (c command) wheelData(value payload.Raw, err error) payload.Raw {
	return new(payload.Builder).Copy(c.header(), "fun_args").Text("tag", c.tag()).Raw("return", value).Bool("success", err == nil).Build()
}

func (m *Master) startRunner(ctx context.Context, load payload.Raw) (string, error) {
	c, err := m.command(ctx, kindRunner, load)
	if err != nil {
		return "", err
	}
	if !m.running.TryEnter() {
		return "", fmt.Errorf("%w: %d runners are at work", job.ErrOverloaded, maxRunning)
	}
	err = m.spawn(func(ctx context.Context) {
		defer m.running.Leave()
		_, _ = m.execute(ctx, c) // the bus and the job cache get the outcome
	})
	if err != nil {
		m.running.Leave()
		return "", err
	}
	return c.jid, nil
}

// command is a call of a runner or wheel function that has been authorized.
type command struct {
	kind      string
	call      job.Call
	jid, user string
	// unrecorded keeps a runner out of the job cache.
	unrecorded bool
}

func (m *Master) command(ctx context.Context, kind string, load payload.Raw) (command, error) {
	credentials, load := job.TakeCredentials(load)
	op, err := m.operators.Authenticate(ctx, credentials)
	if err != nil {
		return command{}, err
	}
	if err := m.catchUp(ctx); err != nil {
		return command{}, err
	}
	call, err := commandCall(kind, load)
	if err != nil {
		return command{}, err
	}
	if kind == kindRunner && !op.ACL.AllowsRunner(call) || kind == kindWheel && !op.ACL.AllowsWheel(call) {
		return command{}, fmt.Errorf("%w: %s %.80q for %q", job.ErrDenied, kind, call.Fun, op.Name)
	}
	return command{kind: kind, call: call, jid: m.unusedJID(ctx), user: op.Name}, nil
}

// unusedJID passes over the jids that clients have chosen in the same microsecond.
func (m *Master) unusedJID(ctx context.Context) string {
	for {
		jid := m.jids.Next()
		if _, err := m.jobs.Job(ctx, jid); err != nil {
			return jid
		}
	}
}

// commandCall finds the arguments in any of the places where Salt's clients put them.
func commandCall(kind string, load payload.Raw) (job.Call, error) {
	fun, _ := load.Get("fun").Text()
	if fun == "" {
		return job.Call{}, fmt.Errorf("%w: fun is missing", job.ErrInvalid)
	}
	if kind == kindRunner && load.Get("kwarg").Kind() == payload.KindMap {
		load = load.Get("kwarg")
	}
	// What else is there is a keyword, but for the fields that Salt's commands add for themselves.
	var loose payload.Builder
	for key, value := range new(payload.Builder).Copy(load, "cmd", "fun", "arg", "kwarg", "user", "client", "print_event", "full_return").Build().Fields() {
		if name, _ := key.Bytes(); len(name) < 2 || string(name[:2]) != "__" {
			loose.Entry(key, value)
		}
	}
	var args []any
	for arg := range load.Get("arg").Items() {
		args = append(args, arg)
	}
	return job.NewCall(fun, args, overlay(loose.Build(), load.Get("kwarg")))
}

func (c command) tag() string {
	if c.kind == kindRunner {
		return "salt/run/" + c.jid
	}
	return "salt/wheel/" + c.jid
}

func (c command) header() payload.Raw {
	return new(payload.Builder).Text("fun", c.kind+"."+c.call.Fun).Text("jid", c.jid).Text("user", c.user).Raw("fun_args", c.call.Args).Build()
}

// execute runs a command between its two events. After a failure the value describes it.
func (m *Master) execute(ctx context.Context, c command) (payload.Raw, error) {
	fire := func(suffix string, data payload.Raw) {
		e := event.Redact(event.Event{Tag: c.tag() + suffix, Data: data})
		m.fire(ctx, e.Tag, e.Data)
	}
	fire("/new", c.header())
	value, err := m.invoke(ctx, c)
	data := new(payload.Builder).Copy(c.header())
	if err != nil {
		value = payload.Text(err.Error())
		err = &job.CommandError{Fun: c.call.Fun, Value: value}
		data.Int("retcode", 1)
	}
	outcome := data.Raw("return", value).Bool("success", err == nil).Build()
	if c.kind == kindRunner && !c.unrecorded {
		if err := m.recordRunner(context.WithoutCancel(ctx), c, outcome); err != nil {
			m.log.ErrorContext(ctx, "cannot store a runner's result", "jid", c.jid, "error", err)
		}
	}
	fire("/ret", outcome)
	return value, err
}

func (m *Master) invoke(ctx context.Context, c command) (value payload.Raw, err error) {
	m.mu.RLock()
	f := m.functions[c.kind+"."+c.call.Fun]
	m.mu.RUnlock()
	if f == nil {
		return nil, fmt.Errorf("'%s' is not available", c.call.Fun)
	}
	defer func() {
		if cause := recover(); cause != nil {
			m.log.ErrorContext(ctx, c.kind+" panicked", "function", c.call.Fun, "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return f(ctx, c.call)
}

// recordRunner stores an outcome as Salt does: as the master's return, whose value is the whole event.
func (m *Master) recordRunner(ctx context.Context, c command, outcome payload.Raw) error {
	j, err := job.ParseJob(new(payload.Builder).Copy(c.header(), "fun_args").Raw("arg", c.call.Args).Text("tgt", m.cfg.ID).Build())
	if err == nil {
		_, err = m.jobs.Save(ctx, j, nil)
	}
	if err != nil {
		return err
	}
	r, err := job.ParseReturn(new(payload.Builder).Text("jid", c.jid).Text("id", m.cfg.ID).Bool("runner", true).Raw("return", outcome).Build())
	if err == nil {
		_, err = m.jobs.SaveReturn(ctx, r)
	}
	return err
}
