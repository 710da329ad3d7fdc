package message

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Job is work on its way to the minions. Encoded, it is the load of a publication.
type Job struct {
	JID    string
	Target target.Target
	// Calls has one element, unless Multi is set.
	Calls []job.Call
	// Multi says that the functions are given as a list. The return is then a map by function name.
	Multi bool
	User  string
	// Returner lists Salt returners that minions also call, separated by commas.
	Returner string
	// Timeout is how long the caller waits before it asks after a minion. Only syndics use it.
	Timeout time.Duration
	Options Options
}

// Options is what a job may carry besides its work.
type Options struct {
	// Metadata comes back with each return.
	Metadata payload.Raw `json:"metadata,omitempty"`
	// ReturnerConfig and ReturnerKwargs are for the returners.
	ReturnerConfig payload.Raw `json:"ret_config,omitempty"`
	ReturnerKwargs payload.Raw `json:"ret_kwargs,omitempty"`
	// Executors and ExecutorOptions say through which of Salt's executor modules a minion runs the function.
	Executors       payload.Raw `json:"module_executors,omitempty"`
	ExecutorOptions payload.Raw `json:"executor_opts,omitempty"`
	// StartEvent has each minion fire an event when it starts the job.
	StartEvent bool `json:"start_event,omitempty"`
	// NoCache keeps the returns out of the job cache, and out of the outbox of our minion. Salt's master does not pass it on.
	NoCache bool `json:"nocache,omitempty"`

	// Minion names the minion that published the job, if one did.
	Minion string `json:"id,omitempty"`
	// MasterID names the master to which a syndic sends the returns.
	MasterID string `json:"master_id,omitempty"`
	// Rules is the ACL of the user, for the masters below a syndic. An empty list allows all.
	Rules payload.Raw `json:"auth_list,omitempty"`
	// Other is a map of what else the client sent. It is stored with the job, and does not go to the minions.
	Other payload.Raw `salt:"rest"`
}

// OfCaller returns the options that any caller may choose, without those that only a master or a syndic sets.
func (o Options) OfCaller() Options {
	o.Minion, o.MasterID, o.Rules, o.Other = "", "", nil, nil
	return o
}

// Map returns the options for a [job.Request].
func (o Options) Map() (options payload.Map) {
	for key, value := range o.encode().Fields() {
		name, _ := key.Text()
		options = append(options, payload.Pair{Key: name, Value: value})
	}
	return options
}

func (o Options) encode() payload.Raw {
	fields, _ := encodeFields(o) // texts and truths always encode
	return fields
}

// NewJob checks and encodes a request, apart from its credentials. Its error wraps [job.ErrInvalid].
func NewJob(r job.Request) (Job, error) {
	j := Job{JID: r.JID, Target: r.Target, Calls: r.Calls, Multi: len(r.Calls) > 0, User: r.User, Returner: r.Returner, Timeout: cmp.Or(r.Timeout, job.DefaultTimeout)}
	switch {
	case (r.Fun != "") == j.Multi:
		return j, fmt.Errorf("%w: set either Fun or Calls", job.ErrInvalid)
	case r.Target.Expr == "" && r.Target.Words == nil:
		return j, fmt.Errorf("%w: the target is empty", job.ErrInvalid)
	case r.JID != "" && job.CheckID(r.JID) != nil:
		return j, fmt.Errorf("%w: %w", job.ErrInvalid, job.CheckID(r.JID))
	case !j.Multi:
		call, err := job.NewCall(r.Fun, r.Args, r.Kwargs)
		if err != nil {
			return j, err
		}
		j.Calls = []job.Call{call}
	}
	options := slices.Clone(r.Options)
	if r.Metadata != nil {
		options.Set("metadata", r.Metadata)
	}
	encoded, err := payload.Marshal(options)
	if err != nil {
		return j, fmt.Errorf("%w: the metadata and options: %w", job.ErrInvalid, err)
	}
	if delimiter, ok := encoded.Get("delimiter").Text(); ok && j.Target.Delimiter == "" {
		j.Target.Delimiter = delimiter
	}
	return j, j.Options.read(encoded)
}

// read takes the options of a client's request.
func (o *Options) read(kwargs payload.Raw) error {
	return Decode(new(payload.Builder).Copy(kwargs, append(credentialFields(), "delimiter")...).Build(), o)
}

// Request reverses [NewJob].
func (j Job) Request() job.Request {
	r := job.Request{Target: j.Target, Calls: j.Calls, JID: j.JID, User: j.User, Returner: j.Returner, Timeout: j.Timeout, Options: j.Options.Map()}
	if !j.Multi && len(j.Calls) == 1 {
		r.Fun, r.Calls = j.Calls[0].Fun, nil
		for arg := range j.Calls[0].Args.Items() {
			r.Args = append(r.Args, arg)
		}
	}
	return r
}

// work starts a load with the fields that all forms of a job have.
func (j Job) work() *payload.Builder {
	load := job.Job{JID: j.JID, Target: j.Target, Calls: j.Calls, Multi: j.Multi, User: j.User}.Load()
	fields := new(payload.Builder).Copy(load, "delimiter").Text("ret", j.Returner)
	if j.Timeout > 0 {
		fields.Int("to", int64(math.Ceil(j.Timeout.Seconds())))
	}
	return fields
}

func (j Job) delimiter() payload.Raw {
	if d := j.Target.Delimiter; d != "" && d != target.DefaultDelimiter {
		return payload.Text(d)
	}
	return nil
}

// MarshalPayload writes the load of a publication. It gives no resource to any minion, so
// that one of Salt 3008 runs the job for its host alone.
func (j Job) MarshalPayload() (payload.Raw, error) {
	j.Options.Other = nil
	return j.work().Optional("delimiter", j.delimiter()).Copy(j.Options.encode()).Raw("resource_owners", payload.AppendMapHeader(nil, 0)).Build(), nil
}

// UnmarshalPayload reads the load of a publication.
func (j *Job) UnmarshalPayload(load payload.Raw) error {
	err := errors.Join(j.readWork(load), Decode(load, &j.Options))
	j.Options.Other = nil
	return err
}

func (j *Job) readWork(load payload.Raw) error {
	parsed, err := job.ParseJob(load)
	*j = Job{JID: parsed.JID, Target: parsed.Target, Calls: parsed.Calls, Multi: parsed.Multi, User: parsed.User}
	j.Returner, _ = load.Get("ret").Text()
	if seconds, _ := load.Get("to").Float(); seconds > 0 {
		j.Timeout = time.Duration(min(seconds, 1<<31) * float64(time.Second))
	}
	return err
}

// kwargs starts the options as a client sends them, and as the job cache keeps them.
func (j Job) kwargs() *payload.Builder {
	return new(payload.Builder).Copy(j.Options.encode()).Optional("delimiter", j.delimiter())
}

// Record returns the job as a master stores it.
func (j Job) Record() job.Job {
	j.Options.Rules = nil
	load := j.work().Text("cmd", Publish{}.Command()).Raw("kwargs", j.kwargs().Build()).Build()
	return job.Job{JID: j.JID, Target: j.Target, Calls: j.Calls, Multi: j.Multi, User: j.User, Raw: payload.Normalize(load)}
}

// OptionsOf returns the options of a job that a master has stored.
func OptionsOf(stored job.Job) (o Options) {
	for key, value := range stored.Raw.Get("kwargs").Fields() { // one by one, so that an odd value hides no other
		_ = Decode(new(payload.Builder).Entry(key, value).Build(), &o)
	}
	o.Other = nil
	return o
}
