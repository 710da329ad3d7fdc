package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// jobs is the cluster's store.Jobs. Under job.<jid> it has the records load, minions
// (any number of lists) and return.<id>. The first load and the first of each return stay.
type jobs struct {
	*Member
	own *store.DiskJobs // the jobs that this member saved, for Salt's commands; nil without a cachedir
}

func jobSubject(jid, rest string) string { return "job." + token(jid) + "." + rest }

func (s *jobs) Save(ctx context.Context, j job.Job, minions []string) (job.Job, error) {
	_, err := s.history.put(ctx, jobSubject(j.JID, "load"), j.Raw, expect(0))
	if errors.Is(err, errTaken) {
		j, err = s.Job(ctx, j.JID)
	}
	if err == nil {
		err = s.AddMinions(ctx, j.JID, "", minions)
	}
	if err == nil && s.own != nil {
		_, err = s.own.Save(ctx, j, minions)
	}
	return j, err
}

func (s *jobs) AddMinions(ctx context.Context, jid, _ string, minions []string) (err error) {
	if len(minions) > 0 {
		_, err = s.history.put(ctx, jobSubject(jid, "minions"), payload.Texts(minions))
	}
	return err
}

func (s *jobs) SaveReturn(ctx context.Context, r job.Return) (fresh bool, err error) {
	if _, err = s.history.put(ctx, jobSubject(r.JID, "return."+token(r.Minion)), r.Raw, expect(0)); errors.Is(err, errTaken) {
		return false, nil
	}
	return err == nil, err
}

// keepOwn files the return of one of this member's jobs on its disk too.
func (s *jobs) keepOwn(ctx context.Context, r job.Return) {
	if s.own == nil {
		return
	}
	_, err := s.own.Job(ctx, r.JID)
	if err == nil {
		_, err = s.own.SaveReturn(ctx, r)
	}
	if err != nil && !errors.Is(err, job.ErrNotFound) {
		s.log.ErrorContext(ctx, "cannot copy a return to this member's job cache", "error", err)
	}
}

// parseJob keeps a load that a minion sent without a function, as the other stores do.
func parseJob(jid string, load payload.Raw) job.Job {
	j, _ := job.ParseJob(load)
	j.JID = jid
	return j
}

func (s *jobs) Job(ctx context.Context, jid string) (job.Job, error) {
	if err := job.CheckID(jid); err != nil {
		return job.Job{}, fmt.Errorf("%w: %w", job.ErrNotFound, err)
	}
	r, err := s.history.get(ctx, jobSubject(jid, "load"))
	if errors.Is(err, errMissing) {
		return job.Job{}, fmt.Errorf("%w: %s", job.ErrNotFound, jid)
	} else if err != nil {
		return job.Job{}, err
	}
	return parseJob(jid, r.value), nil
}

func (s *jobs) Lookup(ctx context.Context, jid string) (job.Record, error) {
	if err := job.CheckID(jid); err != nil {
		return job.Record{}, fmt.Errorf("%w: %w", job.ErrNotFound, err)
	}
	found, record := false, job.Record{Job: job.Job{JID: jid}}
	for r, err := range s.history.scan(ctx, jobSubject(jid, ">")) {
		if err != nil {
			return job.Record{}, err
		}
		switch found = true; strings.Split(r.subject, ".")[2] {
		case "load":
			record.Job = parseJob(jid, r.value)
		case "minions":
			record.Minions = append(record.Minions, r.value.Strings()...)
		case "return":
			ret, err := job.ParseReturn(r.value)
			if err != nil {
				return job.Record{}, err
			}
			record.Returns = append(record.Returns, ret)
		}
	}
	if !found {
		return job.Record{}, fmt.Errorf("%w: %s", job.ErrNotFound, jid)
	}
	slices.Sort(record.Minions)
	slices.SortFunc(record.Returns, func(a, b job.Return) int { return cmp.Compare(a.Minion, b.Minion) })
	record.Minions = slices.Compact(record.Minions)
	return record, nil
}

func (s *jobs) List(ctx context.Context) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		for r, err := range s.history.scan(ctx, "job.*.load") {
			part, _, _ := strings.Cut(strings.TrimPrefix(r.subject, "job."), ".")
			if !yield(parseJob(untoken(part), r.value), err) {
				return
			}
		}
	}
}

// Expire is for this member's disk. NATS drops the cluster's records by their age.
func (s *jobs) Expire(ctx context.Context, before time.Time) error {
	if s.own == nil {
		return nil
	}
	return s.own.Expire(ctx, before)
}
