package saltconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
)

// Role is a kind of daemon.
type Role string

// The roles. A syndic has no file of its own: it reads those of the other two.
const (
	Master Role = "master"
	Minion Role = "minion"
	Syndic Role = "syndic"
)

// ownOptions returns the keys that the saltwire section of a role's file may have.
func ownOptions(role Role) []string {
	if role == Minion {
		return []string{"event_framing", "health_addr", "ignore", "salt_call"}
	}
	return []string{
		"api_health_addr", "api_max_calls", "api_max_streams", "event_framing", "event_queue_bytes", "git_known_hosts", "health_addr", "ignore", "layout",
		"ldap_ca_file", "link_targets", "memory_bytes", "nats", "pillar_workers", "salt_python", "syndic_health_addr", "syndics",
	}
}

// Load reads the file of Master or Minion in dir, and the files that it includes.
func Load(dir string, role Role) (*Config, error) {
	file, err := filepath.Abs(filepath.Join(dir, string(role)))
	if err != nil {
		return nil, err
	}
	l := loader{sources: map[string][]string{}}
	values, err := l.read(file)
	absent := errors.Is(err, fs.ErrNotExist)
	if absent {
		values = new(py.Dict)
	} else if err != nil {
		return nil, err
	}
	steps := [][]string{{string(role) + ".d/*.conf"}, patterns(values, "include")}
	if values.Has("default_include") {
		steps[0] = patterns(values, "default_include")
	}
	for _, step := range steps {
		later := loader{sources: map[string][]string{}}
		included, err := later.include(step, []string{file})
		if err != nil {
			return nil, err
		}
		values.Update(included)
		maps.Copy(l.sources, later.sources)
	}
	if absent && values.Len() == 0 {
		return nil, fmt.Errorf("no configuration of a %s: %w", role, err)
	}
	raw, err := py.Encode(values)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	c := &Config{values: raw, shared: &shared{role: role, file: file, sources: l.sources}}
	c.top = c
	own := c.Saltwire()
	for _, name := range own.Names() {
		if !slices.Contains(ownOptions(role), name) {
			own.Errorf(name, "unknown option; the known ones are %s", strings.Join(ownOptions(role), ", "))
		}
	}
	if err := c.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

func patterns(values *py.Dict, name string) []string {
	if raw, _ := py.Encode(values.Get(name)); raw.Truthy() { // an error shows when all is encoded
		return raw.Strings()
	}
	return nil
}

// loader notes which files set each option.
type loader struct{ sources map[string][]string }

func (l loader) read(file string) (*py.Dict, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	values, err := saltyaml.LoadMap(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	for key := range values.All() {
		name := keyName(py.ToRaw(key))
		l.sources[name] = append(l.sources[name], file)
	}
	return values, nil
}

// include merges the files that the last of chain names.
func (l loader) include(globs, chain []string) (*py.Dict, error) {
	merged, from := new(py.Dict), chain[len(chain)-1]
	for _, glob := range globs {
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(glob, "~/") {
			glob = filepath.Join(home, glob[2:])
		}
		if !filepath.IsAbs(glob) {
			glob = filepath.Join(filepath.Dir(from), glob)
		}
		files, err := Glob(glob)
		if err != nil {
			return nil, fmt.Errorf("%s: include: %w", from, err)
		}
		for _, file := range files {
			if slices.Contains(chain, file) {
				return nil, fmt.Errorf("%s: including %s leads in a circle", from, file)
			}
			values, err := l.read(file)
			if err != nil {
				return nil, err
			}
			nested, err := l.include(patterns(values, "include"), append(slices.Clip(chain), file))
			if err != nil {
				return nil, err
			}
			values.Update(nested)
			if err := py.Try(func() { merged.Merge(values, true) }); err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
		}
	}
	return merged, nil
}
