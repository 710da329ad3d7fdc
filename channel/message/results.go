package message

import (
	"fmt"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// The jids with a meaning of their own.
const (
	// OwnJID marks the return of a job that the minion started itself, by salt-call or its schedule. The master gives it a jid.
	OwnJID = "req"
	// UnstoredJID marks a return that only goes to the event bus.
	UnstoredJID = "nocache"
)

// Return brings a job's result. Any sealed reply acknowledges it, and the usual one is nil.
type Return struct{ job.Return }

// Command is _return.
func (Return) Command() string   { return "_return" }
func (Return) reply(payload.Raw) {}

// MarshalPayload is [job.Return.Load].
func (r Return) MarshalPayload() (payload.Raw, error) { return r.Load(), nil }

// UnmarshalPayload is [job.ParseReturn].
func (r *Return) UnmarshalPayload(load payload.Raw) (err error) {
	r.Return, err = job.ParseReturn(load)
	return err
}

// SyndicReturn brings the returns of minions below a syndic. The reply is nil, or a text that says why they were dropped.
type SyndicReturn struct {
	Jobs []LowerJob `json:"load"`
}

// Command is _syndic_return.
func (SyndicReturn) Command() string   { return "_syndic_return" }
func (SyndicReturn) reply(payload.Raw) {}

// MarshalPayload writes the list of jobs.
func (s SyndicReturn) MarshalPayload() (payload.Raw, error) {
	jobs, err := encodeAll(s.Jobs)
	return new(payload.Builder).Raw("load", jobs).Build(), err
}

// UnmarshalPayload also reads the form in which the request is itself one job.
func (s *SyndicReturn) UnmarshalPayload(load payload.Raw) (err error) {
	if jobs := load.Get("load"); jobs.Kind() == payload.KindList {
		s.Jobs, err = decodeAll[LowerJob](jobs)
		return err
	}
	s.Jobs = make([]LowerJob, 1)
	return Decode(load, &s.Jobs[0])
}

// LowerJob is some returns of one job below a syndic.
type LowerJob struct {
	Syndic string `json:"id"`
	JID    string `json:"jid"`
	// Fun, Args, Out and MasterID hold for each return that does not have its own.
	Fun      payload.Raw `json:"fun,omitempty"`
	Args     payload.Raw `json:"fun_args,omitempty"`
	Out      payload.Raw `json:"out,omitempty"`
	MasterID payload.Raw `json:"master_id,omitempty"`
	// Record is the lower master's record of the job, with the minions that it expects under Minions.
	Record payload.Raw `json:"load,omitempty"`
	// Returns maps ids to the fields of their returns.
	Returns payload.Raw `json:"return"`
}

// Event asks the master to fire one event, or several. The reply is nil, or a text that says why one was dropped.
type Event struct {
	Tag  string      `json:"tag,omitempty"`
	Data payload.Raw `json:"data,omitempty"`
	// Grains come with a start event, if the minion's start_event_grains names any.
	Grains payload.Raw `json:"grains,omitempty"`
	// JID comes with the events of a state run.
	JID payload.Raw `json:"jid,omitempty"`
	// Batch stands in place of Tag and Data.
	Batch Batch `json:"events,omitempty"`
	// Prefix is "syndic/" and its id if a syndic passes the batch on from below.
	Prefix Name `json:"pretag"`
	// Load is the request as it came. For a single event, that is what a master puts on its bus.
	Load payload.Raw `salt:"load"`
}

// Command is _minion_event.
func (Event) Command() string   { return "_minion_event" }
func (Event) reply(payload.Raw) {}

// A Name is a text that Salt writes as nil when it is empty.
type Name string

// MarshalPayload writes the text, or nil.
func (n Name) MarshalPayload() (payload.Raw, error) {
	if n == "" {
		return payload.Nil(), nil
	}
	return payload.Text(string(n)), nil
}

// UnmarshalPayload reads a text or a whole number, and anything false as empty.
func (n *Name) UnmarshalPayload(value payload.Raw) error {
	if *n = ""; !value.Truthy() && value.Kind() != payload.KindInt {
		return nil
	}
	return Decode(value, (*string)(n))
}

// Batch is several events.
type Batch []Batched

// Batched is one event of a [Batch].
type Batched struct {
	Tag  string      `json:"tag"`
	Data payload.Raw `json:"data"`
	// Load is the item as it came, which stands for the data if there is none.
	Load payload.Raw `salt:"load"`
}

// MarshalPayload writes the list.
func (b Batch) MarshalPayload() (payload.Raw, error) { return encodeAll(b) }

// UnmarshalPayload reads the list. Nil stays nil.
func (b *Batch) UnmarshalPayload(list payload.Raw) (err error) {
	if !list.IsNil() {
		*b, err = decodeAll[Batched](list)
	}
	return err
}

func encodeAll[T any](items []T) (list payload.Raw, err error) {
	list = payload.AppendArrayHeader(nil, len(items))
	for _, item := range items {
		encoded, err := Encode(item)
		if err != nil {
			return nil, err
		}
		list = append(list, encoded...)
	}
	return list, nil
}

func decodeAll[T any](list payload.Raw) ([]T, error) {
	items := []T{}
	for raw := range list.Items() {
		var item T
		if raw.Kind() != payload.KindMap || raw.Len() == 0 { // so that a byte cannot cost a whole item
			return nil, fmt.Errorf("item %d is %s, not a map with entries", len(items)+1, raw.Kind())
		}
		if err := Decode(raw, &item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
