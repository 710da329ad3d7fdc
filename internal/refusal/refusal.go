// Package refusal names the reasons for which a master does not start a job. Salt's
// replies blur them, so our master adds a field "reason" that our clients read.
package refusal

import (
	"context"
	"errors"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/retry"
)

// Reason is one kind of refusal.
type Reason struct {
	// Word is the value of the field "reason".
	Word string
	// Exception is the name that Salt gives it in a reply to publish.
	Exception string
	Err       error
}

func all() []Reason {
	return []Reason{
		{"unauthenticated", "AuthenticationError", job.ErrUnauthenticated},
		{"denied", "AuthorizationError", job.ErrDenied},
		{"no match", "SaltClientError", job.ErrNoMatch},
		{"invalid", "SaltInvocationError", job.ErrInvalid},
		{"conflict", "SaltInvocationError", job.ErrConflict},
		{"overloaded", "SaltMasterError", job.ErrOverloaded},
		{"unconfirmed", "SaltMasterError", job.ErrUnconfirmed},
		{"unavailable", "SaltMasterError", job.ErrUnavailable},
	}
}

// Of returns the reason that err wraps. Any other error is the master's own failure.
func Of(err error) Reason {
	for _, reason := range all() {
		if errors.Is(err, reason.Err) {
			return reason
		}
	}
	return Reason{Word: "failed", Exception: "SaltMasterError"}
}

// Err returns the error of package job that a word stands for, or nil.
func Err(word string) error {
	for _, reason := range all() {
		if reason.Word == word {
			return reason.Err
		}
	}
	return nil
}

// ErrEnded is the error of a master that has ended. It is permanent only for that master, so a peer should try again.
var ErrEnded = retry.Mark(errors.New("the master has ended"), retry.Permanent)

// Lasts reports whether a peer that tried again would meet the same error.
func Lasts(err error) bool {
	return retry.Classify(err) == retry.Permanent && !errors.Is(err, context.Canceled) && !errors.Is(err, ErrEnded)
}
