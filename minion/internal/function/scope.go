package function

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// ErrKilled is minion.ErrKilled.
var ErrKilled = errors.New("the job was killed")

// Scope is what a function's context knows.
type Scope struct {
	// Minion is the *minion.Minion.
	Minion any
	// Link leads to the master that the work is for. It is nil for the minion's own.
	Link *uplink.Link
	// Job is nil for work on a timer.
	Job *job.Job
	// Alive outlasts the job's context after saltutil.term_job.
	Alive context.Context
	// Verbatim says that a text such as "a=1" among the arguments is no keyword.
	Verbatim bool
	// Nested says that another function or the mine makes the call, and has passed the blackout.
	Nested bool
	// Notes are those of the job, if there is one.
	Notes *Notes
}

// Notes are what a job's functions and its return know of each other.
type Notes struct {
	// Trace is the job's, or the last that middleware has passed on.
	Trace atomic.Pointer[message.Trace]
	// Posted says that it has queued events.
	Posted atomic.Bool
	// NoCache keeps all of the job off the disk.
	NoCache bool
}

type scopeKey struct{}

// ScopeOf returns the zero value outside a minion's work.
func ScopeOf(ctx context.Context) Scope {
	s, _ := ctx.Value(scopeKey{}).(Scope)
	return s
}

// In returns a context with this scope.
func (s Scope) In(ctx context.Context) context.Context { return context.WithValue(ctx, scopeKey{}, s) }

// Inner returns the scope for a call from Go, which passes its arguments as they are and shows no job's fields.
func (s Scope) Inner() Scope {
	s.Verbatim, s.Nested = true, true
	return s
}

// OfJob reports whether a function is one that its job names.
func (s Scope) OfJob() bool { return s.Job != nil && !s.Nested }

// JobFields returns those of the running job that Salt shows to a function, or nil.
func JobFields(ctx context.Context) payload.Raw {
	if s := ScopeOf(ctx); s.OfJob() {
		return new(payload.Builder).Copy(s.Job.Raw, "serial", "resource_owners").Build()
	}
	return nil
}

// WithJob adds the fields of the running job to keyword arguments, as Salt does for a function that takes any.
func WithJob(ctx context.Context, kwargs payload.Raw) payload.Raw {
	var fields payload.Builder
	for key, value := range JobFields(ctx).Fields() {
		name, _ := key.Text()
		fields.Raw("__pub_"+name, value)
	}
	return values.Overlay(kwargs, fields.Build())
}

// Split is call.Split, as far as the scope allows.
func Split(ctx context.Context, call job.Call) (positional []payload.Raw, keywords []job.Keyword) {
	if !ScopeOf(ctx).Verbatim {
		return call.Split()
	}
	var maps []payload.Raw
	for arg := range call.Args.Items() {
		if values.IsTrue(arg.Get(job.KeywordMark)) {
			maps = append(maps, arg)
		} else {
			positional = append(positional, arg)
		}
	}
	_, keywords = job.Call{Args: payload.List(maps...)}.Split()
	return positional, keywords
}
