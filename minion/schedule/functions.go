package schedule

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/clock"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/manage"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

type (
	// howArgs are taken only by their names.
	howArgs struct {
		Rest    []function.None `salt:"args"`
		Test    bool
		Persist bool `default:"true"`
		Offline function.Lacking
	}
	nameArgs struct {
		Name string `salt:"required"`
	}
	jobArgs struct {
		nameArgs
		howArgs
	}
)

// orFailed turns the refusal to change the pillar's job into Salt's words for it.
func orFailed(report manage.Report, err error, format, name string) (manage.Report, error) {
	if errors.Is(err, errNotOwn) {
		failed := manage.Failed(format, name)
		if report.Changes != nil {
			failed = failed.Changing("", "")
		}
		return failed, nil
	}
	return report, err
}

func (s *scheduler) delete(_ context.Context, a jobArgs) (manage.Report, error) {
	if a.Test {
		return manage.Done("Job: %s would be deleted from schedule.", a.Name).Changing("", ""), nil
	} else if s.job(a.Name) == nil {
		return manage.Failed("Job %s does not exist.", a.Name).Changing("", ""), nil
	}
	return orFailed(manage.Done("Deleted Job %s from schedule.", a.Name).Changing(a.Name, "removed"), s.remove(a.Name, a.Persist), "Failed to delete job %s from schedule.", a.Name)
}

func (s *scheduler) purge(_ context.Context, a howArgs) (manage.Report, error) {
	report, comments := manage.Report{Result: true}.Changing("", ""), message.Names{}
	for _, name := range values.Keys(s.entries("")).Strings() {
		if name == "enabled" || strings.HasPrefix(name, "__") {
			continue
		} else if a.Test {
			comments = append(comments, "Job: "+name+" would be deleted from schedule.")
		} else if err := s.remove(name, a.Persist); errors.Is(err, errNotOwn) {
			comments = append(comments, "Failed to delete job "+name+" from schedule.")
		} else if err != nil {
			return report, err
		} else {
			comments, report = append(comments, "Deleted job: "+name+" from schedule."), report.Changing(name, "removed")
		}
	}
	report.Comment = comments
	return report, nil
}

// switches defines the functions for "enable" or "disable".
func switches(verb, done string) function.Table {
	on := verb == "enable"
	return function.Table{
		"schedule." + verb: function.Define(done[:len(done)-1]+"s the whole schedule.", func(s *scheduler, _ context.Context, a howArgs) (manage.Report, error) {
			if a.Test {
				return manage.Done("Schedule would be %sd.", verb).Changing("", ""), nil
			}
			return manage.Done("%s schedule on minion.", done).Changing(option, verb+"d"), s.switchAll(on, a.Persist)
		}),
		"schedule." + verb + "_job": function.Define(done[:len(done)-1]+"s a job.", func(s *scheduler, _ context.Context, a jobArgs) (manage.Report, error) {
			old := s.job(a.Name)
			if a.Test {
				return manage.Done("Job: %s would be %sd in schedule.", a.Name, verb).Changing("", ""), nil
			} else if old.Kind() != payload.KindMap {
				return manage.Failed("Job %s does not exist.", a.Name).Changing("", ""), nil
			}
			err := s.switchJob(a.Name, on, a.Persist)
			if errors.Is(err, errNotOwn) && old.Get("enabled").Truthy() == on {
				err = nil
			}
			return orFailed(manage.Done("%s Job %s in schedule.", done, a.Name).Changing(a.Name, verb+"d"), err, "Failed to "+verb+" job %s in schedule.", a.Name)
		}),
	}
}

type (
	skipArgs struct {
		nameArgs
		CurrentTime string `salt:"required"`
	}
	formatArgs struct {
		Rest    []function.None `salt:"args"`
		TimeFmt string          `default:"'%Y-%m-%dT%H:%M:%S'"`
	}
)

// shift serves schedule.skip_job, and with a later time schedule.postpone_job.
func (s *scheduler) shift(a skipArgs, later *string, format string) (manage.Report, error) {
	verb, done, to := "skip", "Added Skip", ""
	_, err := clock.Parse(a.CurrentTime, format)
	if later != nil {
		_, laterErr := clock.Parse(*later, format)
		verb, done, to, err = "postpone", "Postponed", *later, cmp.Or(err, laterErr)
	}
	if err != nil {
		return manage.Failed("Date string could not be parsed."), nil
	} else if s.job(a.Name).Kind() != payload.KindMap {
		return manage.Failed("Job %s does not exist.", a.Name), nil
	}
	return orFailed(manage.Done("%s Job %s in schedule.", done, a.Name), s.move(a.Name, a.CurrentTime, to, format), "Failed to "+verb+" job %s in schedule.", a.Name)
}

type runArgs struct {
	nameArgs
	Force bool
}

