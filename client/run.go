package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
)

// Run is a job whose results have yet to be read. They can be read once.
type Run struct {
	// Receipt is the master's answer. A batch has no JID, as each slice has its own.
	job.Receipt

	follow  func(context.Context, func(outcome) bool) error
	release func()
	kill    func(context.Context) error
	read    atomic.Bool
}

// Close frees a run whose results are not going to be read. The minions go on
// with the job. It always returns nil.
func (r *Run) Close() error {
	r.read.Store(true)
	r.release()
	return nil
}

// Kill ends the job on the minions that still run it, and a batch is sent to no more. It does not wait: go on
// reading the results, in which those minions have [ErrKilled]. It may be called from the loop that reads
// them, or from another goroutine. The user needs the right to saltutil.kill_job.
func (r *Run) Kill(ctx context.Context) error { return r.kill(ctx) }

// Result is what became of one minion.
type Result[T any] struct {
	Minion string
	// Value is what the function returned. After a failure it is set if it fits T.
	Value T
	// Err is nil or a [*MinionError].
	Err error
	// Return is the answer as it came. Its Value is nil if none did.
	Return job.Return
}

// Update is news of one minion: either a step that it has finished, or its Result.
type Update[T any] struct {
	// Step is nil for a result. Otherwise only Minion is set beside it.
	Step *event.State
	Result[T]
}

type outcome struct {
	Minion string
	Err    error
	Return job.Return
	step   *event.State
}

func returned(r job.Return) outcome {
	o := outcome{Minion: r.Minion, Return: r}
	if why, isText := r.Value.Text(); !r.Success && isText {
		o.Err = &MinionError{r.Minion, fmt.Errorf("%w with code %d: %.300q", ErrFailed, r.Retcode, why)}
	} else if !r.Success {
		o.Err = &MinionError{r.Minion, fmt.Errorf("%w with code %d", ErrFailed, r.Retcode)}
	}
	return o
}

func absent(id string, why error) outcome {
	return outcome{Minion: id, Err: &MinionError{id, why}}
}

// Results yields one result for each minion that was expected or that answered:
// returns as they arrive, and then the rest. Use payload.Raw as T to leave values encoded.
//
// An error comes last, with a zero Result. It is [ErrNoAnswer], or an [*UnknownError] that
// says why the wait was cut short: ctx ended, or the master stayed away ([ErrUnreachable]).
// The run is closed when the loop ends.
func Results[T any](ctx context.Context, run *Run) iter.Seq2[Result[T], error] {
	return func(yield func(Result[T], error) bool) {
		for u, err := range Progress[T](ctx, run) {
			if u.Step == nil && !yield(u.Result, err) {
				return
			}
		}
	}
}

// Progress is [Results] with the steps in between. A state run reports each state as it ends if it has the argument
// state_events=True, or the master has that option; a Go function does with minion.Progress. Steps are not
// stored, so those from before [Client.Attach], or from a gap in the events, are missing.
func Progress[T any](ctx context.Context, run *Run) iter.Seq2[Update[T], error] {
	return func(yield func(Update[T], error) bool) {
		if run.read.Swap(true) {
			yield(Update[T]{}, errors.New("the run has been read or closed"))
			return
		}
		defer run.release()
		wanted := true
		err := run.follow(ctx, func(o outcome) bool {
			u := Update[T]{o.step, Result[T]{Minion: o.Minion, Err: o.Err, Return: o.Return}}
			if err := o.Return.Value.Decode(&u.Value); err != nil && u.Err == nil && o.step == nil {
				u.Err = &MinionError{o.Minion, err}
			}
			wanted = wanted && yield(u, nil)
			return wanted
		})
		if err != nil && wanted {
			yield(Update[T]{}, err)
		}
	}
}

// Call is [Client.Start] and then [Collect]. The map is nil if the job did not start.
func Call[T any](ctx context.Context, c *Client, r job.Request) (map[string]T, error) {
	run, err := c.Start(ctx, r)
	if err != nil {
		return nil, err
	}
	return Collect[T](ctx, run)
}

// Collect waits for a run, and returns the values of the minions that succeeded.
// The error is nil only if all did. It joins a [*MinionError] for each of the
// others, and the error of [Results].
func Collect[T any](ctx context.Context, run *Run) (map[string]T, error) {
	values := map[string]T{}
	var errs []error
	for r, err := range Results[T](ctx, run) {
		if err == nil && r.Err == nil {
			values[r.Minion] = r.Value
		} else {
			errs = append(errs, err, r.Err)
		}
	}
	return values, errors.Join(errs...)
}
