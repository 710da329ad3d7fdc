package minion

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// ErrKilled is the cause with which saltutil.kill_job and term_job cancel a function's context.
var ErrKilled = errors.New("the job was killed")

// taskBytes is what a waiting job costs beyond its load.
const taskBytes = 512

// task is a job from its arrival until its return is acknowledged.
type task struct {
	job.Job
	link   *uplink.Link
	ctx    context.Context
	cancel context.CancelCauseFunc
	// The rest is guarded by the minion's mutex.
	queued, counted bool // counted against Jobs.Max
}

// jobTable is guarded by the minion's mutex.
type jobTable struct {
	active      map[string]*task
	queue       []*task
	queuedBytes int
	counted     int
	// seen is a ring of the hashes of the latest jids.
	seen   []uint64
	oldest int
	seed   maphash.Seed
}

// admit reports whether a jid is new, and remembers it.
func (t *jobTable) admit(jid string, remember int) bool {
	hash := maphash.String(t.seed, jid)
	switch {
	case t.active[jid] != nil, slices.Contains(t.seen, hash):
		return false
	case len(t.seen) < remember:
		t.seen = append(t.seen, hash)
	default:
		t.seen[t.oldest], t.oldest = hash, (t.oldest+1)%remember
	}
	return true
}

// receive takes a published load. It never blocks.
func (m *Minion) receive(ctx context.Context, client *channel.Client, load payload.Raw) {
	l := m.linkOf(client)
	j, err := job.ParseJob(load)
	if err == nil && j.JID == "" {
		err = errors.New("it has no jid")
	}
	var matcher *target.Matcher
	if err == nil {
		matcher, err = target.CompilePublished(j.Target, nil)
	}
	if err != nil {
		m.log.WarnContext(ctx, "job ignored", "master", l.Addr(), "jid", j.JID, "error", err)
		return
	}
	m.mu.Lock()
	self := target.Minion{ID: m.cfg.ID, Grains: m.grains, Pillar: m.pillars[l].data}
	m.mu.Unlock()
	if !matcher.Match(self) {
		return
	}
	m.mu.Lock()
	fresh := m.jobs.admit(j.JID, m.cfg.Jobs.Remember)
	if fresh {
		m.stats.Jobs++
	} else {
		m.stats.Repeats++
	}
	m.mu.Unlock()
	if !fresh {
		return
	}
	if m.cfg.Hooks.OnJob != nil {
		m.cfg.Hooks.OnJob(m.running, j)
	}
	t := &task{Job: j, link: l}
	t.ctx, t.cancel = context.WithCancelCause(context.WithValue(m.running, scopeKey{}, scope{m, l, &t.Job}))
	m.schedule(t)
}

// isControl reports whether a job only looks at or ends others, which must work however busy the minion is.
func isControl(j job.Job) bool {
	return !j.Multi && slices.Contains([]string{
		"saltutil.find_job", "saltutil.running", "saltutil.is_running", "saltutil.kill_job", "saltutil.term_job", "saltutil.kill_all_jobs",
	}, j.Calls[0].Fun)
}

func (m *Minion) schedule(t *task) {
	m.mu.Lock()
	defer m.mu.Unlock()
	jobs := &m.jobs
	jobs.active[t.JID] = t
	switch size := len(t.Raw) + taskBytes; {
	case isControl(t.Job):
		m.start(t)
	case jobs.counted < m.cfg.Jobs.Max:
		t.counted = true
		m.start(t)
	case len(jobs.queue) == 0 || jobs.queuedBytes+size <= m.cfg.Jobs.QueueBytes:
		t.queued = true
		jobs.queue, jobs.queuedBytes = append(jobs.queue, t), jobs.queuedBytes+size
		m.stats.Queued++
	default:
		t.cancel(fmt.Errorf("%d jobs are running and the queue is full", jobs.counted))
		m.start(t)
	}
}

// start runs a job. The caller holds m.mu.
func (m *Minion) start(t *task) {
	if t.counted {
		m.jobs.counted++
	}
	m.stats.Running++
	m.work.Go(func() { m.perform(t) })
}

// dequeue takes a job out of the queue. The caller holds m.mu.
func (m *Minion) dequeue(i int) *task {
	jobs := &m.jobs
	t := jobs.queue[i]
	if i == 0 {
		jobs.queue[0], jobs.queue = nil, jobs.queue[1:]
	} else {
		jobs.queue = slices.Delete(jobs.queue, i, i+1)
	}
	t.queued, jobs.queuedBytes = false, jobs.queuedBytes-len(t.Raw)-taskBytes
	m.stats.Queued--
	return t
}

// vacate gives a job's place to the next in the queue. The caller holds m.mu.
func (m *Minion) vacate(t *task) {
	if !t.counted {
		return
	}
	t.counted = false
	if m.jobs.counted--; len(m.jobs.queue) > 0 {
		next := m.dequeue(0)
		next.counted = true
		m.start(next)
	}
}

// perform runs a job and delivers its return.
func (m *Minion) perform(t *task) {
	// A function that calls runtime.Goexit leaves this in place.
	result := failure("ERROR: the function ended its goroutine")
	defer func() {
		killed := errors.Is(context.Cause(t.ctx), ErrKilled)
		t.cancel(nil)
		m.mu.Lock()
		m.stats.Running--
		m.mu.Unlock()
		// As in Salt, a killed job is silent. One that finished all the same has a result worth keeping.
		if !killed || !result.raised {
			m.deliver(t, result)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.vacate(t)
		delete(m.jobs.active, t.JID)
	}()
	result = m.execute(t)
}

// kill cancels a job, and reports whether there was one.
func (m *Minion) kill(jid string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.jobs.active[jid]
	if t == nil {
		return false
	}
	if t.cancel(ErrKilled); t.queued {
		m.dequeue(slices.Index(m.jobs.queue, t))
		delete(m.jobs.active, jid)
	}
	return true
}
