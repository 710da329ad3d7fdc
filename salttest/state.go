package salttest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/masterless"
	"github.com/saltwire/saltwire/minion/state"
	"github.com/saltwire/saltwire/payload"
)

// StateResult is how one state of a run has ended.
type StateResult struct {
	ID      string `json:"__id__"`
	Comment string
	Failed  bool `json:"-"`
	// Changes is a map, which is empty if the state has found nothing to change.
	Changes payload.Raw
}

// States applies the text of an SLS file, with states of your own, on a minion that needs no master.
// Its methods fail the test if the run cannot start, as for an unknown argument.
type States struct {
	// Minion takes functions of your own, through [minion.Handle].
	Minion *minion.Minion
	// Files are those under salt://. Pillar is a map or a struct.
	Files  fstest.MapFS
	Pillar any

	t TB
}

// NewStates makes the minion. It has no HostAccess, so of the built-in states only those of test are there.
func NewStates(t TB, states ...state.State) *States {
	t.Helper()
	s := &States{t: t, Files: fstest.MapFS{}}
	var err error
	s.Minion, err = minion.New(minion.Config{
		ID: "minion", GrainSources: minion.GrainSources{NoCore: true},
		Modules: []minion.Module{state.Module(states...), masterless.From(fileserver.FS(s.Files), nil)},
	})
	if err != nil {
		t.Fatalf("salttest: %v", err)
	}
	return s
}

// Apply returns the results in the order in which the states have run.
func (s *States) Apply(sls string) []StateResult {
	s.t.Helper()
	return s.run(sls, false)
}

// DryRun is [States.Apply] with test=True.
func (s *States) DryRun(sls string) []StateResult {
	s.t.Helper()
	return s.run(sls, true)
}

// Converge fails the test unless the states behave as Salt's should. Two dry runs must foresee changes of the same states as the
// run after them makes, and another run must then change nothing. No state may fail. It returns the results of the first real run.
func (s *States) Converge(sls string) []StateResult {
	s.t.Helper()
	changed := func(when string, results []StateResult) (ids []string) {
		s.t.Helper()
		for _, r := range results {
			if r.Failed {
				s.t.Fatalf("salttest: the state %s has failed in %s: %s", r.ID, when, r.Comment)
			} else if r.Changes.Truthy() {
				ids = append(ids, r.ID)
			}
		}
		return ids
	}
	foreseen, again := changed("a dry run", s.DryRun(sls)), changed("a second dry run", s.DryRun(sls))
	results := s.Apply(sls)
	if made := changed("the first run", results); !slices.Equal(foreseen, made) || !slices.Equal(again, made) {
		s.t.Fatalf("salttest: two dry runs have foreseen changes of %v and %v, and the run after them has changed %v", foreseen, again, made)
	}
	if left := changed("the second run", s.Apply(sls)); left != nil {
		s.t.Fatalf("salttest: a second run has changed %v again", left)
	}
	return results
}

func (s *States) run(sls string, dry bool) []StateResult {
	s.t.Helper()
	// Each text has a name of its own, as a file's hash is kept while its size and time stay the same.
	name := fmt.Sprint("salttest", len(s.Files))
	s.Files[name+".sls"] = &fstest.MapFile{Data: []byte(sls)}
	call, err := job.NewCall("state.apply", []any{name}, map[string]any{"test": dry, "pillar": s.Pillar})
	var result minion.Result
	if err == nil {
		result, err = s.Minion.Invoke(context.Background(), call)
	}
	value, _ := result.Value.(payload.Raw)
	if err != nil {
		s.t.Fatalf("salttest: %v", err)
	} else if value.Kind() != payload.KindMap {
		s.t.Fatalf("salttest: %s", strings.Join(value.Strings(), "\n"))
	}
	var entries []payload.Raw
	for _, entry := range value.Fields() {
		if entry.Kind() == payload.KindMap {
			entries = append(entries, entry)
		}
	}
	number := func(entry payload.Raw) int { n, _ := entry.Get("__run_num__").Int(); return int(n) }
	slices.SortFunc(entries, func(a, b payload.Raw) int { return number(a) - number(b) })
	results := make([]StateResult, len(entries))
	for i, entry := range entries {
		if err := entry.Decode(&results[i]); err != nil {
			s.t.Fatalf("salttest: %v", err)
		}
		succeeded, isKnown := entry.Get("result").Bool()
		results[i].Failed = isKnown && !succeeded
	}
	return results
}
