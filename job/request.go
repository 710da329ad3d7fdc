package job

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Request asks a master to publish a job.
type Request struct {
	Target target.Target
	// Fun is the function, such as "test.ping".
	Fun string
	// Args are its positional arguments. Minions read a string of the form
	// name=value as a keyword argument, so pass such a string in Kwargs.
	Args []any
	// Kwargs are its keyword arguments: a map or a struct.
	Kwargs any
	// Calls runs several functions in one job, in place of Fun, Args and Kwargs.
	Calls []Call

	// JID names the job. It is chosen for you if empty.
	JID string
	// Timeout is how long a minion may be silent before it is asked whether it
	// still runs the job. The default is 5 s. Use a context to set a deadline.
	Timeout time.Duration
	// Metadata comes back with each return.
	Metadata any
	// Returner lists Salt returners that minions also call, separated by commas.
	Returner string
	// Options are Salt's other publish options, such as ret_config or module_executors.
	Options payload.Map

	// Auth says who asks. Nil leaves it to the client's configuration; to a master in
	// this process, nil means its owner.
	Auth *Credentials
	// User, if Auth is nil, is recorded in place of the owner's name.
	User string
}

// LogValue keeps the credentials and the arguments, which may be secret, from log/slog.
func (r Request) LogValue() slog.Value {
	return slog.GroupValue(slog.String("target", r.Target.String()), slog.String("fun", r.Fun), slog.String("jid", r.JID))
}

// DefaultTimeout is the default of [Request.Timeout].
const DefaultTimeout = 5 * time.Second

// Load returns the request as the master's publish command takes it, credentials included.
func (r Request) Load() (payload.Raw, error) {
	fun, arg, err := r.calls()
	if err != nil {
		return nil, err
	}
	if r.Target.Expr == "" && r.Target.Words == nil {
		return nil, fmt.Errorf("%w: the target is empty", ErrInvalid)
	}
	if r.JID != "" {
		if err := CheckID(r.JID); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	options, err := r.options()
	if err != nil {
		return nil, err
	}
	load := new(payload.Builder).Text("cmd", "publish").Raw("tgt", r.Target.Raw()).Raw("fun", fun).Raw("arg", arg).
		Text("tgt_type", string(cmp.Or(r.Target.Type, target.TypeGlob))).
		Text("ret", r.Returner).Text("jid", r.JID).
		Int("to", int64(math.Ceil(cmp.Or(r.Timeout, DefaultTimeout).Seconds())))
	r.Auth.addTo(load, options)
	return load.Raw("kwargs", options.Build()).Build(), nil
}

func (r Request) calls() (fun, arg payload.Raw, err error) {
	if (r.Fun == "") == (len(r.Calls) == 0) {
		return nil, nil, fmt.Errorf("%w: set either Fun or Calls", ErrInvalid)
	}
	if r.Fun != "" {
		call, err := NewCall(r.Fun, r.Args, r.Kwargs)
		return payload.Text(r.Fun), call.Args, err
	}
	var funs, args []payload.Raw
	for _, call := range r.Calls {
		if call.Args == nil {
			call.Args = payload.List()
		}
		funs, args = append(funs, payload.Text(call.Fun)), append(args, call.Args)
	}
	return payload.List(funs...), payload.List(args...), nil
}

func (r Request) options() (*payload.Builder, error) {
	all := append(payload.Map{}, r.Options...)
	if r.Target.Delimiter != "" {
		all.Set("delimiter", r.Target.Delimiter)
	}
	if r.Metadata != nil {
		all.Set("metadata", r.Metadata)
	}
	raw, err := encodeMap("the metadata and options", all)
	return new(payload.Builder).Copy(raw, credentialFields()...), err
}

// Receipt is a master's answer to a [Request] that it published.
type Receipt struct {
	JID string
	// Minions are the ids that the master expects to return.
	Minions []string
	// Missing are the ids in a list target that have no accepted key.
	Missing []string
	// Syndics says that more minions may answer from behind a syndic.
	Syndics bool
}

// Command asks the master to run one of its own functions: a runner, such as
// "jobs.list_jobs", or a wheel function, such as "key.accept".
type Command struct {
	Fun  string
	Args []any
	// Kwargs are the keyword arguments: a map or a struct.
	Kwargs any
	// Auth says who asks. Nil leaves it to the client's configuration; to a master in
	// this process, nil means its owner.
	Auth *Credentials
}

// LogValue keeps the credentials and the arguments, which may be secret, from log/slog.
func (c Command) LogValue() slog.Value { return slog.GroupValue(slog.String("fun", c.Fun)) }

// RunnerLoad returns the command as the master's runner command takes it, credentials included.
func (c Command) RunnerLoad() (payload.Raw, error) { return c.load("runner") }

// WheelLoad returns the command as the master's wheel command takes it, credentials included.
func (c Command) WheelLoad() (payload.Raw, error) { return c.load("wheel") }

// Result reads the data of the command's last event, or of the reply to a wheel
// command. A failure gives a [*CommandError] beside the return, whose Minion is empty.
func (c Command) Result(jid string, data payload.Raw) (Return, error) {
	r := Return{JID: jid, Fun: c.Fun, Args: data.Get("fun_args"), Value: data.Get("return"), Success: data.Get("success").Truthy(), Raw: data}
	// Salt calls it a success when the arguments do not fit the function.
	if text, _ := r.Value.Bytes(); r.Success && !bytes.HasPrefix(text, []byte("\nPassed invalid arguments: ")) {
		return r, nil
	}
	code, _ := data.Get("retcode").Int()
	r.Retcode, r.Success = cmp.Or(int(code), 1), false
	return r, &CommandError{Fun: c.Fun, Value: r.Value}
}

func (c Command) load(cmd string) (payload.Raw, error) {
	call, err := NewCall(c.Fun, c.Args, nil)
	if err != nil {
		return nil, err
	}
	named, err := encodeMap("the keyword arguments of "+c.Fun, c.Kwargs)
	if err != nil {
		return nil, err
	}
	named = new(payload.Builder).Copy(named).Build()
	load := new(payload.Builder).Text("cmd", cmd).Text("fun", c.Fun)
	if cmd == "runner" { // Salt ignores a runner's arg at the top level
		load.Raw("kwarg", new(payload.Builder).Raw("arg", call.Args).Raw("kwarg", named).Build())
	} else {
		load.Raw("arg", call.Args).Raw("kwarg", named)
	}
	c.Auth.addTo(load, load)
	return load.Build(), nil
}
