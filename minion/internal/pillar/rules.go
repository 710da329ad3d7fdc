package pillar

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

const blacklist, whitelist = "cmd_blacklist_glob", "cmd_whitelist_glob"

// rulesIn returns the entries of a pillar that restrict jobs.
func rulesIn(pillar payload.Raw) payload.Raw {
	rules := new(payload.Builder).Copy(values.Pick(pillar, []string{"minion_blackout", "minion_blackout_whitelist", blacklist, whitelist}))
	// With pillar_opts the master's options are there, and Salt's modules look at them last.
	if inner := values.Pick(pillar.Get("master"), []string{blacklist, whitelist}); inner.Truthy() {
		rules.Raw("master", inner)
	}
	return rules.Build()
}

// CheckBlackout refuses a function that the pillar or the grains forbid. Each has its own exceptions.
func (s *Store) CheckBlackout(ctx context.Context, fun string) error {
	forbids := func(data payload.Raw) bool {
		return data.Get("minion_blackout").Truthy() && !slices.Contains(data.Get("minion_blackout_whitelist").Strings(), fun)
	}
	if fun == "saltutil.refresh_pillar" || !forbids(s.Grains.All()) && !slices.ContainsFunc(s.held(ctx).rules, forbids) {
		return nil
	}
	return function.Worded(fmt.Sprintf("ERROR executing '%s': Minion in blackout mode. Set 'minion_blackout' to False in pillar or grains "+
		"to resume operations. Only saltutil.refresh_pillar allowed in blackout mode.", fun))
}

// A CommandFilter is one of the two lists of globs.
type CommandFilter struct {
	Name  string
	Globs []string
}

// CommandFilters finds each list where Salt does: in the file, else the grains, else the pillar.
func (s *Store) CommandFilters(ctx context.Context) (filters []CommandFilter, _ error) {
	for _, rules := range slices.Concat(s.held(ctx).rules, []payload.Raw{nil}) {
		options := values.Overlay(rules.Get("master"), rules, s.Grains.All(), s.Filters)
		for _, name := range []string{blacklist, whitelist} {
			if globs := options.Get(name); !areGlobs(globs) {
				return nil, fmt.Errorf("no command is permitted, as %s is not a list of texts", name)
			} else if globs.Truthy() {
				filters = append(filters, CommandFilter{name, globs.Strings()})
			}
		}
	}
	return filters, nil
}

// areGlobs refuses a lone text: Salt takes each of its letters for a glob, so that "ls *" lets everything through.
func areGlobs(value payload.Raw) bool {
	return !value.Truthy() || value.Kind() == payload.KindList && !slices.ContainsFunc(slices.Collect(value.Items()), func(v payload.Raw) bool { return !values.IsText(v) })
}

// CheckCommand refuses a command that a filter forbids.
func (s *Store) CheckCommand(ctx context.Context, command string) error {
	filters, err := s.CommandFilters(ctx)
	for _, f := range filters {
		if listed := slices.ContainsFunc(f.Globs, func(glob string) bool { return match.Glob(glob, command) }); listed == (f.Name == blacklist) {
			return errors.New(`The shell command "` + command + `" is not permitted`)
		}
	}
	return err
}

// savedRules is the file that carries the restrictions over a restart, in case the first pillar after it has errors.
type savedRules struct {
	Version int
	// Rules are by the address of the master. With failover there is one entry, under an empty name.
	Rules map[string][]payload.Raw
}

func (s *Store) rulesFile() string {
	return filepath.Join(s.CacheDir, "saltwire", "restrictions", s.ID)
}

// restoreRules takes a file that cannot be read for a blackout, which lasts until there is a whole pillar.
func (s *Store) restoreRules() {
	if s.CacheDir == "" {
		return
	}
	var saved savedRules
	data, err := os.ReadFile(s.rulesFile())
	if errors.Is(err, fs.ErrNotExist) {
		return
	} else if err == nil {
		err = payload.Raw(data).Decode(&saved)
	}
	if err == nil && saved.Version != 1 {
		err = fmt.Errorf("its version is %d", saved.Version)
	}
	if err != nil {
		s.Host.Log.Warn("the saved restrictions cannot be read, so only a whole pillar lets jobs run", "file", s.rulesFile(), "error", err)
	}
	for _, p := range s.pillars {
		if p.rules = saved.Rules[p.master]; err != nil {
			p.rules = []payload.Raw{new(payload.Builder).Bool("minion_blackout", true).Build()}
		}
	}
}

func (s *Store) saveRules(ctx context.Context) {
	if s.CacheDir == "" {
		return
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	saved := savedRules{Version: 1, Rules: map[string][]payload.Raw{}}
	s.mu.Lock()
	for _, p := range s.pillars {
		saved.Rules[p.master] = p.rules
	}
	s.mu.Unlock()
	data, err := payload.Marshal(saved)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(s.rulesFile()), 0o700)
	}
	if err == nil {
		err = atomicfile.WriteSynced(s.rulesFile(), data, 0o600)
	}
	if err != nil {
		s.Host.Log.ErrorContext(ctx, "the pillar's restrictions are not saved for a restart", "error", err)
	}
}

func sameValue(a, b payload.Raw) bool { return bytes.Equal(a, b) }

// LoadOptions reads them, apart from Excused.
func LoadOptions(c *saltconfig.Config) Options {
	var filters payload.Builder
	for _, name := range []string{blacklist, whitelist} {
		if filters.Optional(name, c.Raw(name)); !areGlobs(c.Raw(name)) {
			c.Errorf(name, "want a list of texts")
		}
	}
	return Options{
		EnvFromSaltEnv: c.Bool("pillarenv_from_saltenv", false), MergeLists: c.Bool("pillar_merge_lists", false),
		RaiseOnMissing: c.Bool("pillar_raise_on_missing", false), Filters: filters.Build(),
	}
}
