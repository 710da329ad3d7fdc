package auth

import (
	"errors"

	"github.com/saltwire/saltwire/retry"
)

// Why a sign-in failed. An operator can mend all but the last two on the master,
// so package retry has a minion wait and ask again.
var (
	ErrPending   = classed(retry.Wait, "waiting for acceptance")
	ErrRejected  = classed(retry.Wait, "rejected, or the master has another key for this id")
	ErrFull      = classed(retry.Wait, "the master takes no more minions")
	ErrBusy      = classed(retry.Wait, "too many sign-ins are waiting")
	ErrUntrusted = classed(retry.Wait, "the master's key is not trusted")
	ErrMismatch  = classed(retry.Wait, "master and minion use different algorithms")
	ErrVersion   = classed(retry.Permanent, "the protocol version is too low")
	ErrSymmetric = classed(retry.Permanent, "master and minion use different symmetric algorithms")
)

var (
	// ErrMalformed reports a sign-in message that lacks a part or fails a check.
	ErrMalformed = errors.New("invalid sign-in message")
	// ErrNoKey reports that an id has no key in the state that was asked for.
	ErrNoKey = classed(retry.Permanent, "no such key on the master")
	// ErrRotated reports the use of a generation that has been replaced.
	ErrRotated = errors.New("the key generation has been replaced")
)

func classed(class retry.Class, text string) error { return retry.Mark(errors.New(text), class) }
