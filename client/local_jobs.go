package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/client/internal/listjob"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
)

// Lookup implements [Backend]. It reads the job cache in CacheDir; see [LocalConfig].JobsElsewhere for any other.
func (l *Local) Lookup(ctx context.Context, jid string) (job.Record, error) {
	record, err := l.jobs.Lookup(ctx, jid)
	if !l.cfg.JobsElsewhere || !errors.Is(err, job.ErrNotFound) {
		return record, err
	}
	index, err := l.askForJob(ctx, jid)
	if err != nil {
		return job.Record{}, err
	}
	return index.Record(ctx)
}

// Index implements [job.Indexer].
func (l *Local) Index(ctx context.Context, jid string) (job.Index, error) {
	index, err := l.jobs.Index(ctx, jid)
	if !l.cfg.JobsElsewhere || !errors.Is(err, job.ErrNotFound) {
		return index, err
	}
	return l.askForJob(ctx, jid)
}

// pastTheBus marks the context of a look-up for what the bus has failed to carry, which one more runner would not bring either.
type pastTheBus struct{}

var errRedacted = errors.New("the master keeps a secret in this return off its bus")

// askForJob has the master read its own store. The answer comes over the bus, which may trim or redact it.
func (l *Local) askForJob(ctx context.Context, jid string) (job.Index, error) {
	if ctx.Value(pastTheBus{}) != nil {
		return job.Index{}, ErrTrimmed
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, pastTheBus{}, true), l.cfg.RequestTimeout)
	defer cancel()
	asker, err := New(l, l.cfg.Client)
	if err != nil {
		return job.Index{}, err
	}
	record, err := listjob.Lookup(ctx, asker.Runner, jid)
	if unknown, ok := errors.AsType[*UnknownError](err); ok {
		err = fmt.Errorf("jobs.list_job: %w", unknown.Err) // its jid is the runner's, which a caller would take for the job's
	}
	if err != nil {
		return job.Index{}, err
	}
	slices.SortFunc(record.Returns, func(a, b job.Return) int { return strings.Compare(a.Minion, b.Minion) })
	index := job.Index{Job: record.Job, Minions: record.Minions}
	for _, r := range record.Returns {
		index.Returned = append(index.Returned, r.Minion)
	}
	returned := slices.Clone(index.Returned)
	index.Read = func(_ context.Context, minion string) (job.Return, error) {
		i, found := slices.BinarySearch(returned, minion)
		if !found {
			return job.Return{}, job.ErrNotFound
		} else if contains(record.Returns[i].Value, event.Redacted) {
			return job.Return{}, errRedacted
		}
		return record.Returns[i], nil
	}
	return index, nil
}
