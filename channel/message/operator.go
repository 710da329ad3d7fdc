package message

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Publish asks a master to publish a job. The reply is a [Receipt].
type Publish struct {
	// Job may leave its JID to the master. Its User gives way to that of Auth.
	Job  Job
	Auth job.Credentials
}

// Command is publish.
func (Publish) Command() string { return "publish" }
func (Publish) reply(Receipt)   {}

// MarshalPayload writes the request, which has tokens and passwords among its options.
func (p Publish) MarshalPayload() (payload.Raw, error) {
	p.Job.User = userOf(p.Auth)
	load, options := p.Job.work(), p.Job.kwargs()
	addCredentials(p.Auth, load, options)
	return load.Raw("kwargs", options.Build()).Build(), nil
}

// UnmarshalPayload reads the request. The Job keeps nothing of the credentials.
func (p *Publish) UnmarshalPayload(load payload.Raw) error {
	options := load.Get("kwargs")
	p.Auth = credentialsIn(load, options)
	return errors.Join(p.Job.readWork(load), p.Job.Options.read(options))
}

// Receipt is the answer to a [Publish]. It has no JID if no minion matches.
type Receipt struct {
	JID              string
	Minions, Missing []string
	// Syndics says whether more minions may answer from behind a syndic. Salt's master leaves it nil.
	Syndics *bool
}

// MarshalPayload writes the reply.
func (r Receipt) MarshalPayload() (payload.Raw, error) {
	load := new(payload.Builder).Raw("minions", payload.Texts(r.Minions)).Raw("missing", payload.Texts(r.Missing))
	if r.JID == "" {
		load.Raw("jid", nil).Text("error", job.ErrNoMatch.Error())
	} else if load.Text("jid", r.JID); r.Syndics != nil {
		load.Bool("syndics", *r.Syndics)
	}
	return new(payload.Builder).Text("enc", "clear").Raw("load", load.Build()).Build(), nil
}

// UnmarshalPayload reverses MarshalPayload.
func (r *Receipt) UnmarshalPayload(reply payload.Raw) error {
	load := reply.Get("load")
	*r = Receipt{Minions: load.Get("minions").Strings(), Missing: load.Get("missing").Strings()}
	if syndics, told := load.Get("syndics").Bool(); told {
		r.Syndics = &syndics
	}
	if r.JID, _ = load.Get("jid").Text(); r.JID == "" && load.Get("minions") == nil {
		return errors.New("it has neither a jid nor minions")
	}
	return nil
}

// Runner asks a master to start a runner. The reply is a [Started], and the result is the event salt/run/<jid>/ret.
type Runner struct {
	Call job.Call
	Auth job.Credentials
}

// Command is runner.
func (Runner) Command() string { return "runner" }
func (Runner) reply(Started)   {}

// MarshalPayload writes the request. Salt ignores a runner's arg at the top level.
func (r Runner) MarshalPayload() (payload.Raw, error) {
	load := new(payload.Builder).Text("fun", r.Call.Fun).Raw("kwarg", arguments(r.Call).Build()).Text("user", userOf(r.Auth))
	addCredentials(r.Auth, load, load)
	return load.Build(), nil
}

// UnmarshalPayload finds the arguments in any of the places where Salt's clients put them.
func (r *Runner) UnmarshalPayload(load payload.Raw) (err error) {
	r.Auth, load = credentialsIn(load, load), WithoutCredentials(load)
	fun := load.Get("fun")
	if inner := load.Get("kwarg"); inner.Kind() == payload.KindMap {
		load = inner
	}
	r.Call, err = parseCommand(fun, load)
	return err
}

// Started names a runner that has been started.
type Started struct {
	// Tag is the start of the tags of its events.
	Tag string `json:"tag"`
	JID string `json:"jid"`
}

// Wheel asks a master to run a wheel function. The reply is a [Finished].
type Wheel struct {
	Call job.Call
	Auth job.Credentials
}

// Command is wheel.
func (Wheel) Command() string { return "wheel" }
func (Wheel) reply(Finished)  {}

// MarshalPayload writes the request.
func (w Wheel) MarshalPayload() (payload.Raw, error) {
	load := arguments(w.Call).Text("fun", w.Call.Fun).Text("user", userOf(w.Auth))
	addCredentials(w.Auth, load, load)
	return load.Build(), nil
}

// UnmarshalPayload reverses MarshalPayload.
func (w *Wheel) UnmarshalPayload(load payload.Raw) (err error) {
	w.Auth = credentialsIn(load, load)
	w.Call, err = parseCommand(load.Get("fun"), WithoutCredentials(load))
	return err
}

