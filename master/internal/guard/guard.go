// Package guard wraps a master's stores, so that one that stalls, fails or panics costs only the
// requests that need it. Reads and writes have lanes of their own. The stores of this
// module are called directly where that is on every request's path.
package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Guards makes the wrappers of one master.
type Guards struct {
	Host *guest.Host
	// Limit is how long one call may take.
	Limit time.Duration
}

const (
	readers = 1024
	writers = 256
	// diskWriters is lower, as each write holds a thread and all of a job's contend for one folder.
	diskWriters = 4
	// sweepLimit is for the calls that go through a whole store.
	sweepLimit = time.Hour
)

func (g Guards) lane(name string, places int) *guest.Lane { return g.Host.Lane(name, places, g.Limit) }

// call calls f directly if there is no lane.
func call[T any](ctx context.Context, l *guest.Lane, f func(context.Context) (T, error)) (value T, err error) {
	if l == nil {
		value, err = f(ctx)
	} else {
		value, err = guest.Call(ctx, l, f)
	}
	return value, classify(ctx, err)
}

// classify gives every error a class: one that may pass is [job.ErrUnavailable].
func classify(ctx context.Context, err error) error {
	switch {
	case err == nil, ctx.Err() != nil, errors.Is(err, job.ErrUnavailable), errors.Is(err, refusal.ErrEnded):
	case errors.Is(err, payload.ErrMalformed), errors.Is(err, payload.ErrTooDeep):
		err = retry.Mark(err, retry.Permanent)
	case errors.Is(err, guest.ErrPanic), errors.Is(err, context.Canceled), retry.Classify(err) == retry.Transient:
		err = fmt.Errorf("%w: %w", job.ErrUnavailable, err)
	}
	return err
}

func do(ctx context.Context, l *guest.Lane, f func(context.Context) error) error {
	_, err := call(ctx, l, func(ctx context.Context) (struct{}, error) { return struct{}{}, f(ctx) })
	return err
}
