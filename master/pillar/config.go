package pillar

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Config describes a Tree.
type Config struct {
	// Roots lists each environment's folders (Salt's pillar_roots). Top files are read in this order, but that of base first.
	Roots []Root
	// Nodegroups are the named targets that top files may use.
	Nodegroups target.Nodegroups
	// Options are other options of Salt's master, by their names there: such as
	// pillar_merge_lists, pillar_source_merging_strategy and ext_pillar. Templates see them as opts.
	Options payload.Map

	// Python is the interpreter that has Salt. The default is that of Salt's own
	// packages, else that of the salt-call on the PATH, else python3.
	Python string
	// Workers bounds the processes that run Salt's compiler. They start when they
	// are needed. The default is the number of processors, from 2 to 4.
	// One minion occupies one at most, and the minions whose last pillar hung share half of them.
	Workers int
	// Timeout bounds the making of a pillar in Go, the wait for Salt's compiler, its run, and the externals, each
	// on its own. The default is 3 minutes.
	Timeout time.Duration
	// Logger, which may be nil, is told why a pillar has errors, and what templates log. At the debug
	// level it is told of each pillar whether it needed Salt, and why.
	Logger *slog.Logger
}

// Root is the folders of one environment. The first that has a file wins. The
// environment "__env__" serves all others, with that word in its folders replaced by their names.
type Root struct {
	Env  string
	Dirs []string
	// FS, if set, is searched after Dirs. Salt's compiler cannot read it, so a tree that has one never uses that.
	FS fs.FS
}

// settings are the options that bear on putting the files together.
type settings struct {
	options            payload.Raw
	top                string
	encrypted          [][]string
	saltEnv, pillarEnv string
	envOrder           []string
	strategy           string
	ignore             ignoreRules
	gitEntries         int

	joinLists, includesWin, pillarEnvFromSaltEnv, showCauses bool
	// saltOnly names an option that only Salt's compiler honours, if one is set.
	saltOnly string
}

func readSettings(options payload.Raw) settings {
	text := func(name string) string { s, _ := options.Get(name).Text(); return s }
	on := func(name string) bool { return options.Get(name).Truthy() }
	s := settings{
		options: options,
		top:     strings.TrimPrefix(strings.TrimPrefix(cmp.Or(text("state_top"), "top.sls"), "salt://"), "/"),
		saltEnv: cmp.Or(text("saltenv"), text("environment")), pillarEnv: text("pillarenv"),
		envOrder: options.Get("env_order").Strings(), strategy: cmp.Or(text("pillar_source_merging_strategy"), "smart"),
		includesWin: on("pillar_includes_override_sls"), pillarEnvFromSaltEnv: on("pillarenv_from_saltenv"),
		showCauses: options.Get("pillar_safe_render_error") != nil && !on("pillar_safe_render_error"),
	}
	s.ignore = readIgnoreRules(options)
	s.joinLists = on("pillar_merge_lists") && s.strategy != "none"
	var ok bool
	if s.encrypted, ok = readDecryption(options); !ok {
		s.saltOnly = "decrypt_pillar"
	}
	if s.gitEntries, ok = readGitEntries(options); !ok {
		s.saltOnly = "ext_pillar"
	}
	for name := range strings.FieldsSeq("ext_pillar_first pillar_opts pillar") {
		if on(name) {
			s.saltOnly = name
		}
	}
	if strings.Contains(text("renderer"), "yamlex") { // which changes how all files merge
		s.saltOnly = "renderer"
	}
	if !slices.Contains([]string{"smart", "recurse", "overwrite", "none"}, s.strategy) {
		s.saltOnly = "pillar_source_merging_strategy"
	}
	return s
}

// saltOptions returns the whole configuration as Salt's compiler takes it.
func (c Config) saltOptions() (payload.Raw, error) {
	options, err := payload.Marshal(c.Options)
	if err != nil {
		return nil, fmt.Errorf("pillar options: %w", err)
	}
	if c.Workers < 0 || c.Timeout < 0 {
		return nil, errors.New("the number of pillar workers or their timeout is negative")
	}
	var roots, groups payload.Builder
	for i, root := range c.Roots {
		if root.Env == "" || slices.ContainsFunc(c.Roots[:i], func(r Root) bool { return r.Env == root.Env }) {
			return nil, fmt.Errorf("pillar environment %q is unnamed or given twice", root.Env)
		}
		roots.Raw(root.Env, payload.Texts(root.Dirs))
	}
	for name, words := range c.Nodegroups {
		groups.Raw(name, payload.Texts(words))
	}
	return new(payload.Builder).Copy(options, "pillar_roots", "nodegroups").
		Raw("pillar_roots", roots.Build()).Raw("nodegroups", groups.Build()).Build(), nil
}
