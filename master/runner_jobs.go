package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

const startTimeLayout = "2006, Jan 02 15:04:05.000000"

type jidArgs struct {
	JID string `json:"jid" salt:"required"`
}

type lookupArgs struct {
	JID       string `json:"jid" salt:"required"`
	ExtSource string `json:"ext_source"`
	Returned  *bool  `json:"returned"`
	Missing   bool   `json:"missing"`
}

type searchArgs struct {
	Metadata payload.Raw `json:"search_metadata"`
	Function payload.Raw `json:"search_function"`
	Target   payload.Raw `json:"search_target"`
	Start    string      `json:"start_time"`
	End      string      `json:"end_time"`
}

type latestArgs struct {
	Count         int   `json:"count" salt:"required"`
	FilterFindJob *bool `json:"filter_find_job"`
}

type lastRunArgs struct {
	Metadata payload.Raw `json:"metadata"`
	Function payload.Raw `json:"function"`
	Target   payload.Raw `json:"target"`
}

func (m *Master) addJobRunners() {
	HandleRunner(m, "jobs.list_job", m.listJob)
	HandleRunner(m, "jobs.print_job", m.printJob)
	HandleRunner(m, "jobs.lookup_jid", m.lookupJID)
	HandleRunner(m, "jobs.exit_success", m.exitSuccess)
	HandleRunner(m, "jobs.list_jobs", m.listJobs)
	HandleRunner(m, "jobs.list_jobs_filter", m.listLatest)
	HandleRunner(m, "jobs.last_run", m.lastRun)
	HandleRunner(m, "jobs.active", m.activeJobs)
}

// describe starts a job's entry in the words of Salt's runners.
func describe(jid string, load payload.Raw) *payload.Builder {
	or := func(key string, fallback payload.Raw) payload.Raw {
		if value := load.Get(key); value != nil {
			return value
		}
		return fallback
	}
	started := ""
	if t, ok := job.IDTime(jid); ok {
		started = t.Format(startTimeLayout)
	}
	return new(payload.Builder).Grow(200).Raw("Function", or("fun", payload.Text("unknown-function"))).Raw("Arguments", or("arg", payload.List())).
		Raw("Target", or("tgt", payload.Text("unknown-target"))).Raw("Target-type", or("tgt_type", payload.Text("list"))).
		Raw("User", or("user", payload.Text("root"))).Optional("Metadata", metadataOf(load)).Text("StartTime", started)
}

func metadataOf(load payload.Raw) payload.Raw {
	if metadata := load.Get("metadata"); metadata != nil {
		return metadata
	}
	return load.Get("kwargs").Get("metadata")
}

// lookupAny gives an empty record for an unknown jid, as Salt's runners do.
func (m *Master) lookupAny(ctx context.Context, jid string) (job.Record, error) {
	record, err := m.Lookup(ctx, jid)
	if errors.Is(err, job.ErrNotFound) {
		return job.Record{}, nil
	}
	return record, err
}

func (m *Master) listJob(ctx context.Context, a jidArgs) (payload.Raw, error) {
	record, err := m.lookupAny(ctx, a.JID)
	entry := new(payload.Builder).Text("jid", a.JID).Copy(describe(a.JID, record.Job.Raw).Build())
	if record.Job.Raw == nil {
		entry.Text("Error", "Cannot contact returner or no job with this jid")
	} else if len(record.Minions) > 0 {
		entry.Raw("Minions", payload.Texts(record.Minions))
	}
	var results payload.Builder
	for _, r := range record.Returns {
		result := new(payload.Builder).Raw("return", r.Value).Int("retcode", int64(r.Retcode)).Bool("success", r.Success)
		if r.Out != "" {
			result.Text("out", r.Out)
		}
		results.Raw(r.Minion, result.Build())
	}
	return entry.Raw("Result", results.Build()).Build(), err
}

func (m *Master) printJob(ctx context.Context, a jidArgs) (payload.Raw, error) {
	entry, err := m.listJob(ctx, a)
	return new(payload.Builder).Raw(a.JID, new(payload.Builder).Copy(entry, "jid").Build()).Build(), err
}

func (m *Master) lookupJID(ctx context.Context, a lookupArgs) (payload.Raw, error) {
	if a.ExtSource != "" {
		return nil, errors.New("ext_source: jobs are kept only in the master's own store")
	}
	record, err := m.lookupAny(ctx, a.JID)
	var values payload.Builder
	var returned []string
	for _, r := range record.Returns {
		if returned = append(returned, r.Minion); a.Returned == nil || *a.Returned {
			values.Raw(r.Minion, r.Value)
		}
	}
	if a.Missing {
		for _, id := range without(record.Minions, returned) {
			values.Text(id, "Minion did not return")
		}
	}
	if len(record.Returns) > 0 && record.Returns[0].Out != "" {
		return new(payload.Builder).Text("outputter", record.Returns[0].Out).Raw("data", values.Build()).Build(), err
	}
	return values.Build(), err
}

