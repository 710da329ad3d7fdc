package store_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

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
