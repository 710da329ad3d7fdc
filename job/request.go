package job

import (
	"log/slog"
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
	// User is the name under which a caller with the owner's rights appears in events.
	User string
}

// LogValue keeps the credentials and the arguments, which may be secret, from log/slog.
func (c Command) LogValue() slog.Value { return slog.GroupValue(slog.String("fun", c.Fun)) }
