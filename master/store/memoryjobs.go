package store

import (
	"container/list"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

const (
	defaultMaxBytes = 32 << 20
	// What the bookkeeping of a job, a return and an id takes on the heap, with slack in maps and slices.
	jobCost    = 768
	returnCost = 192
	idCost     = 16
)

// MemoryJobs keeps jobs within a number of bytes.
//
// It evicts the oldest finished job first. Jobs that still wait for a minion are
// spared while they fill less than half the space, since an absent minion keeps
// them waiting for good. A job that alone outgrows the space loses the values
// of its earliest returns, though it still knows repeats of them.
type MemoryJobs struct {
	maxBytes int64

	mu                sync.Mutex
	jobs              map[string]*memoryJob
	waiting, finished queue
}

// queue holds jobs in the order of their last write.
type queue struct {
	list.List
	bytes int64
}

type memoryJob struct {
	jid      string
	load     payload.Raw
	minions  []string
	returned map[string]bool
	returns  []memoryReturn
	awaited  int // minions that have not returned
	bytes    int64
	written  time.Time
	queue    *queue
	place    *list.Element
}

type memoryReturn struct {
	minion, out string
	outcome     payload.Raw
}

// NewMemoryJobs returns a store that uses about maxBytes of heap at most. Zero means 32 MiB.
func NewMemoryJobs(maxBytes int64) *MemoryJobs {
	if maxBytes <= 0 {
		maxBytes = defaultMaxBytes
	}
	return &MemoryJobs{maxBytes: maxBytes, jobs: map[string]*memoryJob{}}
}

// Save implements [Jobs].
func (s *MemoryJobs) Save(_ context.Context, j job.Job, minions []string) (job.Job, error) {
	load, err := loadOf(j)
	if err != nil {
		return job.Job{}, err
	}
	s.update(j.JID, func(m *memoryJob) {
		if m.load == nil {
			m.load = slices.Clone(load)
			m.bytes += int64(cap(m.load))
		}
		load = m.load
		m.expect(minions)
	})
	return job.ParseJob(load)
}

// AddMinions implements [Jobs].
func (s *MemoryJobs) AddMinions(_ context.Context, jid, syndic string, minions []string) error {
	if err := checkIDs(jid, syndic); err != nil {
		return err
	}
	s.update(jid, func(m *memoryJob) { m.expect(minions) })
	return nil
}

// SaveReturn implements [Jobs].
func (s *MemoryJobs) SaveReturn(_ context.Context, r job.Return) (fresh bool, err error) {
	if err := checkIDs(r.JID, r.Minion); err != nil {
		return false, err
	}
	kept := memoryReturn{strings.Clone(r.Minion), strings.Clone(r.Out), slices.Concat(outcomeOf(r)...)}
	s.update(r.JID, func(m *memoryJob) {
		if fresh = !m.returned[kept.minion]; !fresh {
			return
		}
		m.returned[kept.minion] = true
		m.returns = append(m.returns, kept)
		m.bytes += int64(returnCost + len(kept.minion) + len(kept.out) + cap(kept.outcome))
		if _, expected := slices.BinarySearch(m.minions, kept.minion); expected {
			m.awaited--
		}
	})
	return fresh, nil
}

// expect copies the ids into one block, so that they hold on to nothing of the caller's.
func (m *memoryJob) expect(minions []string) {
	all := union(m.minions, minions)
	if len(all) == len(m.minions) {
		return
	}
	m.bytes -= idBytes(m.minions)
	m.minions, m.awaited = make([]string, len(all)), 0
	block := strings.Clone(strings.Join(all, ""))
	for i, id := range all {
		m.minions[i], block = block[:len(id)], block[len(id):]
		if !m.returned[id] {
			m.awaited++
		}
	}
	m.bytes += idBytes(m.minions)
}

// idBytes includes the eighth by which the allocator may round up.
func idBytes(ids []string) (n int64) {
	for _, id := range ids {
		n += int64(idCost + len(id))
	}
	return n + n/8
}

// update changes a job, new or known, and makes room for it.
func (s *MemoryJobs) update(jid string, change func(*memoryJob)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.jobs[jid]
	if m == nil {
		m = &memoryJob{jid: strings.Clone(jid), returned: map[string]bool{}, bytes: jobCost}
		s.jobs[m.jid] = m
	} else {
		m.dequeue()
	}
	change(m)
	s.makeRoom(m)
	m.queue, m.written = &s.finished, time.Now()
	if m.awaited > 0 {
		m.queue = &s.waiting
	}
	m.place = m.queue.PushBack(m)
	m.queue.bytes += m.bytes
}

func (m *memoryJob) dequeue() {
	m.queue.Remove(m.place)
	m.queue.bytes -= m.bytes
}

func (s *MemoryJobs) makeRoom(m *memoryJob) {
	for s.waiting.bytes+s.finished.bytes+m.bytes > s.maxBytes {
		switch {
		case s.finished.Len() > 0 && s.waiting.bytes <= s.maxBytes/2:
			s.remove(s.finished.oldest())
		case s.waiting.Len() > 0:
			s.remove(s.waiting.oldest())
		case len(m.returns) > 1:
			m.bytes -= int64(cap(m.returns[0].outcome))
			m.returns[0] = memoryReturn{}
			m.returns = m.returns[1:]
		default:
			return
		}
	}
}

func (q *queue) oldest() *memoryJob {
	m, _ := q.Front().Value.(*memoryJob)
	return m
}

func (s *MemoryJobs) remove(m *memoryJob) {
	m.dequeue()
	delete(s.jobs, m.jid)
}

// Job implements [Jobs].
func (s *MemoryJobs) Job(_ context.Context, jid string) (job.Job, error) {
	if err := job.CheckID(jid); err != nil {
		return job.Job{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.jobs[jid]; m != nil && m.load != nil {
		return job.ParseJob(m.load)
	}
	return job.Job{}, notFound(jid)
}

// Lookup implements [Jobs].
func (s *MemoryJobs) Lookup(ctx context.Context, jid string) (job.Record, error) {
	return lookup(ctx, s, jid)
}

// Index implements [job.Indexer].
func (s *MemoryJobs) Index(_ context.Context, jid string) (index job.Index, err error) {
	if err := job.CheckID(jid); err != nil {
		return index, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.jobs[jid]
	if m == nil {
		return index, notFound(jid)
	}
	j, _ := job.ParseJob(m.load) // It fails only if there is no load.
	j.JID = jid
	returns := make(map[string]memoryReturn, len(m.returns))
	for _, r := range m.returns {
		returns[r.minion] = r
	}
	read := func(_ context.Context, minion string) (job.Return, error) {
		if r, ok := returns[minion]; ok {
			return returnOf(j, minion, r.outcome, r.out), nil
		}
		return job.Return{}, noReturn(jid, minion)
	}
	return job.Index{Job: j, Minions: slices.Clone(m.minions), Returned: slices.Sorted(maps.Keys(returns)), Read: read}, nil
}

// List implements [Jobs].
func (s *MemoryJobs) List(ctx context.Context) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		s.mu.Lock()
		jids := slices.Collect(maps.Keys(s.jobs))
		s.mu.Unlock()
		for _, jid := range jids {
			if j, err := s.Job(ctx, jid); err == nil && !yield(j, nil) {
				return
			}
		}
	}
}

// Expire implements [Jobs].
func (s *MemoryJobs) Expire(_ context.Context, before time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range []*queue{&s.waiting, &s.finished} {
		for q.Len() > 0 && q.oldest().written.Before(before) {
			s.remove(q.oldest())
		}
	}
	return nil
}
