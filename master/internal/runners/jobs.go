// Package runners has the runners that a master has by itself: jobs.* and manage.*.
package runners

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/internal/fleet"
	"github.com/saltwire/saltwire/master/internal/function"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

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

// Config is what the runners need of their master.
type Config struct {
	Master interface {
		Keys() *auth.Keys
		Present(context.Context) ([]string, error)
	}
	Jobs    store.Jobs
	Fleet   *fleet.Source
	Syndics []string
	// Gather publishes a quick job, and returns who was expected and the values that came.
	Gather func(context.Context, job.Request) ([]string, map[string]payload.Raw, error)
	// EndTime is nil unless the times are kept.
	EndTime func(jid string) string
	Log     *slog.Logger
}

type runners struct{ Config }

// Add adds the runners.
func Add(table *function.Table, cfg Config) {
	m := runners{cfg}
	m.addManage(table)
	function.Add(table, "jobs.list_job", m.listJob)
	function.Add(table, "jobs.print_job", m.printJob)
	function.Add(table, "jobs.lookup_jid", m.lookupJID)
	function.Add(table, "jobs.exit_success", m.exitSuccess)
	function.Add(table, "jobs.list_jobs", m.listJobs)
	function.Add(table, "jobs.list_jobs_filter", m.listLatest)
	function.Add(table, "jobs.last_run", m.lastRun)
	function.Add(table, "jobs.active", m.activeJobs)
}

// describe starts a job's entry in the words of Salt's runners.
func describe(jid string, load payload.Raw) *payload.Builder {
	fun, args, tgt, kind, user := unknownFunction, noArguments, unknownTarget, listType, rootUser
	var metadata, kwargs payload.Raw
	for key, value := range load.Fields() {
		switch name, _ := key.Bytes(); string(name) {
		case "fun":
			fun = value
		case "arg":
			args = value
		case "tgt":
			tgt = value
		case "tgt_type":
			kind = value
		case "user":
			user = value
		case "metadata":
			metadata = value
		case "kwargs":
			kwargs = value
		}
	}
	if metadata == nil {
		metadata = kwargs.Get("metadata")
	}
	return new(payload.Builder).Grow(200).Raw("Function", fun).Raw("Arguments", args).Raw("Target", tgt).Raw("Target-type", kind).
		Raw("User", user).Optional("Metadata", metadata).Text("StartTime", startTime(jid))
}

var (
	unknownFunction, unknownTarget  = payload.Text("unknown-function"), payload.Text("unknown-target")
	noArguments, listType, rootUser = payload.List(), payload.Text("list"), payload.Text("root")
)

// startTime has the form "2027, Jan 02 15:04:05.000000". It moves the jid's digits, which is several times as quick as time.Format.
func startTime(jid string) string {
	t, ok := job.IDTime(jid)
	if !ok {
		return ""
	}
	return jid[:4] + ", " + t.Month().String()[:3] + " " + jid[6:8] + " " + jid[8:10] + ":" + jid[10:12] + ":" + jid[12:14] + "." + jid[14:20]
}

func (m runners) ended(jid string, entry *payload.Builder) *payload.Builder {
	if m.EndTime != nil {
		if at := m.EndTime(jid); at != "" {
			entry.Text("EndTime", at)
		}
	}
	return entry
}

func metadataOf(load payload.Raw) payload.Raw {
	if metadata := load.Get("metadata"); metadata != nil {
		return metadata
	}
	return load.Get("kwargs").Get("metadata")
}

// index gives an empty one for an unknown jid, as Salt's runners do.
func (m runners) index(ctx context.Context, jid string) (job.Index, error) {
	index, err := job.IndexOf(ctx, m.Jobs, jid)
	if errors.Is(err, job.ErrNotFound) {
		return job.Index{}, nil
	}
	return index, err
}

// maxResult bounds the returns that one runner gathers, as its result is one event.
const maxResult = 120 << 20

// each reads a job's returns one at a time. It fails once the values that f has kept are too large.
func each(ctx context.Context, index job.Index, f func(job.Return) (kept int)) error {
	size := 0
	for _, id := range index.Returned {
		r, err := index.Read(ctx, id)
		if err != nil {
			return err
		} else if size += f(r); size > maxResult {
			return fmt.Errorf("the returns of job %s are over %d bytes; read them one at a time, as a client does that attaches to the job", r.JID, maxResult)
		}
	}
	return nil
}

func (m runners) listJob(ctx context.Context, a jidArgs) (payload.Raw, error) {
	record, err := m.index(ctx, a.JID)
	entry := new(payload.Builder).Text("jid", a.JID).Copy(describe(a.JID, record.Job.Raw).Build())
	if record.Job.Raw == nil {
		entry.Text("Error", "Cannot contact returner or no job with this jid")
	} else if len(record.Minions) > 0 {
		entry.Raw("Minions", payload.Texts(record.Minions))
	}
	var results payload.Builder
	err = errors.Join(err, each(ctx, record, func(r job.Return) int {
		result := new(payload.Builder).Grow(len(r.Value)+60).Raw("return", r.Value).Int("retcode", int64(r.Retcode)).Bool("success", r.Success)
		if r.Out != "" {
			result.Text("out", r.Out)
		}
		results.Raw(r.Minion, result.Build())
		return len(r.Value)
	}))
	return m.ended(a.JID, entry).Raw("Result", results.Build()).Build(), err
}

