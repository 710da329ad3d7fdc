package engine

import (
	"fmt"
	"time"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/payload"
)

// Status is Salt's result of a state.
type Status uint8

// To Salt they are True, False and None.
const (
	Succeeded Status = iota
	Failed
	// Pending is the result of a dry run that has found something to change.
	Pending
)

// StatusOf returns Succeeded or Failed.
func StatusOf(ok bool) Status {
	if ok {
		return Succeeded
	}
	return Failed
}

func (s Status) value() py.Value { return [...]py.Value{true, false, nil}[s] }

// Result is what a state returns. The zero value is a success without changes.
type Result struct {
	Status  Status
	Comment string
	// Changes may be nil.
	Changes *py.Dict
	// Name, if set, replaces the state's.
	Name     py.Value
	Warnings *py.List
	// SkipWatch keeps the state from reacting to a watch.
	SkipWatch bool
}

// Say returns a result without changes.
func Say(status Status, format string, args ...any) Result {
	return Result{Status: status, Comment: fmt.Sprintf(format, args...)}
}

// With returns the result with one more change.
func (r Result) With(key string, value py.Value) Result {
	if r.Changes == nil {
		r.Changes = new(py.Dict)
	}
	r.Changes.Set(key, value)
	return r
}

// Changed reports whether there are changes.
func (r Result) Changed() bool { return r.Changes != nil && r.Changes.Len() > 0 }

// record is a result with what the engine adds.
type record struct {
	Result
	// of is nil for the error that takes the place of a state which does not exist.
	of     *compile.Chunk
	number int64
	// start is zero if Salt gives no times.
	start    time.Time
	duration time.Duration
	// notRun says that a requisite kept it from running.
	notRun bool
	// conditions are the verdicts of those that did, which Salt has as a list until the end.
	conditions []string
}

func (r *record) commentText() string {
	if r.conditions != nil {
		return py.Repr(py.Texts(r.conditions))
	}
	return r.Comment
}

func (r *record) encode() payload.Raw {
	var b payload.Builder
	changes := payload.Raw(payload.AppendMapHeader(nil, 0))
	if r.Changes != nil {
		var err error
		if changes, err = py.Encode(r.Changes); err != nil {
			changes = new(payload.Builder).Text("error", "the changes cannot be encoded: "+err.Error()).Build()
		}
	}
	b.Grow(256+len(changes)).Raw("name", py.ToRaw(r.Name)).Raw("changes", changes).Raw("result", py.ToRaw(r.Status.value())).Text("comment", r.Comment)
	if r.Warnings != nil {
		b.Raw("warnings", py.ToRaw(r.Warnings))
	}
	if r.SkipWatch {
		b.Bool("skip_watch", true)
	}
	if r.notRun {
		b.Bool("__state_ran__", false)
	}
	if b.Int("__run_num__", r.number); !r.start.IsZero() {
		b.Text("start_time", r.start.Format("15:04:05.000000")).Float("duration", float64(r.duration.Microseconds())/1000)
	}
	if r.of != nil {
		b.Raw("__sls__", py.ToRaw(r.of.SLS())).Text("__id__", r.of.ID)
	}
	return b.Build()
}

// results are those of a run by their tags, in the order in which they came.
type results struct {
	byTag map[string]*record
	tags  []string
	// failHard is Salt's entry __FAILHARD__, which it does not always take out again.
	failHard bool
}

func (r *results) set(tag string, rec *record) {
	if r.byTag == nil {
		r.byTag = map[string]*record{}
	}
	if r.byTag[tag] == nil {
		r.tags = append(r.tags, tag)
	}
	r.byTag[tag] = rec
}

func (r *results) update(from *results) {
	for _, tag := range from.tags {
		r.set(tag, from.byTag[tag])
	}
	r.failHard = r.failHard || from.failHard
}

// Report is the return of a run.
type Report struct {
	// Value maps each state's tag to its result.
	Value payload.Raw
	// OK is false if a state has failed, and as in Salt if there was none.
	OK bool
}

func (r *results) report() Report {
	var b payload.Builder
	ok := len(r.tags) > 0 && !r.failHard
	for _, tag := range r.tags {
		b.Raw(tag, r.byTag[tag].encode())
		ok = ok && r.byTag[tag].Status != Failed
	}
	if r.failHard {
		b.Bool("__FAILHARD__", true)
	}
	return Report{b.Build(), ok}
}
