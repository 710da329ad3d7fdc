// Package jobs keeps a minion's jobs from their arrival until their returns are acknowledged, and bounds how many run.
package jobs

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/queue"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/payload"
)

// taskBytes is what a waiting job costs beyond its load.
const taskBytes = 512

// A Task is a job in the table.
type Task struct {
	job.Job
	// Scope is that of its functions. The table adds the job.
	Scope function.Scope
	// Run makes the answer. Raised says that it is an error's text.
	Run func(context.Context) (a message.Answer, raised bool)
	// Deliver sends the answer. It calls vacate once the next job may have this one's place.
	Deliver func(a message.Answer, vacate func())
	// Silenced is called instead if the job was killed.
	Silenced func()

	ctx, parent context.Context
	// cancel ends ctx. So does kill, which also leaves a program no time to clean up.
	cancel, kill context.CancelCauseFunc
	// The rest is guarded by the table's mutex.
	queued, counted bool // counted against Max
	answered        bool
}

// Size is what the job costs while it waits.
func (t *Task) Size() int { return len(t.Raw) + taskBytes }

// Table is safe for concurrent use.
type Table struct {
	// The limits are those of minion.Jobs.
	Max, QueueBytes, Remember int
	Host                      *guest.Host

	mu      sync.Mutex
	active  map[string]*Task
	queue   queue.Queue[*Task]
	counted int
	// seen is a ring of the hashes of the latest jids.
	seen   []uint64
	oldest int
	seed   maphash.Seed
	stats  Stats
}

// Stats are those fields of minion.Stats.
type Stats struct {
	Running, Queued int
	Jobs, Repeats   uint64
}

// Stats returns the counters.
func (j *Table) Stats() Stats {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stats.Queued = len(j.queue.Entries())
	return j.stats
}

// Admit reports whether a published jid is new, and remembers it.
func (j *Table) Admit(jid string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	fresh := j.remember(jid)
	if fresh {
		j.stats.Jobs++
	} else {
		j.stats.Repeats++
	}
	return fresh
}

// Restore remembers jids of an earlier run.
func (j *Table) Restore(jids []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Remember = max(j.Remember, len(jids))
	for _, jid := range jids {
		j.remember(jid)
	}
}

// remember needs j.mu.
func (j *Table) remember(jid string) bool {
	if j.seen == nil {
		j.seed = maphash.MakeSeed()
	}
	switch hash := maphash.String(j.seed, jid); {
	case j.active[jid] != nil, slices.Contains(j.seen, hash):
		return false
	case len(j.seen) < j.Remember:
		j.seen = append(j.seen, hash)
	default:
		j.seen[j.oldest], j.oldest = hash, (j.oldest+1)%j.Remember
	}
	return true
}

// isControl reports whether a job only looks at or ends others, which must work however busy the minion is.
func isControl(j job.Job) bool {
	return !j.Multi && slices.Contains([]string{
		"saltutil.find_job", "saltutil.running", "saltutil.is_running", "saltutil.kill_job", "saltutil.term_job", "saltutil.kill_all_jobs",
	}, j.Calls[0].Fun)
}

// Add starts a job, or queues it. It never blocks. The job's context is derived from ctx.
func (j *Table) Add(ctx context.Context, t *Task) {
	t.Scope.Job, t.parent = &t.Job, ctx
	t.Scope.Alive, t.kill = context.WithCancelCause(ctx)
	t.ctx, t.cancel = context.WithCancelCause(t.Scope.In(t.Scope.Alive))
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.active == nil {
		j.active = map[string]*Task{}
	}
	switch j.active[t.JID] = t; {
	case isControl(t.Job):
		j.start(t, false)
	case j.counted < j.Max:
		j.start(t, true)
	case j.queue.Add(t, j.QueueBytes):
		t.queued = true
	default:
		t.cancel(fmt.Errorf("%d jobs are running and the queue is full", j.counted))
		j.start(t, false)
	}
}

// start needs j.mu.
func (j *Table) start(t *Task, counted bool) {
	if t.counted = counted; counted {
		j.counted++
	}
	j.stats.Running++
	j.Host.Crew.Go(func() { j.perform(t) })
}

