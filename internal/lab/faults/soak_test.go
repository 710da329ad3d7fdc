package faults

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// soak is the size of a run. It has rounds of ticks, and each tick has a job and a fault.
type soak struct {
	pace
	members, links, ticks int
	tick, length          time.Duration
}

func soakSize() soak {
	if fullSize {
		return soak{members: 2000, links: 40, ticks: 30, tick: 2 * time.Second, length: 15 * time.Minute}
	}
	const brief = 300 * time.Millisecond
	return soak{members: 30, links: 6, ticks: 8, tick: 20 * time.Millisecond, pace: pace{
		limits: transport.Limits{Silence: 5 * time.Second}, timeout: 5 * time.Second,
		retry:    retry.Policy{Backoff: retry.Exponential(10*time.Millisecond, brief)},
		patience: client.Config{Timeout: brief, GatherTimeout: brief},
	}}
}

// usage is what the process holds.
type usage struct{ heapKiB, goroutines, descriptors int }

func measure() usage {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	open, _ := os.ReadDir("/dev/fd") // none on Windows
	return usage{int(stats.HeapAlloc >> 10), runtime.NumGoroutine(), len(open)}
}

func (u usage) since(base usage) usage {
	return usage{u.heapKiB - base.heapKiB, u.goroutines - base.goroutines, u.descriptors - base.descriptors}
}

// logForFailure keeps warnings out of the heap that is measured, and shows them if the test fails.
func logForFailure(t *testing.T) *slog.Logger {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() {
		must(t, file.Close())
		if text, _ := os.ReadFile(file.Name()); t.Failed() {
			t.Logf("the master's log:\n%s", text)
		}
	})
	return slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func TestSoakLosesNothingAndStaysFlat(t *testing.T) {
	size := soakSize()
	w := newWorld(t, 1, new(loopback), t.TempDir(), newLedger(t, int(size.length/size.tick)+200, size.members))
	w.pace, w.modules = size.pace, newModules(t, max(time.Second, 5*size.tick))
	w.logger = logForFailure(t)
	base := measure()
	s := w.addSite(t.TempDir())
	w.logger = nil // Only the master's log explains a refusal, and the minions' would drown it.
	for range size.links {
		dial := w.addLink()
		for range size.members / size.links {
			w.addMember(len(w.members)%len(protocols), dial, false, s)
		}
	}
	await(t, size.tick, w.unrest)

	var atRest []usage
	began := time.Now()
	for round := 0; round < 4 || time.Since(began) < size.length; round++ {
		// A restart would hide what a master leaks, so the second half has none.
		size.round(w, round < 2 || time.Since(began) < size.length/2)
		w.modules.check(s, round)
		atRest = append(atRest, measure().since(base))
		t.Logf("round %d, after %v: %+v", round, time.Since(began).Round(time.Second), atRest[round])
	}
	t.Logf("%d minions, %d jobs, %d returns", size.members, len(w.ledger.entries), w.audit())
	checkFlat(t, atRest, size.members)

	w.end()
	await(t, size.tick, func() string {
		if left := measure().since(base); left.goroutines > 0 || left.descriptors > 0 {
			return fmt.Sprintf("%+v is left over", left)
		}
		return ""
	})
}

// round runs jobs under faults, and then lets the fleet come to rest.
func (size soak) round(w *world, restart bool) {
	s := w.sites[0]
	rotateAt, removeAt, stopAt := w.random.IntN(size.ticks), w.random.IntN(size.ticks), w.random.IntN(size.ticks)
	for tick := range size.ticks {
		kind := pick(w, []func(string) target.Target{target.Glob, target.Compound})
		w.call(kind(fmt.Sprint("*", tick%10)), w.upTo(8*size.tick), s)
		time.Sleep(size.tick / 2)
		w.strikeLink(4 * size.tick)
		s.link.Heal() // so that jobs keep coming
		if tick == rotateAt {
			s.rotate()
		}
		for i := 0; tick == removeAt && i < 5; i++ {
			w.remove(pick(w, w.members))
		}
		if restart && tick == stopAt {
			s.stop()
		} else if tick == stopAt+2 {
			s.start()
		}
		time.Sleep(size.tick / 2)
	}
	w.heal()
	for _, l := range w.links {
		l.Cut() // spares the wait for mute connections to be found
	}
	await(w.t, size.tick, w.unrest)
	await(w.t, size.tick, func() string { return w.rollCall(s) })
	await(w.t, size.tick, w.unrest)
}

// checkFlat compares the last rounds with the first. It allows a tenth, and the
// spare request connections that a few minions may happen to have.
func checkFlat(t *testing.T, atRest []usage, members int) {
	for _, c := range []struct {
		name  string
		of    func(usage) int
		spare int
	}{
		{"heap", func(u usage) int { return u.heapKiB }, 2048},
		{"goroutines", func(u usage) int { return u.goroutines }, 8 * min(members, 60)},
		{"descriptors", func(u usage) int { return u.descriptors }, 2 * min(members, 60)},
	} {
		var values []int
		for _, u := range atRest {
			values = append(values, c.of(u))
		}
		if early, late := slices.Max(values[:2]), slices.Min(values[len(values)-2:]); late > early+early/10+c.spare {
			t.Errorf("%s grew: %v", c.name, values)
		}
	}
}
