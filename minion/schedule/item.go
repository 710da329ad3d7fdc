package schedule

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/manage"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// listed are the keys of an entry that schedule.list shows.
const listed = `name maxrunning function splay range when once once_fmt returner jid_include args kwargs seconds minutes hours days enabled
	return_job metadata cron until after return_config return_kwargs run_on_start skip_during_range run_after_skip_range`

type listArgs struct {
	ShowAll      bool
	ShowDisabled bool `default:"true"`
	Where        payload.Raw
	ReturnYAML   bool `default:"true"`
	Offline      function.Lacking
}

// listing returns the entries as schedule.list shows them.
func (s *scheduler) listing(a listArgs) payload.Raw {
	var shown payload.Builder
	where, _ := a.Where.Text()
	for key, entry := range s.entries(where).Fields() {
		name := pytext.Str(key)
		if slices.Contains(settings, name) || entry.Kind() != payload.KindMap {
			shown.Entry(key, entry)
			continue
		}
		var fields payload.Builder
		for field, value := range values.Pick(values.Overlay(values.With(nil, "enabled", payload.Bool(true)), entry), strings.Fields(listed)).Fields() {
			if text, _ := value.Text(); text == "true" || text == "false" {
				value = payload.Bool(text == "true")
			}
			if !value.IsNil() {
				fields.Entry(field, value)
			}
		}
		if entry = fields.Build(); (a.ShowAll || !strings.HasPrefix(name, "__")) && (a.ShowDisabled || entry.Get("enabled").Truthy()) {
			shown.Entry(key, entry)
		}
	}
	return shown.Build()
}

// job returns one of them, or nil.
func (s *scheduler) job(name string) payload.Raw {
	return s.listing(listArgs{ShowAll: true, ShowDisabled: true}).Get(name)
}

func (s *scheduler) list(_ context.Context, a listArgs) (any, error) {
	if !a.ReturnYAML {
		return s.listing(a), nil
	}
	saved, err := s.place.Load(option)
	if err != nil {
		return nil, err
	}
	var marked payload.Builder
	for key, entry := range s.listing(a).Fields() {
		if entry.Kind() == payload.KindMap {
			entry = values.With(entry, "saved", payload.Bool(saved.Get(pytext.Str(key)) != nil))
		}
		marked.Entry(key, entry)
	}
	return manage.YAML(option, marked.Build())
}

// itemArgs describe a job.
type itemArgs struct {
	jobArgs
	Kwargs payload.Raw `salt:"kwargs"`
}

// conflict returns Salt's words for times that do not go together, which differ between its functions.
func (a itemArgs) conflict(withInterval string) string {
	when, cron := a.Kwargs.Get("when") != nil, a.Kwargs.Get("cron") != nil
	if (when || cron) && values.Pick(a.Kwargs, []string{"seconds", "minutes", "hours", "days"}).Truthy() {
		return fmt.Sprintf(withInterval, `Unable to use "seconds", "minutes", "hours", or "days" with "when"`)
	} else if when && cron {
		return `Unable to use "when" and "cron" options together.  Ignoring.`
	}
	return ""
}

// build returns the entry, or else Salt's words for why there is none.
func (a itemArgs) build() (entry payload.Raw, why string, _ error) {
	args, kwargs := a.Kwargs.Get("job_args"), a.Kwargs.Get("job_kwargs")
	switch why = a.conflict(`%s or "cron" options.`); {
	case a.Name == "":
		return nil, "Job name is required.", nil
	case a.Kwargs.Get("function") == nil:
		return nil, "", function.Decline("function", "it is missing")
	case why != "":
		return nil, why, nil
	case args != nil && args.Kind() != payload.KindList:
		return nil, "job_args is not a list. please correct and try again.", nil
	case kwargs != nil && kwargs.Kind() != payload.KindMap:
		return nil, "job_kwargs is not a dict. please correct and try again.", nil
	}
	const copied = `function seconds minutes hours days return_job metadata maxrunning enabled jid_include splay range when once once_fmt cron
		returner after return_config return_kwargs until run_on_start skip_during_range`
	usual := new(payload.Builder).Optional("args", args).Optional("kwargs", kwargs).Int("maxrunning", 1).Text("name", a.Name).Bool("enabled", true).Bool("jid_include", true)
	return values.Overlay(usual.Build(), values.Pick(a.Kwargs, strings.Fields(copied))), "", nil
}

func (*scheduler) buildItem(_ context.Context, a itemArgs) (any, error) {
	entry, why, err := a.build()
	if why != "" {
		return manage.Failed("%s", why), nil
	}
	return entry, err
}

func (s *scheduler) add(_ context.Context, a itemArgs) (manage.Report, error) {
	entry, why, err := a.build()
	switch conflict := a.conflict(`Error: %s or "cron" options.`); {
	case s.job(a.Name) != nil:
		return manage.Failed("Job %s already exists in schedule.", a.Name).Changing("", ""), nil
	case conflict != "":
		return manage.Failed("%s", conflict).Changing("", ""), nil
	case slices.Contains(settings, a.Name) || strings.HasPrefix(a.Name, "__"):
		return manage.Report{}, function.Decline("name", "Salt keeps it for itself")
	case why != "" || err != nil:
		return manage.Failed("%s", why), err
	case a.Test:
		return manage.Done("Job: %s would be added to schedule.", a.Name).Changing("", ""), nil
	}
	return manage.Done("Added job: %s to schedule.", a.Name).Changing(a.Name, "added"), s.put(a.Name, entry, a.Persist)
}

func (s *scheduler) modify(_ context.Context, a itemArgs) (report manage.Report, err error) {
	old := s.job(a.Name)
	a.Kwargs = values.Overlay(values.With(nil, "function", old.Get("function")), a.Kwargs)
	entry, why, err := a.build()
	switch conflict := a.conflict(`Error: %s option.`); {
	case conflict != "":
		return manage.Failed("%s", conflict).Changing("", ""), nil
	case old.Kind() != payload.KindMap:
		return manage.Failed("Job %s does not exist in schedule.", a.Name).Changing("", ""), nil
	case why != "" || err != nil:
		return manage.Failed("%s", why), err
	case values.Equal(entry, old):
		return manage.Done("Job %s in correct state", a.Name).Changing("", ""), nil
	case a.Test:
		report = manage.Done("Job: %s would be modified in schedule.", a.Name)
	default:
		report, err = manage.Done("Modified job: %s in schedule.", a.Name), s.put(a.Name, entry, a.Persist)
	}
	report.Changes = values.With(nil, a.Name, new(payload.Builder).Raw("old", old).Raw("new", entry).Build())
	return report, err
}
