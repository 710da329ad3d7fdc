package event

import (
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Typed is what [Parse] returns: one of this package's event types, or an
// [Event] for a tag that it does not know. Each type embeds the Event that it
// was read from, which has the fields that the type lacks.
type Typed interface {
	// Untyped returns the event as it was on the bus.
	Untyped() Event
}

// Untyped returns e.
func (e Event) Untyped() Event { return e }

// JobNew says that a job was published: salt/job/<jid>/new. One jid can have
// several, as in a batch, or none, as from salt-call.
type JobNew struct {
	Event
	Job job.Job
	// Minions is the master's guess at who will return. Missing are the ids in a
	// list target that have no key.
	Minions, Missing []string
	// Syndic names the syndic whose master published it, if one did.
	Syndic string
}

// JobReturn is a minion's result: salt/job/<jid>/ret/<id>.
type JobReturn struct {
	Event
	Return job.Return
	// Trimmed says that the value, or a part of it, is the text [Trimmed].
	Trimmed bool
}

// Action is what a master or an operator did about a minion's key.
type Action string

// The actions, in Salt's words.
const (
	ActionAccept Action = "accept"
	ActionPend   Action = "pend"
	ActionReject Action = "reject"
	ActionDenied Action = "denied"
	ActionFull   Action = "full"
	ActionError  Action = "error"
	ActionDelete Action = "delete"
)

// Auth is an attempt to sign in: salt/auth.
type Auth struct {
	Event
	Minion string
	// Action is never ActionDelete. Salt 3006 leaves it empty on some refusals.
	Action Action
	// Accepted says that the minion got in. Salt's own result is true for pend too.
	Accepted bool
	// PublicKey is the key that was offered, as PEM.
	PublicKey string
}

// Key is an operator's change to a minion's key: salt/key.
type Key struct {
	Event
	Minion string
	// Action is ActionAccept, ActionReject or ActionDelete.
	Action Action
	// PublicKey is the key as PEM, if the event has it.
	PublicKey string
}

// Start says that a minion or a syndic has connected: salt/minion/<id>/start or
// salt/syndic/<id>/start. The legacy copies of these are a [MinionEvent].
type Start struct {
	Event
	Minion string
	Syndic bool
	// Grains are those that the minion's start_event_grains names.
	Grains payload.Raw
}

// Presence is salt/presence/present, which sets Present, or
// salt/presence/change, which sets the rest.
type Presence struct {
	Event
	Present   []string
	Change    bool
	New, Lost []string
}

// Beacon is salt/beacon/<id>/<name>/<suffix>. The beacon's fields are in Data.
type Beacon struct {
	Event
	Minion, Name, Suffix string
}

// Stage is how far a [Runner] has come.
type Stage string

// The stages, as they end a tag.
const (
	StageNew      Stage = "new"
	StageProgress Stage = "progress"
	StageReturn   Stage = "ret"
)

// Runner is a step of a function that runs on the master: salt/run/<jid>/<stage>
// or salt/wheel/<jid>/<stage>.
type Runner struct {
	Event
	JID   string
	Wheel bool
	Stage Stage
	// Fun lacks the "runner." or "wheel." that Salt puts in front.
	Fun, User string
	Args      payload.Raw
	// Value and Success are set at StageReturn.
	Value   payload.Raw
	Success bool
}

// State is one finished state of a run that is under way:
// salt/job/<jid>/prog/<id>/<n> or salt/state_result/<jid>/<id>/<name>.
type State struct {
	Event
	JID, Minion string
	// State lacks its Fun.
	State job.State
	// Total is the number of the run's states. It is 0 for a state_result.
	Total int
}

// MinionEvent is any other event that a minion sent, as with event.send. The
// minion chose the tag; only Minion is the master's word.
type MinionEvent struct {
	Event
	Minion string
	// Value is what the minion sent.
	Value payload.Raw
}
