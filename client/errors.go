package client

import (
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/retry"
)

// What can become of one minion. A [Result]'s Err wraps one of them, or a *payload.TypeError.
var (
	// ErrFailed reports a return code other than 0.
	ErrFailed = errors.New("the function failed")
	// ErrSilent reports a minion that did not return. It may have run the job.
	ErrSilent = errors.New("did not return")
	// ErrNoKey reports an id for which the master has no key that suits the request.
	ErrNoKey = auth.ErrNoKey
	// ErrKilled reports a minion on which [Run.Kill] has ended the job. What it had done by then stays done.
	ErrKilled = errors.New("the job was killed")
	// ErrSkipped reports a minion that a batch never sent the job to.
	ErrSkipped = errors.New("was not sent the job")
	// ErrTrimmed reports a value that was too large for the bus, and that the job cache did not give.
	ErrTrimmed = errors.New("the result was trimmed (raise the master's max_event_size)")
)

// What can become of a request, besides the refusals in package job.
var (
	// ErrUnreachable reports a master that cannot be reached.
	ErrUnreachable = errors.New("cannot reach the master")
	// ErrWrongKey reports a minion whose key does not have the expected fingerprint.
	ErrWrongKey = retry.Mark(errors.New("the key is not the expected one"), retry.Permanent)
	// ErrNoAnswer ends a run on which neither a minion nor a syndic has reported.
	// Behind a syndic, that does not show that nothing matched.
	ErrNoAnswer = retry.Mark(errors.New("nobody answered: no minion matches, or a syndic is late"), retry.Unknown)
)

// UnknownError reports a job or runner that may have started. Pass a job's JID to
// [Client.Attach] to find out.
type UnknownError struct {
	JID string
	Err error
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("outcome of job %s unknown: %v", e.JID, e.Err)
}

func (e *UnknownError) Unwrap() error { return e.Err }

// RetryClass is Unknown.
func (*UnknownError) RetryClass() retry.Class { return retry.Unknown }

// MinionError is the Err of a [Result].
type MinionError struct {
	Minion string
	Err    error
}

func (e *MinionError) Error() string { return fmt.Sprintf("minion %q: %v", e.Minion, e.Err) }

func (e *MinionError) Unwrap() error { return e.Err }

// RetryClass is Unknown, as the job was published.
func (*MinionError) RetryClass() retry.Class { return retry.Unknown }