func (s *scheduler) runJob(_ context.Context, a runArgs) (manage.Report, error) {
	if entry := s.job(a.Name); entry.Kind() != payload.KindMap {
		return manage.Failed("Job %s does not exist.", a.Name), nil
	} else if !entry.Get("enabled").Truthy() && !a.Force {
		return manage.Done("Job %s is disabled.", a.Name), nil
	}
	return manage.Done("Scheduling Job %s on minion.", a.Name), s.runNow(a.Name)
}

// reload reads the file schedule.conf, which lies beside the one that the minion writes.
func (s *scheduler) reload(ctx context.Context, _ function.None) (manage.Report, error) {
	comments := message.Names{}
	if s.minion.Pillar(ctx).Get(option) != nil {
		if err := s.parts.Pillars.Refresh(ctx, false); err != nil {
			return manage.Report{}, err
		}
		comments = append(comments, "Reloaded schedule from pillar on minion.")
	}
	file := filepath.Join(filepath.Dir(s.place.File), "schedule.conf")
	if _, err := os.Stat(file); err != nil || s.place.File == "" {
		return manage.Report{Comment: comments, Result: true}, nil
	}
	entries, err := manage.Place{File: file}.Load(option)
	if err != nil || entries.Kind() != payload.KindMap || !entries.Truthy() {
		return manage.Report{Comment: append(comments, "Failed to reload schedule on minion.  Saved file is empty or invalid.")}, err
	}
	return manage.Report{Comment: append(comments, "Reloaded schedule on minion from schedule.conf."), Result: true}, s.merge(entries, false)
}

var functions = sync.OnceValue(func() function.Table {
	type skipJobArgs struct {
		skipArgs
		formatArgs
	}
	type postponeArgs struct {
		skipArgs
		NewTime string `salt:"required"`
		formatArgs
	}
	type statusArgs struct {
		nameArgs
		TimeFmt string `default:"'%Y-%m-%dT%H:%M:%S'"`
	}
	return function.Ours(function.Join(switches("enable", "Enabled"), switches("disable", "Disabled"), function.Table{
		"schedule.list":                function.Define("Lists the scheduled jobs.", (*scheduler).list),
		"schedule.build_schedule_item": function.Define("Returns the entry that schedule.add would add.", (*scheduler).buildItem),
		"schedule.add":                 function.Define("Adds a job to the schedule.", (*scheduler).add),
		"schedule.modify":              function.Define("Replaces a job of the schedule.", (*scheduler).modify),
		"schedule.delete":              function.Define("Removes a job from the schedule.", (*scheduler).delete),
		"schedule.purge":               function.Define("Removes all jobs but the pillar's.", (*scheduler).purge),
		"schedule.run_job":             function.Define("Runs a job now.", (*scheduler).runJob),
		"schedule.reload":              function.Define("Reads the pillar and the file schedule.conf again.", (*scheduler).reload),
		"schedule.skip_job": function.Define("Leaves out one run of a job.", func(s *scheduler, _ context.Context, a skipJobArgs) (manage.Report, error) {
			return s.shift(a.skipArgs, nil, a.TimeFmt)
		}),
		"schedule.postpone_job": function.Define("Moves one run of a job.", func(s *scheduler, _ context.Context, a postponeArgs) (manage.Report, error) {
			return s.shift(a.skipArgs, &a.NewTime, a.TimeFmt)
		}),
		"schedule.save": function.Define("Saves the jobs that are not the pillar's.", func(s *scheduler, _ context.Context, a howArgs) (manage.Report, error) {
			if a.Test {
				return manage.Done("Schedule would be saved."), nil
			} else if s.place.File == "" {
				return manage.Report{}, errors.New("the minion has no folder")
			}
			return manage.Done("Schedule (non-pillar items) saved."), s.merge(nil, true)
		}),
		"schedule.is_enabled": function.Simple("Returns a job, or says whether the schedule is enabled.", func(s *scheduler, _ context.Context, a struct{ Name string }) payload.Raw {
			all := s.listing(listArgs{ShowDisabled: true})
			if a.Name != "" {
				return values.Overlay(values.With(nil, a.Name, values.Overlay()), all).Get(a.Name)
			}
			return values.Overlay(values.With(nil, "enabled", payload.Bool(true)), all).Get("enabled")
		}),
		"schedule.job_status": function.Define("Returns a job with its last and its next time.", func(s *scheduler, _ context.Context, a statusArgs) (payload.Raw, error) {
			return s.status(a.Name, a.TimeFmt)
		}),
		"schedule.show_next_fire_time": function.Define("Says when a job runs next.", func(s *scheduler, _ context.Context, a nameArgs) (payload.Raw, error) {
			status, err := s.status(a.Name, clock.ISO)
			return new(payload.Builder).Bool("result", true).Raw("next_fire_time", status.Get("_next_fire_time")).Build(), err
		}),
	}))
})
