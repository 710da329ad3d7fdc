package job

import (
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Why a master did not start or find a job. Nothing ran.
var (
	ErrNoMatch         = permanent("no minion matches the target")
	ErrUnauthenticated = permanent("the master refused the credentials")
	ErrDenied          = permanent("the user is not allowed to do this")
	ErrInvalid         = permanent("invalid request")
	ErrConflict        = permanent("the jid belongs to another job")
	ErrNotFound        = permanent("no such job")
	ErrOverloaded      = retry.Mark(errors.New("the master is overloaded"), retry.Wait)
	ErrUnavailable     = retry.Mark(errors.New("the master cannot use a store or service that it needs"), retry.Wait)
)

// ErrUnconfirmed means that a master began the work and cannot say how it ended, as when
// it passed a job on to the others and heard nothing back. It may run.
var ErrUnconfirmed = retry.Mark(errors.New("the master does not know whether the request took effect"), retry.Unknown)

// Invalid wraps err and [ErrInvalid]. Nil stays nil.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrInvalid, err)
}

func permanent(text string) error { return retry.Mark(errors.New(text), retry.Permanent) }

// A CommandError is the failure of a runner or wheel function that the master started.
type CommandError struct {
	Fun string
	// Value is what it returned, usually a text.
	Value payload.Raw
}

func (e *CommandError) Error() string {
	if text, ok := e.Value.Text(); ok {
		return e.Fun + ": " + text
	}
	return e.Fun + ": " + e.Value.String()
}

// RetryClass is Permanent.
func (*CommandError) RetryClass() retry.Class { return retry.Permanent }
