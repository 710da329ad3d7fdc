package store_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/master/store"
)

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryLimitBoundsTheRealHeap(t *testing.T) {
	const limit = 2 << 20
	for _, c := range []struct{ jobs, expected, returning int }{{6000, 1, 1}, {500, 100, 100}, {30, 10100, 100}} {
		ids := fleetIDs(c.expected)
		before := heap()
		s := store.NewMemoryJobs(limit)
		for i := range c.jobs {
			save(t, s, fmt.Sprint(i), ids...)
			for _, id := range ids[:c.returning] {
				saveReturn(t, s, newReturn(fmt.Sprint(i), id, "true"))
			}
		}
		if used := heap() - before; used > limit || used < limit/2 {
			t.Errorf("%+v takes %d bytes under a limit of %d", c, used, limit)
		}
		runtime.KeepAlive(s)
		runtime.KeepAlive(ids)
	}
}

func TestFinishedJobsAreEvictedFirst(t *testing.T) {
	s := store.NewMemoryJobs(64 << 10)
	has := func(jid string) bool {
		_, err := s.Job(t.Context(), jid)
		return err == nil
	}
	save(t, s, "running", "slow")
	for i := range 500 {
		save(t, s, fmt.Sprint(i), "a")
		saveReturn(t, s, newReturn(fmt.Sprint(i), "a", "x"))
	}
	if !has("running") || has("0") || !has("499") {
		t.Errorf("running: %v, oldest: %v, newest: %v", has("running"), has("0"), has("499"))
	}
	for i := range 500 {
		save(t, s, fmt.Sprint("absent", i), "absent")
	}
	if !has("499") {
		t.Error("jobs for an absent minion pushed out the latest results")
	}
}

func TestJobLargerThanTheLimitStillKnowsRepeats(t *testing.T) {
	s, ids := store.NewMemoryJobs(64<<10), fleetIDs(20)
	for _, id := range ids {
		saveReturn(t, s, newReturn(jid, id, strings.Repeat("x", 10<<10)))
	}
	if kept := lookup(t, s, jid).Returns; len(kept) > 6 || kept[len(kept)-1].Minion != ids[19] {
		t.Errorf("kept %d returns", len(kept))
	}
	if saveReturn(t, s, newReturn(jid, ids[0], "x")) {
		t.Error("a repeat counts as fresh")
	}
}