func (m runners) printJob(ctx context.Context, a jidArgs) (payload.Raw, error) {
	entry, err := m.listJob(ctx, a)
	return new(payload.Builder).Raw(a.JID, new(payload.Builder).Copy(entry, "jid").Build()).Build(), err
}

func (m runners) lookupJID(ctx context.Context, a lookupArgs) (payload.Raw, error) {
	if a.ExtSource != "" {
		return nil, errors.New("ext_source: jobs are kept only in the master's own store")
	}
	record, err := m.index(ctx, a.JID)
	var values payload.Builder
	outputter := ""
	err = errors.Join(err, each(ctx, record, func(r job.Return) int {
		if r.Minion == record.Returned[0] {
			outputter = r.Out
		}
		if a.Returned != nil && !*a.Returned {
			return 0
		}
		values.Raw(r.Minion, r.Value)
		return len(r.Value)
	}))
	if a.Missing {
		for _, id := range fleet.Without(record.Minions, record.Returned) {
			values.Text(id, "Minion did not return")
		}
	}
	if outputter != "" {
		return new(payload.Builder).Text("outputter", outputter).Raw("data", values.Build()).Build(), err
	}
	return values.Build(), err
}

// exitSuccess goes by return codes. Salt's goes by whether the value is true, so an error text counts as success.
func (m runners) exitSuccess(ctx context.Context, a jidArgs) (map[string]bool, error) {
	record, err := m.index(ctx, a.JID)
	success := map[string]bool{}
	for _, id := range record.Minions {
		success[id] = false
	}
	return success, errors.Join(err, each(ctx, record, func(r job.Return) int {
		success[r.Minion] = r.Success && r.Value.Truthy()
		return 0
	}))
}

// found is as much of a job as a list shows.
type found struct {
	JID string
	Raw payload.Raw
}

// search returns the stored jobs that pass a test, oldest first.
func (m runners) search(ctx context.Context, keep func(job.Job) bool) ([]found, error) {
	var jobs []found
	for j, err := range m.Jobs.List(ctx) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if errors.Is(err, job.ErrInvalid) || errors.Is(err, payload.ErrMalformed) {
			m.Log.WarnContext(ctx, "damaged job left out of a list", "error", err)
		} else if err != nil {
			return nil, err
		} else if keep(j) {
			jobs = append(jobs, found{j.JID, j.Raw})
		}
	}
	slices.SortFunc(jobs, func(a, b found) int { return strings.Compare(a.JID, b.JID) })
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

// anyGlob returns a test of whether there are no patterns, or one of them matches one of the values under a key.
func anyGlob(patterns payload.Raw, key string) func(load payload.Raw) bool {
	globs := strings.Split(strings.Join(patterns.Strings(), ","), ",")
	var last payload.Raw // jobs repeat their functions and targets
	var matched bool
	return func(load payload.Raw) bool {
		if !patterns.Truthy() {
			return true
		} else if values := load.Get(key); !bytes.Equal(values, last) {
			last, matched = values, slices.ContainsFunc(values.Strings(), func(value string) bool {
				return slices.ContainsFunc(globs, func(glob string) bool { return match.Glob(strings.TrimSpace(glob), value) })
			})
		}
		return matched
	}
}

func (m runners) searchJobs(ctx context.Context, a searchArgs) ([]found, error) {
	start, startErr := parseTime("start_time", a.Start, time.Time{})
	end, endErr := parseTime("end_time", a.End, time.Unix(1<<40, 0))
	if err := errors.Join(startErr, endErr); err != nil {
		return nil, err
	}
	function, tgt := anyGlob(a.Function, "fun"), anyGlob(a.Target, "tgt")
	return m.search(ctx, func(j job.Job) bool {
		tagged := !a.Metadata.Truthy()
		for key, value := range a.Metadata.Fields() {
			name, _ := key.Text()
			tagged = tagged || slices.Equal(payload.Normalize(metadataOf(j.Raw).Get(name)), payload.Normalize(value))
		}
		if a.Start != "" || a.End != "" {
			started, _ := job.IDTime(j.JID)
			tagged = tagged && !started.Before(start) && !started.After(end)
		}
		return tagged && function(j.Raw) && tgt(j.Raw)
	})
}

func (m runners) listJobs(ctx context.Context, a searchArgs) (payload.Raw, error) {
	jobs, err := m.searchJobs(ctx, a)
	all := new(payload.Builder).Grow(200 * len(jobs))
	for _, j := range jobs {
		all.Raw(j.JID, m.ended(j.JID, describe(j.JID, j.Raw)).Build())
	}
	return all.Build(), err
}

func (m runners) listLatest(ctx context.Context, a latestArgs) (payload.Raw, error) {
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

func (m runners) lastRun(ctx context.Context, a lastRunArgs) (payload.Raw, error) {
	jobs, err := m.searchJobs(ctx, searchArgs{Metadata: a.Metadata, Function: a.Function, Target: a.Target})
	if err != nil || len(jobs) == 0 {
		return payload.Bool(false), err
	}
	return m.printJob(ctx, jidArgs{jobs[len(jobs)-1].JID})
}

func (m runners) activeJobs(ctx context.Context, _ struct{}) (payload.Raw, error) {
	_, returns, err := m.Gather(ctx, job.Request{Target: target.Glob("*"), Fun: "saltutil.running"})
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
		record, err := m.index(ctx, jid)
		if err != nil {
			return nil, err
		}
		all.Raw(jid, describe(jid, loads[jid]).Raw("Running", payload.List(running[jid]...)).Raw("Returned", payload.Texts(record.Returned)).Build())
	}
	return all.Build(), nil
}
