package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

const jid = "20270101084914315176"

func newJob(jid, fun string) job.Job {
	return message.Job{JID: jid, Target: target.Glob("*"), Calls: []job.Call{{Fun: fun, Args: payload.Texts([]string{"word"})}}, User: "alice"}.Record()
}

func newReturn(jid, minion string, value payload.Raw) job.Return {
	r := job.Return{JID: jid, Minion: minion, Fun: "test.echo", Value: value, Success: true}
	r.Raw = r.Load()
	return r
}

// Jobs tests a job store. If it is a [job.Indexer], that must agree with Lookup.
func (suite Suite) Jobs(t *testing.T, open func(*testing.T) store.Jobs) {
	t.Helper()
	run(t, open, map[string]func(*testing.T, store.Jobs){
		"an unknown job is not found":                     unknownJob,
		"the first load stays and lists of minions merge": firstLoadStays,
		"a return keeps its outcome":                      returnKeepsItsOutcome,
		"values come back whole":                          valuesComeBack,
		"one of concurrent returns is fresh and kept":     oneIsFresh,
		"a doubtful commit is stored once":                doubtfulCommit,
		"jobs are listed and expire":                      suite.listAndExpire,
		"a stall is an error":                             suite.jobsStall,
	})
}

func unknownJob(t *testing.T, s store.Jobs) {
	_, jobErr := s.Job(t.Context(), jid)
	_, lookupErr := s.Lookup(t.Context(), jid)
	_, indexErr := job.IndexOf(t.Context(), s, jid)
	for call, err := range map[string]error{"Job": jobErr, "Lookup": lookupErr, "Index": indexErr} {
		if !errors.Is(err, job.ErrNotFound) {
			t.Errorf("%s: got %v, want job.ErrNotFound", call, err)
		}
	}
}

func firstLoadStays(t *testing.T, s store.Jobs) {
	ctx := t.Context()
	got(s.Save(ctx, newJob(jid, "test.echo"), []string{"c", "a"}))(t)
	second := got(s.Save(ctx, newJob(jid, "cmd.run"), []string{"b", "a"}))(t)
	for call, j := range map[string]job.Job{"a second Save": second, "Job": got(s.Job(ctx, jid))(t), "Lookup": got(s.Lookup(ctx, jid))(t).Job} {
		if j.JID != jid || j.User != "alice" || len(j.Calls) != 1 || j.Calls[0].Fun != "test.echo" || j.Calls[0].Args.String() != `["word"]` || j.Target.Expr != "*" {
			t.Errorf("%s gives %s, not the job that was saved first", call, j.Raw)
		}
	}
	check(t, s.AddMinions(ctx, jid, "syndic", []string{"d", "a"}))
	if minions := got(s.Lookup(ctx, jid))(t).Minions; !slices.Equal(minions, []string{"a", "b", "c", "d"}) {
		t.Errorf("the job expects %v, want a, b, c and d", minions)
	}
}

func returnKeepsItsOutcome(t *testing.T, s store.Jobs) {
	got(s.Save(t.Context(), newJob(jid, "test.echo"), []string{"a"}))(t)
	load := got(payload.FromJSON([]byte(`{"jid":"` + jid + `","id":"a","fun":"test.echo","return":{"f":1},"retcode":{"f":2},"out":"highstate"}`)))(t)
	got(s.SaveReturn(t.Context(), got(job.ParseReturn(load))(t)))(t)
	clear(load) // the store must not keep its caller's memory
	returns := got(s.Lookup(t.Context(), jid))(t).Returns
	if len(returns) != 1 {
		t.Fatalf("got %d returns", len(returns))
	}
	if r := returns[0]; r.JID != jid || r.Minion != "a" || r.Fun != "test.echo" || r.Value.String() != `{"f":1}` || r.Retcode != 2 || r.Success || r.Out != "highstate" {
		t.Errorf("got %s", r.Raw)
	}
}

func valuesComeBack(t *testing.T, s store.Jobs) {
	values := map[string]payload.Raw{
		"jid": payload.Nil(), "nocache": payload.Bool(false), "wéb 1.example.com": payload.Text("a\x00b"), "%_'\"*>": payload.Text("\xff\xfe"),
		"large":   payload.Text(strings.Repeat("0123456789", 300_000)),
		"ordered": got(payload.Marshal(payload.Map{{Key: "zz", Value: 1.0}, {Key: 80, Value: uint64(1 << 63)}, {Key: "a", Value: []any{}}}))(t),
	}
	for id, value := range values { // no job was saved: a return is kept all the same
		if !got(s.SaveReturn(t.Context(), newReturn(jid, id, value)))(t) {
			t.Errorf("the first return of %q is not fresh", id)
		}
	}
	indexed := got(got(job.IndexOf(t.Context(), s, jid))(t).Record(t.Context()))(t)
	for call, record := range map[string]job.Record{"Lookup": got(s.Lookup(t.Context(), jid))(t), "Index": indexed} {
		if !slices.EqualFunc(record.Returns, slices.Sorted(maps.Keys(values)), func(r job.Return, id string) bool { return r.Minion == id }) || record.Job.JID != jid {
			t.Errorf("%s does not give the jid, and all %d returns sorted by minion", call, len(values))
		}
		for _, r := range record.Returns {
			if !bytes.Equal(payload.Normalize(r.Value), values[r.Minion]) {
				t.Errorf("%s: %q returned %.60s, and it came back as %.60s", call, r.Minion, values[r.Minion], r.Value)
			}
		}
	}
}