// dequeue needs j.mu.
func (j *Table) dequeue(i int) *Task {
	t := j.queue.Entries()[i]
	j.queue.Remove(i, i+1)
	t.queued = false
	return t
}

// vacate gives a job's place to the next in the queue.
func (j *Table) vacate(t *Task) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !t.counted {
		return
	}
	t.counted = false
	if j.counted--; j.queue.Bytes() > 0 {
		j.start(j.dequeue(0), true)
	}
}

func (j *Table) remove(t *Task) {
	j.vacate(t)
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.active, t.JID)
}

func failure(text string) message.Answer { return function.Failure("ERROR: " + text).Answer() }

// perform runs a job and delivers its return.
func (j *Table) perform(t *Task) {
	var answer message.Answer
	raised := true
	defer func() {
		killed := errors.Is(context.Cause(t.ctx), function.ErrKilled)
		if t.kill(nil); answer.Value == nil {
			answer = failure("the function ended its goroutine")
		}
		j.mu.Lock()
		late := t.answered
		t.answered, j.stats.Running = true, j.stats.Running-1
		j.mu.Unlock()
		// As in Salt, a killed job is silent. One that finished all the same has a result worth keeping.
		if !late && (!killed || !raised) {
			t.Deliver(answer, func() { j.vacate(t) })
		} else if !late {
			t.Silenced()
		}
		j.remove(t)
	}()
	// A stop reaches the jobs one by one, so the job that has just made room may know of it before this one.
	if t.parent.Err() != nil {
		t.kill(context.Cause(t.parent))
	}
	if t.ctx.Err() != nil {
		answer = failure("the job did not run: " + context.Cause(t.ctx).Error())
	} else {
		answer, raised = t.Run(t.ctx)
	}
}

// AnswerStuck tells the masters of the jobs that a stop has not ended, while there is still time for that.
func (j *Table) AnswerStuck() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, t := range j.active {
		if !t.answered && !t.queued {
			t.answered = true
			j.Host.Crew.Go(func() {
				t.Deliver(failure(context.Cause(j.Host.Life).Error()+", and the function has not ended"), func() {})
			})
		}
	}
	for j.queue.Bytes() > 0 {
		j.start(j.dequeue(0), false)
	}
}

// End cancels a job, and reports whether there was one. Unless it is killed, its program may clean up.
func (j *Table) End(jid string, kill bool) bool {
	j.mu.Lock()
	t := j.active[jid]
	queued := t != nil && t.queued
	if queued {
		j.dequeue(slices.Index(j.queue.Entries(), t))
	}
	if j.mu.Unlock(); t == nil {
		return false
	}
	if kill || queued {
		t.kill(function.ErrKilled)
	}
	if t.cancel(function.ErrKilled); queued {
		j.remove(t)
		t.Silenced()
	}
	return true
}

// report describes a job as Salt's proc files do. It needs the table's mutex.
func (t *Task) report() payload.Raw {
	report := new(payload.Builder).Int("pid", int64(os.Getpid())).Copy(t.Raw, "pid", "serial")
	if t.queued {
		report.Bool("queued", true)
	}
	return report.Build()
}

// Find describes a job, or returns nil.
func (j *Table) Find(jid string) payload.Raw {
	j.mu.Lock()
	defer j.mu.Unlock()
	if t := j.active[jid]; t != nil {
		return t.report()
	}
	return nil
}

// Describe describes the jobs that are wanted, by jid.
func (j *Table) Describe(wanted func(*job.Job) bool) (reports []payload.Raw) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, jid := range slices.Sorted(maps.Keys(j.active)) {
		if t := j.active[jid]; wanted(&t.Job) {
			reports = append(reports, t.report())
		}
	}
	return reports
}

// Runs reports whether a job with such a call has begun and has no outcome yet.
func (j *Table) Runs(wanted func(job.Call) bool) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, t := range j.active {
		if !t.queued && !t.answered && slices.ContainsFunc(t.Calls, wanted) {
			return true
		}
	}
	return false
}
