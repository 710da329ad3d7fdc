package retry

import (
	"context"
	"errors"
	"fmt"
)

// Class says what an error means for the next attempt.
type Class int

const (
	// Transient means that the operation had no effect and may work next time.
	Transient Class = iota
	// SignIn means that the master no longer takes the credentials. The operation had no effect.
	SignIn
	// Wait means that the peer is there but not ready: a key is pending, or it is full or busy.
	Wait
	// Unknown means that the operation may have taken effect.
	Unknown
	// Permanent means that repeating the operation cannot help.
	Permanent
)

func (c Class) String() string {
	if c < Transient || c > Permanent {
		return fmt.Sprintf("Class(%d)", int(c))
	}
	return [...]string{"transient", "sign in again", "wait", "outcome unknown", "permanent"}[c]
}

type classified interface {
	error
	RetryClass() Class
}

// Classify is the default classifier. The outermost error in the chain that has
// a method RetryClass() Class decides. Without one, a cancellation is Permanent
// and anything else Transient.
func Classify(err error) Class {
	if c, ok := errors.AsType[classified](err); ok {
		return c.RetryClass()
	}
	if errors.Is(err, context.Canceled) {
		return Permanent
	}
	return Transient
}

// Mark wraps err so that [Classify] gives it the class c. Nil stays nil.
func Mark(err error, c Class) error {
	if err == nil {
		return nil
	}
	return &marked{err, c}
}

type marked struct {
	error
	class Class
}

func (m *marked) Unwrap() error     { return m.error }
func (m *marked) RetryClass() Class { return m.class }