// Finished is the answer to a [Wheel].
type Finished struct {
	Tag     string  `json:"tag"`
	Outcome Outcome `json:"data"`
}

// Outcome is how a runner or a wheel function ended. It is also the data of its last event.
type Outcome struct {
	// Fun starts with "runner." or "wheel.".
	Fun     string      `json:"fun"`
	JID     string      `json:"jid"`
	User    string      `json:"user"`
	Args    payload.Raw `json:"fun_args,omitempty"`
	Tag     string      `json:"tag,omitempty"`
	Retcode int         `json:"retcode,omitempty"`
	// Value is the result, or after a failure usually a text that describes it.
	Value   payload.Raw `json:"return"`
	Success bool        `json:"success"`
	// Load is the outcome as it came.
	Load payload.Raw `salt:"load"`
}

// Result returns the outcome of a call of fun. A failure gives a [*job.CommandError] beside the return, whose Minion is empty.
func (o Outcome) Result(fun string) (job.Return, error) {
	r := job.Return{JID: o.JID, Fun: fun, Args: o.Args, Value: o.Value, Success: o.Success, Raw: o.Load}
	// Salt calls it a success when the arguments do not fit the function.
	if text, _ := r.Value.Bytes(); r.Success && !bytes.HasPrefix(text, []byte("\nPassed invalid arguments: ")) {
		return r, nil
	}
	r.Retcode, r.Success = cmp.Or(o.Retcode, 1), false
	return r, &job.CommandError{Fun: fun, Value: r.Value}
}

// arguments starts a load with a call's positional arguments and its keywords apart.
func arguments(call job.Call) *payload.Builder {
	var positional []payload.Raw
	var keywords payload.Builder
	for arg := range call.Args.Items() {
		if marked, _ := arg.Get(job.KeywordMark).Bool(); marked {
			keywords.Copy(arg, job.KeywordMark)
		} else {
			positional = append(positional, arg)
		}
	}
	return new(payload.Builder).Raw("arg", payload.List(positional...)).Raw("kwarg", keywords.Build())
}

func parseCommand(fun, load payload.Raw) (job.Call, error) {
	name, _ := fun.Text()
	if name == "" {
		return job.Call{}, errors.New("fun is missing")
	}
	// What else is there is a keyword, but for the fields that Salt's commands add for themselves.
	var loose payload.Builder
	own := []string{"cmd", "fun", "arg", "kwarg", "user", "client", "print_event", "full_return", traceParent, traceState}
	for key, value := range new(payload.Builder).Copy(load, own...).Build().Fields() {
		if name, _ := key.Bytes(); !bytes.HasPrefix(name, []byte("__")) {
			loose.Entry(key, value)
		}
	}
	var args []any
	for arg := range load.Get("arg").Items() {
		args = append(args, arg)
	}
	return job.NewCall(name, args, payload.Overlay(loose.Build(), load.Get("kwarg")))
}

// Login trades a password for a token. The reply is for eauth.ParseToken, or an empty text if the password is wrong.
type Login struct {
	Auth job.Credentials
	// Lifetime asks for another than the master's default.
	Lifetime time.Duration
}

// Command is mk_token.
func (Login) Command() string   { return "mk_token" }
func (Login) reply(payload.Raw) {}

// MarshalPayload writes the request.
func (l Login) MarshalPayload() (payload.Raw, error) {
	load := new(payload.Builder).Text("eauth", l.Auth.Eauth).Text("username", l.Auth.User).Text("password", l.Auth.Password)
	if l.Lifetime > 0 {
		load.Float("token_expire", l.Lifetime.Seconds())
	}
	return load.Build(), nil
}

// UnmarshalPayload reverses MarshalPayload.
func (l *Login) UnmarshalPayload(load payload.Raw) error {
	seconds, _ := load.Get("token_expire").Float()
	l.Auth, l.Lifetime = credentialsIn(load, load), time.Duration(min(max(seconds, 0), 1<<31)*float64(time.Second))
	return nil
}

// TokenLookup asks whose a token is. The reply is for eauth.ParseToken, or an empty map if the token is not valid.
type TokenLookup struct {
	Token string `json:"token"`
}

// Command is get_token.
func (TokenLookup) Command() string   { return "get_token" }
func (TokenLookup) reply(payload.Raw) {}

// Ping asks a master to repeat the request.
type Ping struct {
	// Load is the request as it came.
	Load payload.Raw `salt:"load"`
}

// Command is ping.
func (Ping) Command() string   { return "ping" }
func (Ping) reply(payload.Raw) {}
