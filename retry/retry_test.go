package retry_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/retry"
)

var errBroken = errors.New("broken")

func TestEachClassIsRepeatedOnlyWhenThatIsSafe(t *testing.T) {
	for class, want := range map[retry.Class][2]int{
		retry.Transient: {3, 3}, retry.SignIn: {3, 3}, retry.Wait: {3, 3}, retry.Unknown: {1, 3}, retry.Permanent: {1, 1},
	} {
		for i, do := range []func(context.Context, retry.Policy, func(context.Context) error) error{retry.Do, retry.DoIdempotent} {
			bubble.Test(t, func(t *testing.T) {
				calls := 0
				err := do(t.Context(), retry.Policy{}, func(context.Context) error {
					if calls++; calls == 3 {
						return nil
					}
					return fmt.Errorf("wrapped: %w", retry.Mark(errBroken, class))
				})
				if calls != want[i] || errors.Is(err, errBroken) != (calls == 1) {
					t.Errorf("%v, variant %d: %d calls, %v", class, i, calls, err)
				}
			})
		}
	}
}

func TestTransientErrorsAreRetriedForDaysWithCappedJitteredPauses(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 48*time.Hour)
		defer cancel()
		shortest, longest := time.Hour, time.Duration(0)
		start := time.Now()
		policy := retry.Policy{OnRetry: func(_ error, _ retry.Class, pause time.Duration) {
			if time.Since(start) > time.Hour {
				shortest, longest = min(shortest, pause), max(longest, pause)
			}
		}}
		err := retry.Do(ctx, policy, func(context.Context) error { return errBroken })
		if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errBroken) {
			t.Errorf("ended with %v", err)
		}
		if shortest > 2*time.Second || longest < 13*time.Second || longest > 15*time.Second {
			t.Errorf("pauses from %v to %v", shortest, longest)
		}
	})
}

func TestOnlyTheFirstSignInIsImmediate(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		loop := retry.Policy{Backoff: func() backoff.BackOff { return backoff.NewConstantBackOff(time.Second) }}.Loop()
		for i, want := range []time.Duration{0, time.Second, time.Second, 0} {
			if i == 3 {
				loop.Reset()
			}
			start := time.Now()
			if err := loop.Next(t.Context(), retry.Mark(errBroken, retry.SignIn)); err != nil || time.Since(start) != want {
				t.Errorf("pause %d: %v, %v", i, time.Since(start), err)
			}
		}
	})
}

func TestABackoffCanGiveUp(t *testing.T) {
	calls := 0
	policy := retry.Policy{Backoff: func() backoff.BackOff { return backoff.WithMaxRetries(&backoff.ZeroBackOff{}, 2) }}
	if err := retry.Do(t.Context(), policy, func(context.Context) error { calls++; return errBroken }); calls != 3 || !errors.Is(err, errBroken) {
		t.Errorf("%d calls, %v", calls, err)
	}
}
