package minion

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/payload"
)

const blacklist, whitelist = "cmd_blacklist_glob", "cmd_whitelist_glob"

// rulesIn returns the entries of a pillar that restrict jobs.
func rulesIn(pillar payload.Raw) payload.Raw {
	rules := new(payload.Builder).Copy(pick(pillar, []string{"minion_blackout", "minion_blackout_whitelist", blacklist, whitelist}))
	// With pillar_opts the master's options are there, and Salt's modules look at them last.
	if inner := pick(pillar.Get("master"), []string{blacklist, whitelist}); inner.Truthy() {
		rules.Raw("master", inner)
	}
	return rules.Build()
}

// rules returns the restrictions of the pillars that count for a call. All of them hold.
func (m *Minion) rules(ctx context.Context) []payload.Raw {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pillarOf(ctx).rules
}

// checkBlackout refuses a function that the pillar or the grains forbid. Each has its own exceptions.
func (m *Minion) checkBlackout(ctx context.Context, fun string) error {
	forbids := func(data payload.Raw) bool {
		return data.Get("minion_blackout").Truthy() && !slices.Contains(data.Get("minion_blackout_whitelist").Strings(), fun)
	}
	if fun == "saltutil.refresh_pillar" || !forbids(m.Grains()) && !slices.ContainsFunc(m.rules(ctx), forbids) {
		return nil
	}
	return worded(fmt.Sprintf("ERROR executing '%s': Minion in blackout mode. Set 'minion_blackout' to False in pillar or grains "+
		"to resume operations. Only saltutil.refresh_pillar allowed in blackout mode.", fun))
}

// A commandFilter is one of the two lists of globs.
type commandFilter struct {
	Name  string
	Globs []string
}

// commandFilters finds each list where Salt does: in the file, else the grains, else the pillar.
func (m *Minion) commandFilters(ctx context.Context) (filters []commandFilter, _ error) {
	for _, rules := range slices.Concat(m.rules(ctx), []payload.Raw{nil}) {
		options := overlay(rules.Get("master"), rules, m.Grains(), m.cfg.file.filters)
		for _, name := range []string{blacklist, whitelist} {
			if globs := options.Get(name); !areGlobs(globs) {
				return nil, fmt.Errorf("no command is permitted, as %s is not a list of texts", name)
			} else if globs.Truthy() {
				filters = append(filters, commandFilter{name, globs.Strings()})
			}
		}
	}
	return filters, nil
}

// areGlobs refuses a lone text: Salt takes each of its letters for a glob, so that "ls *" lets everything through.
func areGlobs(value payload.Raw) bool {
	return !value.Truthy() || value.Kind() == payload.KindList && !slices.ContainsFunc(slices.Collect(value.Items()), func(v payload.Raw) bool { return !isText(v) })
}

func (m *Minion) checkCommand(ctx context.Context, command string) error {
	filters, err := m.commandFilters(ctx)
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

func (m *Minion) rulesFile() string {
	return filepath.Join(m.cfg.CacheDir, "saltwire", "restrictions", m.cfg.ID)
}

// restoreRules takes a file that cannot be read for a blackout, which lasts until there is a whole pillar.
func (m *Minion) restoreRules() {
	if m.cfg.CacheDir == "" {
		return
	}
	var saved savedRules
	data, err := os.ReadFile(m.rulesFile())
	if errors.Is(err, fs.ErrNotExist) {
		return
	} else if err == nil {
		err = payload.Raw(data).Decode(&saved)
	}
	if err == nil && saved.Version != 1 {
		err = fmt.Errorf("its version is %d", saved.Version)
	}
	if err != nil {
		m.log.Warn("the saved restrictions cannot be read, so only a whole pillar lets jobs run", "file", m.rulesFile(), "error", err)
	}
	for _, p := range m.pillars {
		if p.rules = saved.Rules[p.master]; err != nil {
			p.rules = []payload.Raw{new(payload.Builder).Bool("minion_blackout", true).Build()}
		}
	}
}

func (m *Minion) saveRules(ctx context.Context) {
	if m.cfg.CacheDir == "" {
		return
	}
	m.saving.Lock()
	defer m.saving.Unlock()
	saved := savedRules{Version: 1, Rules: map[string][]payload.Raw{}}
	m.mu.Lock()
	for _, p := range m.pillars {
		saved.Rules[p.master] = p.rules
	}
	m.mu.Unlock()
	data, err := payload.Marshal(saved)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(m.rulesFile()), 0o700)
	}
	if err == nil {
		err = atomicfile.WriteSynced(m.rulesFile(), data, 0o600)
	}
	if err != nil {
		m.log.ErrorContext(ctx, "the pillar's restrictions are not saved for a restart", "error", err)
	}
}

func sameValue(a, b payload.Raw) bool { return bytes.Equal(a, b) }

// isCommand reports whether the filters are meant for a function.
func isCommand(fun string) bool { return strings.HasPrefix(fun, "cmd.") }