// exitSuccess goes by return codes. Salt's goes by whether the value is true, so an error text counts as success.
func (m *Master) exitSuccess(ctx context.Context, a jidArgs) (map[string]bool, error) {
	record, err := m.lookupAny(ctx, a.JID)
	success := map[string]bool{}
	for _, id := range record.Minions {
		success[id] = false
	}
	for _, r := range record.Returns {
		success[r.Minion] = r.Success && r.Value.Truthy()
	}
	return success, err
}

// search returns the stored jobs that pass a test, oldest first.
func (m *Master) search(ctx context.Context, keep func(job.Job) bool) ([]job.Job, error) {
	var jobs []job.Job
	for j, err := range m.jobs.List(ctx) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if errors.Is(err, job.ErrInvalid) || errors.Is(err, payload.ErrMalformed) {
			m.log.WarnContext(ctx, "damaged job left out of a list", "error", err)
		} else if err != nil {
			return nil, err
		} else if keep(j) {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b job.Job) int { return cmp.Compare(a.JID, b.JID) })
	return jobs, nil
}

func parseTime(name, text string, fallback time.Time) (time.Time, error) {
	if text == "" {
		return fallback, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006, Jan 2 15:04:05", "2006, Jan 2 15:04"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return fallback, fmt.Errorf("%s %.80q is not a time such as \"2027-01-31 18:00\"", name, text)
}

// anyGlob reports whether there are no patterns, or one of them matches one of the values.
func anyGlob(patterns, values payload.Raw) bool {
	for pattern := range strings.SplitSeq(strings.Join(patterns.Strings(), ","), ",") {
		if slices.ContainsFunc(values.Strings(), func(value string) bool { return match.Glob(strings.TrimSpace(pattern), value) }) {
			return true
		}
	}
	return !patterns.Truthy()
}

func (m *Master) searchJobs(ctx context.Context, a searchArgs) ([]job.Job, error) {
	start, startErr := parseTime("start_time", a.Start, time.Time{})
	end, endErr := parseTime("end_time", a.End, time.Unix(1<<40, 0))
	if err := errors.Join(startErr, endErr); err != nil {
		return nil, err
	}
	return m.search(ctx, func(j job.Job) bool {
		tagged := !a.Metadata.Truthy()
		for key, value := range a.Metadata.Fields() {
			name, _ := key.Text()
			tagged = tagged || slices.Equal(payload.Normalize(metadataOf(j.Raw).Get(name)), payload.Normalize(value))
		}
		started, _ := job.IDTime(j.JID)
		return tagged && !started.Before(start) && !started.After(end) &&
			anyGlob(a.Function, j.Raw.Get("fun")) && anyGlob(a.Target, j.Raw.Get("tgt"))
	})
}

func (m *Master) listJobs(ctx context.Context, a searchArgs) (payload.Raw, error) {
	jobs, err := m.searchJobs(ctx, a)
	all := new(payload.Builder).Grow(200 * len(jobs))
	for _, j := range jobs {
		all.Raw(j.JID, describe(j.JID, j.Raw).Build())
	}
	return all.Build(), err
}

func (m *Master) listLatest(ctx context.Context, a latestArgs) (payload.Raw, error) {
	jobs, err := m.search(ctx, func(j job.Job) bool {
		fun, _ := j.Raw.Get("fun").Text()
		return fun != "saltutil.find_job" || a.FilterFindJob != nil && !*a.FilterFindJob
	})
	var entries []payload.Raw
	for _, j := range jobs[len(jobs)-min(max(a.Count, 0), len(jobs)):] {
		entries = append(entries, describe(j.JID, j.Raw).Text("JID", j.JID).Build())
	}
	return payload.List(entries...), err
}

func (m *Master) lastRun(ctx context.Context, a lastRunArgs) (payload.Raw, error) {
	jobs, err := m.searchJobs(ctx, searchArgs{Metadata: a.Metadata, Function: a.Function, Target: a.Target})
	if err != nil || len(jobs) == 0 {
		return payload.Bool(false), err
	}
	return m.printJob(ctx, jidArgs{jobs[len(jobs)-1].JID})
}

func (m *Master) activeJobs(ctx context.Context, _ struct{}) (payload.Raw, error) {
	_, returns, err := m.gather(ctx, job.Request{Target: target.Glob("*"), Fun: "saltutil.running"})
	if err != nil {
		return nil, err
	}
	loads, running := map[string]payload.Raw{}, map[string][]payload.Raw{}
	for _, id := range slices.Sorted(maps.Keys(returns)) {
		for load := range returns[id].Items() {
			if jid, _ := load.Get("jid").Text(); job.CheckID(jid) == nil {
				loads[jid], running[jid] = load, append(running[jid], new(payload.Builder).Raw(id, load.Get("pid")).Build())
			}
		}
	}
	var all payload.Builder
	for _, jid := range slices.Sorted(maps.Keys(loads)) {
		record, err := m.lookupAny(ctx, jid)
		if err != nil {
			return nil, err
		}
		var returned []string
		for _, r := range record.Returns {
			returned = append(returned, r.Minion)
		}
		all.Raw(jid, describe(jid, loads[jid]).Raw("Running", payload.List(running[jid]...)).Raw("Returned", payload.Texts(returned)).Build())
	}
	return all.Build(), nil
}
