package storetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/retry"
)

// Suite describes the stores under test. The zero value suits one in this process.
type Suite struct {
	// Stall makes what is behind the store that was opened last stop answering, as by
	// pausing its server, until resume is called. Without it those tests are left out.
	Stall func(t *testing.T) (resume func())
	// ExpiresItself says that the store drops old entries by its own clock, and ignores Expire.
	ExpiresItself bool
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// got returns a function that gives a call's result, and fails the test after its error.
func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

// run gives each test an empty store.
func run[S any](t *testing.T, open func(*testing.T) S, tests map[string]func(*testing.T, S)) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) { tests[name](t, open(t)) })
	}
}

// stalled makes calls while the store stalls. Each reports whether its result is right, which
// it may be if it comes from a copy. Otherwise it must fail, soon after its context has
// ended, and not with an error that reads as an answer.
func (suite Suite) stalled(t *testing.T, calls map[string]func(context.Context) (right bool, err error)) {
	t.Helper()
	if suite.Stall == nil {
		return
	}
	defer suite.Stall(t)()
	for name, call := range calls {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		verdict := make(chan error, 1)
		go func() {
			switch right, err := call(ctx); {
			case err == nil && !right:
				verdict <- errors.New("it gave a wrong result and no error")
			case errors.Is(err, job.ErrNotFound), errors.Is(err, auth.ErrNoKey), errors.Is(err, job.ErrUnauthenticated), refusal.Lasts(err):
				verdict <- fmt.Errorf("its error reads as an answer, or as one that will not pass: %w", err)
			default:
				verdict <- nil
			}
		}()
		select {
		case err := <-verdict:
			if err != nil {
				t.Errorf("%s while the store stalls: %v", name, err)
			}
		case <-time.After(20 * time.Second):
			t.Errorf("%s goes on after its context has ended", name)
		}
		cancel()
	}
}

// interrupt calls f with contexts that end at ever later moments of its work, so that some
// calls commit and fail all the same.
func interrupt(t *testing.T, f func(ctx context.Context, round int)) {
	for round := range 40 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(round*round)*2*time.Microsecond)
		f(ctx, round)
		cancel()
	}
}

// again repeats a call until a store that has stalled answers it.
func again(t *testing.T, f func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, retry.DoIdempotent(ctx, retry.Policy{}, f))
}
