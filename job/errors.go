package job

import (
	"errors"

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
)

func permanent(text string) error { return retry.Mark(errors.New(text), retry.Permanent) }
