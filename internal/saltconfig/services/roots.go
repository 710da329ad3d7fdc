package services

import (
	"slices"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
)

// Files reads file_roots and the options of the file server.
func Files(c *saltconfig.Config) fileserver.Config {
	config := fileserver.Config{
		Envs:           map[string][]fileserver.Root{},
		HashType:       c.HashType(),
		IgnoreRegexps:  c.Strings("file_ignore_regex"),
		IgnoreGlobs:    c.Strings("file_ignore_glob"),
		LinkTargets:    c.Saltwire().Strings("link_targets"),
		SkipLinkedDirs: !c.Bool("fileserver_followsymlinks", true),
		HideLinks:      c.Bool("fileserver_ignoresymlinks", false),
	}
	for _, root := range roots(c, "file_roots", "/srv/salt", "/srv/spm/salt") {
		config.Envs[root.Env] = []fileserver.Root{}
		for _, dir := range root.Dirs {
			config.Envs[root.Env] = append(config.Envs[root.Env], fileserver.Root{Dir: dir})
		}
	}
	return config
}

// Pillar reads pillar_roots, and passes all options on for Salt's compiler.
func Pillar(c *saltconfig.Config) pillar.Config {
	config := pillar.Config{
		Roots:      roots(c, "pillar_roots", "/srv/pillar", "/srv/spm/pillar"),
		Nodegroups: c.Nodegroups(),
		Python:     c.Saltwire().String("salt_python", ""),
		Workers:    c.Saltwire().Int("pillar_workers", 0),
	}
	if err := c.All().Decode(&config.Options); err != nil {
		c.Errorf("pillar_roots", "%w", err)
	}
	config.Options.Set("conf_file", c.File())
	if sources := c.Raw("ext_pillar"); sources.Kind() == payload.KindList && c.Ignored("ext_pillar") {
		// What is refused is git_pillar, so the other sources stay.
		isGit := func(source payload.Raw) bool { return source.Get("git") != nil }
		config.Options.Set("ext_pillar", payload.List(slices.DeleteFunc(slices.Collect(sources.Items()), isGit)...))
	}
	return config
}

// roots expands globs once, as Salt does at its start.
func roots(c *saltconfig.Config, option string, base ...string) []pillar.Root {
	if !c.Has(option) {
		return []pillar.Root{{Env: "base", Dirs: base}}
	}
	var roots []pillar.Root
	section := c.Sub(option)
	for _, env := range section.Names() {
		root := pillar.Root{Env: env}
		for _, dir := range section.Strings(env) {
			dirs := []string{dir}
			if !match.IsLiteral(dir) {
				var err error
				if dirs, err = saltconfig.Glob(dir); err != nil {
					section.Errorf(env, "%w", err)
				}
			}
			root.Dirs = append(root.Dirs, dirs...)
		}
		roots = append(roots, root)
	}
	return roots
}