func oneIsFresh(t *testing.T, s store.Jobs) {
	for round := range 20 {
		jid := fmt.Sprint(jid, "_", round)
		var fresh, winner atomic.Int64
		var group sync.WaitGroup
		for i := range int64(8) {
			group.Go(func() {
				if ok, err := s.SaveReturn(t.Context(), newReturn(jid, "a", payload.AppendInt(nil, i))); err != nil {
					t.Error(err)
				} else if ok {
					fresh.Add(1)
					winner.Store(i)
				}
			})
		}
		group.Wait()
		if returns := got(s.Lookup(t.Context(), jid))(t).Returns; fresh.Load() != 1 || len(returns) != 1 || returns[0].Value.String() != fmt.Sprint(winner.Load()) {
			t.Fatalf("%d calls were fresh, the last of them with the value %d; the store keeps %v", fresh.Load(), winner.Load(), returns)
		}
	}
}

func doubtfulCommit(t *testing.T, s store.Jobs) {
	var ids []string
	interrupt(t, func(ctx context.Context, round int) {
		id := fmt.Sprintf("m%02d", round)
		r := newReturn(jid, id, payload.Text(id))
		fresh, err := s.SaveReturn(ctx, r)
		if repeat := got(s.SaveReturn(t.Context(), r))(t); err == nil && (!fresh || repeat) {
			t.Errorf("a return was fresh: %v, and its repeat: %v", fresh, repeat)
		}
		ids = append(ids, id)
	})
	if returns := got(s.Lookup(t.Context(), jid))(t).Returns; !slices.EqualFunc(returns, ids, func(r job.Return, id string) bool { return r.Value.String() == strconv.Quote(id) }) {
		t.Errorf("of %d returns that were interrupted and repeated, the store has %d", len(ids), len(returns))
	}
}

func (suite Suite) listAndExpire(t *testing.T, s store.Jobs) {
	list := func() (jids []string) {
		for j, err := range s.List(t.Context()) {
			check(t, err)
			jids = append(jids, j.JID)
		}
		slices.Sort(jids)
		return jids
	}
	got(s.Save(t.Context(), newJob("1", "a.b"), []string{"a"}))(t)
	got(s.Save(t.Context(), newJob("2", "a.b"), nil))(t)
	orphan := newReturn("3", "a", payload.Nil())
	got(s.SaveReturn(t.Context(), orphan))(t)
	if _, err := s.Job(t.Context(), "3"); !errors.Is(err, job.ErrNotFound) {
		t.Errorf("a job of which only a return is known: got %v, want job.ErrNotFound", err)
	}
	check(t, s.Expire(t.Context(), time.Now().Add(-time.Hour)))
	if jids := list(); !slices.Equal(jids, []string{"1", "2"}) {
		t.Errorf("listed %v, want 1 and 2", jids)
	}
	for _, err := range s.List(t.Context()) {
		check(t, err)
		break // a store that went on would panic
	}
	if check(t, s.Expire(t.Context(), time.Now().Add(time.Hour))); suite.ExpiresItself {
		return
	}
	if _, err := s.Lookup(t.Context(), "3"); !errors.Is(err, job.ErrNotFound) || len(list()) > 0 {
		t.Errorf("after expiry Lookup gives %v, and List %v", err, list())
	}
	if !got(s.SaveReturn(t.Context(), orphan))(t) {
		t.Error("an expired job remembers its returns")
	}
}

func (suite Suite) jobsStall(t *testing.T, s store.Jobs) {
	got(s.Save(t.Context(), newJob(jid, "a.b"), []string{"a", "b"}))(t)
	got(s.SaveReturn(t.Context(), newReturn(jid, "a", payload.Nil())))(t)
	late := newReturn(jid, "b", payload.Nil())
	suite.stalled(t, map[string]func(context.Context) (bool, error){
		"SaveReturn": func(ctx context.Context) (bool, error) { return s.SaveReturn(ctx, late) },
		"Job":        func(ctx context.Context) (bool, error) { j, err := s.Job(ctx, jid); return j.JID == jid, err },
		"Lookup":     func(ctx context.Context) (bool, error) { r, err := s.Lookup(ctx, jid); return len(r.Returns) > 0, err },
		"List": func(ctx context.Context) (bool, error) {
			for _, err := range s.List(ctx) {
				return true, err
			}
			return false, nil
		},
	})
	again(t, func(ctx context.Context) error { _, err := s.SaveReturn(ctx, late); return err })
	if returns := got(s.Lookup(t.Context(), jid))(t).Returns; len(returns) != 2 {
		t.Errorf("after a stall and a repeat the store has %d returns, want 2", len(returns))
	}
}
