package retry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Policy says which errors are worth another attempt, and how long to pause first.
type Policy struct {
	// Classify replaces the package's [Classify], which it may call.
	Classify func(error) Class
	// Backoff makes the pauses for one loop; backoff.Stop ends it with the last
	// error. The default is Exponential(250ms, 15s).
	Backoff func() backoff.BackOff
	// OnRetry, if set, is called before each pause.
	OnRetry func(err error, class Class, pause time.Duration)
}

// Exponential returns a backoff that never stops. Its pauses start around first
// and grow by half each time. Each is drawn from nearly zero to twice its mean,
// so that a fleet does not return in step, and none is longer than longest.
func Exponential(first, longest time.Duration) func() backoff.BackOff {
	return func() backoff.BackOff {
		return backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(min(first, longest/2)),
			backoff.WithMaxInterval(longest/2),
			backoff.WithRandomizationFactor(0.9),
			backoff.WithMaxElapsedTime(0),
		)
	}
}

// Class returns the class of err under this policy.
func (p Policy) Class(err error) Class {
	if p.Classify != nil {
		return p.Classify(err)
	}
	return Classify(err)
}

// A Loop paces the attempts of one goroutine.
type Loop struct {
	policy   Policy
	pauses   backoff.BackOff
	signedIn bool
}

// Loop starts a series of attempts that are harmless to repeat.
func (p Policy) Loop() *Loop { return &Loop{policy: p} }

// Next returns nil when it is time for another attempt after err. It returns an
// error that wraps err if that is permanent, the backoff stops or ctx ends.
// The first [SignIn] error is retried at once, as key rotation is routine.
func (l *Loop) Next(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return interrupted(ctx, err)
	}
	pause, again := l.Pause(err)
	if !again {
		return err
	}
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return interrupted(ctx, err)
	}
}

// Pause is [Loop.Next] for a caller that has other work meanwhile. It returns how long to wait, and whether to try again at all.
func (l *Loop) Pause(err error) (pause time.Duration, again bool) {
	class := l.policy.Class(err)
	if class == Permanent {
		return 0, false
	}
	if pause = l.pause(class); pause == backoff.Stop {
		return 0, false
	}
	if l.policy.OnRetry != nil {
		l.policy.OnRetry(err, class, pause)
	}
	return pause, true
}

func (l *Loop) pause(class Class) time.Duration {
	if class == SignIn && !l.signedIn {
		l.signedIn = true
		return 0
	}
	if l.pauses == nil {
		newBackoff := l.policy.Backoff
		if newBackoff == nil {
			newBackoff = Exponential(250*time.Millisecond, 15*time.Second)
		}
		l.pauses = newBackoff()
		l.pauses.Reset()
	}
	return l.pauses.NextBackOff()
}

// Reset makes the pauses short again. Call it once a connection has proved healthy.
func (l *Loop) Reset() { *l = Loop{policy: l.policy} }

func interrupted(ctx context.Context, last error) error {
	if errors.Is(last, ctx.Err()) {
		return last
	}
	return fmt.Errorf("%w; the last attempt failed: %w", ctx.Err(), last)
}

// Do repeats op until it succeeds, fails for good, or may have taken effect.
func Do(ctx context.Context, p Policy, op func(context.Context) error) error {
	return run(ctx, p, false, op)
}

// DoIdempotent is like [Do], but also repeats op after an [Unknown] outcome.
func DoIdempotent(ctx context.Context, p Policy, op func(context.Context) error) error {
	return run(ctx, p, true, op)
}

func run(ctx context.Context, p Policy, idempotent bool, op func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	loop := Loop{policy: p}
	for {
		err := op(ctx)
		if err == nil || !idempotent && p.Class(err) == Unknown {
			return err
		}
		if err := loop.Next(ctx, err); err != nil {
			return err
		}
	}
}
