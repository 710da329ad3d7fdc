package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Jobs keeps jobs and their returns. It is safe for concurrent use. One that is also a
// [job.Indexer] spares the master and its clients from loading a whole job to read one return.
type Jobs interface {
	// Save stores a job unless its jid has one already, and returns the job that is stored. It is enough to
	// keep j.Raw, from which [job.ParseJob] gives the rest. Either way it adds minions to those that are expected.
	Save(ctx context.Context, j job.Job, minions []string) (first job.Job, err error)
	// AddMinions adds the minions that a syndic expects.
	AddMinions(ctx context.Context, jid, syndic string, minions []string) error
	// SaveReturn stores a return, also for an unknown jid. It keeps the first return for
	// each jid and minion, and reports fresh only for that one.
	SaveReturn(ctx context.Context, r job.Return) (fresh bool, err error)
	// Job returns a saved job, or job.ErrNotFound.
	Job(ctx context.Context, jid string) (job.Job, error)
	// Lookup returns a job with its returns sorted by minion, or job.ErrNotFound.
	// If only returns or minions are known, the record's Job has only its JID. Of a
	// return, a store must keep Minion, Value, Retcode, Success and Out. Its JID, Fun and Args may come from the job.
	Lookup(ctx context.Context, jid string) (job.Record, error)
	// List yields the saved jobs in no set order. It goes on after an error about one job.
	List(ctx context.Context) iter.Seq2[job.Job, error]
	// Expire removes the jobs that were last written to before a time.
	Expire(ctx context.Context, before time.Time) error
}

func notFound(jid string) error { return fmt.Errorf("job %s: %w", jid, job.ErrNotFound) }

// loadOf returns the load to store, which must parse and name its jid.
func loadOf(j job.Job) (payload.Raw, error) {
	if err := job.CheckID(j.JID); err != nil {
		return nil, err
	}
	parsed, err := job.ParseJob(j.Raw)
	switch {
	case err != nil:
		return nil, fmt.Errorf("load of job %s: %w", j.JID, err)
	case parsed.JID != j.JID:
		return new(payload.Builder).Copy(j.Raw, "jid").Text("jid", j.JID).Build(), nil
	}
	return j.Raw, nil
}

func checkIDs(jid, minion string) error {
	return errors.Join(job.CheckID(jid), job.CheckMinionID(minion))
}

// outcomeOf encodes what Salt keeps of a return. For a job of several functions,
// only the load has the retcode and success of each.
//
// The value is one of the parts, so that a large one need not be copied.
func outcomeOf(r job.Return) (parts [][]byte) {
	var retcode, success payload.Raw
	for key, value := range r.Raw.Fields() { // one pass, as the value may be large
		switch name, _ := key.Bytes(); string(name) {
		case "retcode":
			retcode = value
		case "success":
			success = value
		}
	}
	if r.Raw == nil {
		retcode, success = payload.AppendInt(nil, int64(r.Retcode)), payload.Bool(r.Success)
	}
	if len(r.Value) == 0 {
		r.Value = payload.Nil()
	}
	rest := new(payload.Builder).Optional("retcode", retcode).Optional("success", success).Build()
	return [][]byte{payload.AppendString(payload.AppendMapHeader(nil, 1+rest.Len()), "return"), r.Value, rest.Entries()}
}

// returnOf rebuilds a return from its outcome and its job.
func returnOf(j job.Job, minion string, outcome payload.Raw, out string) job.Return {
	b := new(payload.Builder).Grow(len(outcome)+128).Text("jid", j.JID).Text("id", minion)
	b.Optional("fun", j.Raw.Get("fun")).Optional("fun_args", j.Raw.Get("arg"))
	if outcome.Get("return") == nil { // Old releases stored the bare value.
		b.Raw("return", outcome)
	} else {
		b.Copy(outcome, "jid", "id")
	}
	if out != "" {
		b.Text("out", out)
	}
	r, _ := job.ParseReturn(b.Build()) // It has all that a return needs.
	return r
}

// lookup is Lookup for a store that has an index. After an error about some files it returns the rest too.
func lookup(ctx context.Context, s job.Indexer, jid string) (job.Record, error) {
	index, err := s.Index(ctx, jid)
	record, readErr := index.Record(ctx)
	return record, errors.Join(err, readErr)
}

func noReturn(jid, minion string) error {
	return fmt.Errorf("the return of %q for job %s: %w", minion, jid, job.ErrNotFound)
}

// union returns a new sorted list without repeats.
func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
