package store_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

const jid = "20270101084914315176"

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newJob(jid, fun string) job.Job {
	return job.Job{JID: jid, Raw: new(payload.Builder).Text("fun", fun).Raw("arg", payload.List()).Text("tgt", "*").Build()}
}

func newReturn(jid, minion, value string) job.Return {
	return job.Return{JID: jid, Minion: minion, Value: payload.Text(value), Success: true}
}

func save(tb testing.TB, s store.Jobs, jid string, minions ...string) {
	tb.Helper()
	_, err := s.Save(tb.Context(), newJob(jid, "test.ping"), minions)
	check(tb, err)
}

func saveReturn(tb testing.TB, s store.Jobs, r job.Return) bool {
	tb.Helper()
	fresh, err := s.SaveReturn(tb.Context(), r)
	check(tb, err)
	return fresh
}

func lookup(tb testing.TB, s store.Jobs, jid string) job.Record {
	tb.Helper()
	record, err := s.Lookup(tb.Context(), jid)
	check(tb, err)
	return record
}

func diskJobs(tb testing.TB, dir string) *store.DiskJobs {
	tb.Helper()
	s, err := store.NewDiskJobs(dir, "")
	check(tb, err)
	return s
}

func eachJobs(t *testing.T, test func(*testing.T, store.Jobs)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) { test(t, store.NewMemoryJobs(0)) })
	t.Run("disk", func(t *testing.T) { test(t, diskJobs(t, t.TempDir())) })
}

func TestFirstLoadStaysAndMinionListsMerge(t *testing.T) {
	eachJobs(t, func(t *testing.T, s store.Jobs) {
		save(t, s, jid, "c", "a")
		first, err := s.Save(t.Context(), newJob(jid, "cmd.run"), []string{"b", "a"})
		if err != nil || first.JID != jid || first.Calls[0].Fun != "test.ping" {
			t.Fatalf("got %+v, %v", first, err)
		}
		check(t, s.AddMinions(t.Context(), jid, "syndic", []string{"d"}))
		if got := lookup(t, s, jid).Minions; !slices.Equal(got, []string{"a", "b", "c", "d"}) {
			t.Errorf("expects %v", got)
		}
	})
}

func TestReturnKeepsItsOutcome(t *testing.T) {
	eachJobs(t, func(t *testing.T, s store.Jobs) {
		save(t, s, jid, "a")
		load, err := payload.FromJSON([]byte(`{"jid":"` + jid + `","id":"a","return":{"f":1},"retcode":{"f":2},"out":"highstate"}`))
		check(t, err)
		r, err := job.ParseReturn(load)
		check(t, err)
		saveReturn(t, s, r)
		clear(load)
		got := lookup(t, s, jid).Returns[0]
		if got.Fun != "test.ping" || got.Value.String() != `{"f":1}` || got.Retcode != 2 || got.Success ||
			got.Out != "highstate" || got.Raw.Get("retcode").String() != `{"f":2}` {
			t.Errorf("got %+v", got)
		}
	})
}

func TestOneOfConcurrentReturnsIsFreshAndKept(t *testing.T) {
	eachJobs(t, func(t *testing.T, s store.Jobs) {
		for round := range 30 {
			jid := fmt.Sprint(round)
			var fresh, winner atomic.Int32
			var wg sync.WaitGroup
			for i := range int32(8) {
				wg.Go(func() {
					if ok, err := s.SaveReturn(t.Context(), newReturn(jid, "a", fmt.Sprint(i))); err != nil {
						t.Error(err)
					} else if ok {
						fresh.Add(1)
						winner.Store(i)
					}
				})
			}
			wg.Wait()
			returns := lookup(t, s, jid).Returns
			if fresh.Load() != 1 || len(returns) != 1 || returns[0].Value.String() != fmt.Sprintf(`"%d"`, winner.Load()) {
				t.Fatalf("%d fresh, call %d won, kept %v", fresh.Load(), winner.Load(), returns)
			}
		}
	})
}

func TestMinionsNamedLikeTheJobsOwnFiles(t *testing.T) {
	eachJobs(t, func(t *testing.T, s store.Jobs) {
		ids := []string{"a", "endtime", "jid", "nocache"}
		save(t, s, jid, ids...)
		for _, id := range ids {
			if !saveReturn(t, s, newReturn(jid, id, id)) || saveReturn(t, s, newReturn(jid, id, id)) {
				t.Errorf("%s was not fresh exactly once", id)
			}
		}
		if got := lookup(t, s, jid).Returns; !slices.EqualFunc(got, ids, func(r job.Return, id string) bool { return r.Minion == id }) {
			t.Errorf("got %v", got)
		}
	})
}

func TestIDsAreCheckedBeforeTheyNameAFile(t *testing.T) {
	eachJobs(t, func(t *testing.T, s store.Jobs) {
		for _, bad := range []string{"", "..", "../x", "a/b", ".load.p", "a\x00"} {
			_, saveErr := s.Save(t.Context(), newJob(bad, "f"), nil)
			_, returnErr := s.SaveReturn(t.Context(), newReturn(jid, bad, ""))
			_, jobErr := s.Job(t.Context(), bad)
			_, lookupErr := s.Lookup(t.Context(), bad)
			for i, err := range []error{saveErr, returnErr, jobErr, lookupErr, s.AddMinions(t.Context(), jid, bad, nil)} {
				if !errors.Is(err, job.ErrBadID) {
					t.Errorf("call %d with %q: %v", i, bad, err)
				}
			}
		}
	})
}

func TestListAndExpire(t *testing.T) {
	eachJobs(t, func(t *testing.T, s store.Jobs) {
		list := func() (jids []string) {
			for j, err := range s.List(t.Context()) {
				check(t, err)
				jids = append(jids, j.JID)
			}
			slices.Sort(jids)
			return jids
		}
		save(t, s, "1", "a")
		save(t, s, "2")
		saveReturn(t, s, newReturn("3", "a", "without a job"))
		if _, err := s.Job(t.Context(), "3"); !errors.Is(err, job.ErrNotFound) {
			t.Errorf("a job without a load: %v", err)
		}
		check(t, s.Expire(t.Context(), time.Now().Add(-time.Hour)))
		if got := list(); !slices.Equal(got, []string{"1", "2"}) {
			t.Errorf("listed %v", got)
		}
		check(t, s.Expire(t.Context(), time.Now().Add(time.Hour)))
		if _, err := s.Lookup(t.Context(), "3"); !errors.Is(err, job.ErrNotFound) || len(list()) > 0 {
			t.Errorf("after expiry: %v and %v", err, list())
		}
		if !saveReturn(t, s, newReturn("3", "a", "again")) {
			t.Error("an expired job remembers its returns")
		}
	})
}

func BenchmarkSaveReturn(b *testing.B) {
	for name, s := range map[string]store.Jobs{"memory": store.NewMemoryJobs(0), "disk": diskJobs(b, b.TempDir())} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			ids, r := fleetIDs(1000), newReturn("", "", strings.Repeat("x", 1024))
			var jids job.IDSource
			for i := 0; b.Loop(); i++ {
				if i%len(ids) == 0 {
					r.JID = jids.Next()
				}
				r.Minion = ids[i%len(ids)]
				saveReturn(b, s, r)
			}
		})
	}
}

func fleetIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("minion%05d", i)
	}
	return ids
}
