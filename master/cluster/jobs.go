package cluster

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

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
	err := s.keep(ctx, &s.ofMasters, jobSubject(j.JID, "load"), j.Raw, expect(0))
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
		err = s.keep(ctx, &s.ofMasters, jobSubject(jid, "minions"), payload.Texts(minions))
	}
	return err
}

func (s *jobs) SaveReturn(ctx context.Context, r job.Return) (fresh bool, err error) {
	room := &s.ofMinions
	if r.Raw.Get("runner").Truthy() && len(r.Raw) < 64<<10 {
		room = &s.ofMasters
	}
	if err = s.keep(ctx, room, jobSubject(r.JID, "return."+token(r.Minion)), r.Raw, expect(0)); errors.Is(err, errTaken) {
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
	index, err := s.Index(ctx, jid)
	if err != nil {
		return job.Record{}, err
	}
	return index.Record(ctx)
}

func (s *jobs) Index(ctx context.Context, jid string) (index job.Index, err error) {
	if err := job.CheckID(jid); err != nil {
		return index, fmt.Errorf("%w: %w", job.ErrNotFound, err)
	}
	var subjects map[string]uint64
	err = s.try(ctx, func(ctx context.Context) error {
		info, err := s.history.handle.Info(ctx, jetstream.WithSubjectFilter(s.history.prefix+jobSubject(jid, ">")))
		if err == nil && info.Cluster != nil && info.Cluster.Leader == "" {
			return errors.New("the stream has no leader")
		} else if err == nil {
			subjects = info.State.Subjects
		}
		return err
	})
	if err != nil {
		return index, err
	} else if len(subjects) == 0 {
		return index, fmt.Errorf("%w: %s", job.ErrNotFound, jid)
	}
	if index.Job, err = s.Job(ctx, jid); err != nil && !errors.Is(err, job.ErrNotFound) {
		return job.Index{}, err
	}
	for r, err := range s.history.scan(ctx, jobSubject(jid, "minions")) {
		if err != nil {
			return job.Index{}, err
		}
		index.Minions = append(index.Minions, r.value.Strings()...)
	}
	for subject := range subjects {
		if id, isReturn := strings.CutPrefix(subject, s.history.prefix+jobSubject(jid, "return.")); isReturn {
			index.Returned = append(index.Returned, untoken(id))
		}
	}
	slices.Sort(index.Minions)
	slices.Sort(index.Returned)
	index.Job.JID, index.Minions = jid, slices.Compact(index.Minions)
	index.Read = func(ctx context.Context, minion string) (job.Return, error) {
		r, err := s.history.get(ctx, jobSubject(jid, "return."+token(minion)))
		if errors.Is(err, errMissing) {
			return job.Return{}, fmt.Errorf("the return of %q for job %s: %w", minion, jid, job.ErrNotFound)
		} else if err != nil {
			return job.Return{}, err
		}
		return job.ParseReturn(r.value)
	}
	return index, nil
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
