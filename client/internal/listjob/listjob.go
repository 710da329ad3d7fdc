// Package listjob reads a master's job cache through its runner jobs.list_job.
package listjob

import (
	"context"
	"slices"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Lookup has run call the runner, and returns the job's record or [job.ErrNotFound].
func Lookup(ctx context.Context, run func(context.Context, job.Command) (job.Return, error), jid string) (job.Record, error) {
	ret, err := run(ctx, job.Command{Fun: "jobs.list_job", Kwargs: map[string]string{"jid": jid}})
	if err != nil {
		return job.Record{}, err
	}
	info := ret.Value
	if info.Get("Error") != nil && !info.Get("Result").Truthy() {
		return job.Record{}, job.ErrNotFound
	}
	record := job.Record{Minions: slices.Sorted(slices.Values(info.Get("Minions").Strings()))}
	record.Job, err = job.ParseJob(new(payload.Builder).Text("jid", jid).Raw("fun", info.Get("Function")).Raw("arg", info.Get("Arguments")).
		Raw("tgt", info.Get("Target")).Raw("tgt_type", info.Get("Target-type")).Raw("user", info.Get("User")).Optional("metadata", info.Get("Metadata")).Build())
	if err != nil {
		return job.Record{}, err
	}
	for id, result := range info.Get("Result").Fields() {
		one, err := job.ParseReturn(new(payload.Builder).Copy(result).Text("jid", jid).Raw("id", id).
			Raw("fun", info.Get("Function")).Raw("fun_args", info.Get("Arguments")).Build())
		if err != nil {
			return record, err
		}
		record.Returns = append(record.Returns, one)
	}
	return record, nil
}
