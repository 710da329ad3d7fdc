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
	link *uplink.Link
	ctx  context.Context
	// cancel ends ctx. So does kill, which also leaves a program no time to clean up.
	cancel, kill context.CancelCauseFunc
	told         told // Hooks.OnJob
	// The rest is guarded by the minion's mutex.
	queued, counted bool // counted against Jobs.Max
	answered        bool // it has its outcome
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
		matcher, err = target.CompilePublished(j.Target, m.cfg.file.nodegroups)
	}
	matched := false
	if err == nil {
		m.mu.Lock()
		self := target.Minion{ID: m.cfg.ID, Grains: m.grains, Pillar: m.pillars[l].data}
		m.mu.Unlock()
		matched, err = matcher.Judge(self, target.Gaps{Grains: m.lackingGrains(), Pillar: matcher.NeedsData() && problemsIn(self.Pillar) != nil})
	}
	if err != nil {
		m.log.WarnContext(ctx, "job ignored", "master", l.Addr(), "jid", j.JID, "error", err)
	}
	if !matched {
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
	t := &task{Job: j, link: l}
	if f := m.cfg.Hooks.OnJob; f != nil {
		t.told = m.onJob.post("Hooks.OnJob", len(load), func(ctx context.Context) { f(ctx, j) })
	}
	alive, kill := context.WithCancelCause(m.running)
	t.ctx, t.cancel = context.WithCancelCause(context.WithValue(alive, scopeKey{}, scope{minion: m, link: l, job: &t.Job, alive: alive}))
	t.kill = kill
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
	m.work.run(func() { m.perform(t) })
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
		t.kill(nil)
		m.mu.Lock()
		late := t.answered
		t.answered, m.stats.Running = true, m.stats.Running-1
		m.mu.Unlock()
		// As in Salt, a killed job is silent. One that finished all the same has a result worth keeping.
		if !late && (!killed || !result.raised) {
			m.deliver(t, result)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.vacate(t)
		delete(m.jobs.active, t.JID)
	}()
	t.told.wait()
	result = m.execute(t)
}

// answerStuckJobs tells the masters of the jobs that a stop has not ended, while there is still time for that.
func (m *Minion) answerStuckJobs() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.jobs.active {
		if !t.answered && !t.queued {
			t.answered = true
			m.work.run(func() { m.deliver(t, failure("ERROR: "+ErrClosed.Error()+", and the function has not ended")) })
		}
	}
	for len(m.jobs.queue) > 0 {
		m.start(m.dequeue(0))
	}
}

// end cancels a job, and reports whether there was one. Unless it is killed, its program may clean up.
func (m *Minion) end(jid string, kill bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.jobs.active[jid]
	if t == nil {
		return false
	}
	if kill || t.queued {
		t.kill(ErrKilled)
	}
	if t.cancel(ErrKilled); t.queued {
		m.dequeue(slices.Index(m.jobs.queue, t))
		delete(m.jobs.active, jid)
	}
	return true
}
