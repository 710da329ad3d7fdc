package job

import (
	"cmp"
	"fmt"

	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Job is work as it is published to minions and kept in the job cache.
type Job struct {
	JID    string
	Target target.Target
	// Calls has one element, unless Multi is set.
	Calls []Call
	// Multi says that the functions were given as a list. The return is then a map by function name.
	Multi bool
	User  string
	// Raw is the whole load, with fields such as metadata.
	Raw payload.Raw
}

// ParseJob reads a published or stored load. The Job shares its memory. The
// stored load of a job that a minion started itself may have no target.
func ParseJob(load payload.Raw) (Job, error) {
	j := Job{Raw: load}
	var fun, arg, tgt, kwargs payload.Raw
	var tgtType, delimiter string
	for key, value := range load.Fields() {
		switch name, _ := key.Bytes(); string(name) {
		case "jid":
			j.JID, _ = value.Text()
		case "user":
			j.User, _ = value.Text()
		case "fun":
			fun = value
		case "arg":
			arg = value
		case "tgt":
			tgt = value
		case "tgt_type":
			tgtType, _ = value.Text()
		case "delimiter":
			delimiter, _ = value.Text()
		case "kwargs":
			kwargs = value
		}
	}
	if delimiter == "" {
		delimiter, _ = kwargs.Get("delimiter").Text()
	}
	var err error
	if j.Calls, err = parseCalls(fun, arg); err != nil {
		return j, err
	}
	j.Multi = fun.Kind() == payload.KindList
	if !tgt.IsNil() {
		if j.Target, err = target.Parse(tgt, tgtType, delimiter); err != nil {
			return j, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return j, nil
}

// Load is the reverse of [ParseJob]. It keeps those fields of Raw that the Job has no name for.
func (j Job) Load() payload.Raw {
	funs, args := make([]payload.Raw, len(j.Calls)), make([]payload.Raw, len(j.Calls))
	for i, call := range j.Calls {
		if funs[i], args[i] = payload.Text(call.Fun), call.Args; call.Args.IsNil() {
			args[i] = payload.List()
		}
	}
	load := new(payload.Builder).Raw("tgt", j.Target.Raw()).Text("tgt_type", string(cmp.Or(j.Target.Type, target.TypeGlob)))
	if len(j.Calls) == 1 && !j.Multi {
		load.Raw("fun", funs[0]).Raw("arg", args[0])
	} else {
		load.Raw("fun", payload.List(funs...)).Raw("arg", payload.List(args...))
	}
	if j.Target.Delimiter != "" {
		load.Text("delimiter", j.Target.Delimiter)
	}
	return load.Text("jid", j.JID).Text("user", j.User).Copy(j.Raw, "tgt", "tgt_type", "fun", "arg", "delimiter", "jid", "user").Build()
}

func parseCalls(fun, arg payload.Raw) ([]Call, error) {
	names := fun.Strings()
	if len(names) == 0 || fun.Kind() == payload.KindList && len(names) != fun.Len() {
		return nil, fmt.Errorf("%w: fun must be a function's name or a list of names", ErrInvalid)
	}
	lists := []payload.Raw{arg}
	if fun.Kind() == payload.KindList && arg.Kind() == payload.KindList {
		lists = lists[:0]
		for list := range arg.Items() {
			lists = append(lists, list)
		}
	}
	calls := make([]Call, len(names))
	for i, name := range names {
		calls[i] = Call{name, payload.List()}
		switch {
		case i >= len(lists) || lists[i].IsNil():
		case lists[i].Kind() == payload.KindList:
			calls[i].Args = lists[i]
		default:
			return nil, fmt.Errorf("%w: the arguments of %.80q are %s, not a list", ErrInvalid, name, lists[i].Kind())
		}
	}
	return calls, nil
}

// Record is what a master knows of a job.
type Record struct {
	Job Job
	// Minions are the ids that were expected to return, sorted.
	Minions []string
	Returns []Return
}
