package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Run is a job whose results have yet to be read. They can be read once.
type Run struct {
	// Receipt is the master's answer. A batch has no JID, as each slice has its own.
	job.Receipt

	follow  func(context.Context, func(outcome) bool) error
	release func()
	read    atomic.Bool
}

// Close frees a run whose results are not going to be read. The minions go on
// with the job. It always returns nil.
func (r *Run) Close() error {
	r.read.Store(true)
	r.release()
	return nil
}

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

type outcome = Result[payload.Raw]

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
		if run.read.Swap(true) {
			yield(Result[T]{}, errors.New("the run has been read or closed"))
			return
		}
		defer run.release()
		wanted := true
		err := run.follow(ctx, func(o outcome) bool {
			r := Result[T]{Minion: o.Minion, Err: o.Err, Return: o.Return}
			if err := o.Return.Value.Decode(&r.Value); err != nil && r.Err == nil {
				r.Err = &MinionError{o.Minion, err}
			}
			wanted = wanted && yield(r, nil)
			return wanted
		})
		if err != nil && wanted {
			yield(Result[T]{}, err)
		}
	}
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
