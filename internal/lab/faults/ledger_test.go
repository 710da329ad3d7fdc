package faults

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/job"
)

const (
	workFun  = "faults.work"
	maxSites = 3
)

// order is the argument of workFun, and proof its result.
type order struct{ Job, Millis int }

type proof struct{ Job, Member int }

func (o order) takes() time.Duration { return time.Duration(o.Millis) * time.Millisecond }

// tally is what became of one job on one minion.
type tally struct {
	runs, acknowledged uint8
	stored, fired      [maxSites]uint8
	// storedAt is in milliseconds of the ledger's age.
	storedAt [maxSites]int32
}

// entry is one job.
type entry struct {
	jid string
	// sites were asked to publish it. Of those, refusals have said that they did not.
	sites    []*site
	refusals int
}

// ledger is told of all that happens, and fails the test on what must not. It
// takes all its memory at the start, so that it hides no growth of the heap.
type ledger struct {
	t     *testing.T
	began time.Time

	mu      sync.Mutex
	jids    job.IDSource
	entries []entry
	tallies [][]tally
	// barred has, for each minion whose key is removed, the first job that it must not read.
	barred map[int]int
}

func newLedger(t *testing.T, jobs, members int) *ledger {
	l := &ledger{t: t, began: time.Now(), entries: make([]entry, 0, jobs), barred: map[int]int{}}
	for range jobs {
		l.tallies = append(l.tallies, make([]tally, members))
	}
	return l
}

func (l *ledger) open(sites []*site) (number int, jid string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.entries) == len(l.tallies) {
		l.t.Fatalf("the ledger is full after %d jobs", len(l.entries))
	}
	jid = l.jids.Next()
	l.entries = append(l.entries, entry{jid: jid, sites: sites})
	return len(l.entries) - 1, jid
}

func (l *ledger) bar(member int, barred bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.barred, member); barred {
		l.barred[member] = len(l.entries)
	}
}

func (l *ledger) isBarred(member int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, barred := l.barred[member]
	return barred
}

func (l *ledger) tally(p proof) tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tallies[p.Job][p.Member]
}

func (l *ledger) age() int32 { return int32(time.Since(l.began).Milliseconds()) }

func (l *ledger) noteRefusal(job int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[job].refusals++
}

func (l *ledger) noteRun(p proof) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first, barred := l.barred[p.Member]; barred && p.Job >= first {
		l.t.Errorf("%+v: a removed minion read a later job", p)
	}
	l.once(&l.tallies[p.Job][p.Member].runs, p, "ran")
}

func (l *ledger) once(count *uint8, p proof, what string) {
	if *count++; *count > 1 {
		l.t.Errorf("%+v: %s %d times", p, what, *count)
	}
}

// note finds the tally of a return, which must be the one that its minion made.
func (l *ledger) note(r job.Return, change func(*tally, proof)) {
	if r.Fun != workFun {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var p proof
	if r.Value.Decode(&p) != nil || !r.Success || memberID(p.Member) != r.Minion || l.entries[p.Job].jid != r.JID {
		l.t.Errorf("the return of %s for %s has become %s", r.Minion, r.JID, r.Value)
		return
	}
	change(&l.tallies[p.Job][p.Member], p)
}

func (l *ledger) noteAcknowledged(r job.Return, err error) {
	l.note(r, func(t *tally, p proof) {
		if err != nil {
			l.t.Errorf("%+v: the minion gave up its return: %v", p, err)
		} else if t.stored == [maxSites]uint8{} {
			l.t.Errorf("%+v: acknowledged, but not stored", p)
		}
		l.once(&t.acknowledged, p, "acknowledged")
	})
}

func (l *ledger) noteStored(site int, r job.Return) {
	l.note(r, func(t *tally, p proof) {
		l.once(&t.stored[site], p, "stored")
		t.storedAt[site] = l.age()
	})
}

func (l *ledger) noteFired(site int, r job.Return) {
	l.note(r, func(t *tally, p proof) { l.once(&t.fired[site], p, "fired") })
}

// audit compares the ledger with the masters' stores once the world is at rest, and returns how many returns there were.
func (w *world) audit() (returns int) {
	l := w.ledger
	for number, e := range l.entries {
		kept := w.kept(e.jid)
		for _, m := range w.members {
			p := proof{number, m.number}
			t := l.tally(p)
			if returns += int(t.runs); t.runs != t.acknowledged {
				w.t.Errorf("%+v: ran, but was never acknowledged", p)
			}
			if t.runs > 0 && e.refusals == len(e.sites) {
				w.t.Errorf("%+v: ran, though the caller was told that it was not published", p)
			}
			for _, s := range w.sites {
				if kept[s.number][p] != (t.stored[s.number] > 0) {
					w.t.Errorf("%+v: master %d took it %d times, but its store says %v", p, s.number, t.stored[s.number], kept[s.number][p])
				}
			}
			// A minion that fails over takes its returns along.
			if t.runs > 0 && !m.failover && !slices.ContainsFunc(e.sites, func(s *site) bool { return kept[s.number][p] }) {
				w.t.Errorf("%+v: the master that asked never got the return: %+v", p, t)
			}
		}
	}
	return returns
}

func (w *world) kept(jid string) (kept [maxSites]map[proof]bool) {
	for _, s := range w.sites {
		record, err := s.master.Lookup(context.Background(), jid)
		if !errors.Is(err, job.ErrNotFound) {
			w.must(err)
		}
		kept[s.number] = map[proof]bool{}
		for _, r := range record.Returns {
			var p proof
			w.must(r.Value.Decode(&p))
			kept[s.number][p] = true
		}
	}
	return kept
}
