package pillar

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/payload"
)

// plainOptions are those of Salt's own that it hands to templates as they are written, with their defaults.
var plainOptions = map[string]py.Value{
	"test": false, "renderer": "jinja|yaml", "transport": "zeromq", "interface": "0.0.0.0", "publish_port": int64(4505), "ret_port": int64(4506),
	"hash_type": "sha256", "ipv6": nil, "auto_accept": false, "order_masters": false, "failhard": false, "root_dir": "/",
	"pillar_merge_lists": false, "pillar_source_merging_strategy": "smart", "pillar_includes_override_sls": false,
	"pillar_safe_render_error": true, "pillar_opts": false,
}

// runtimeOptions are those that Salt's master adds from its command line, or for itself.
const runtimeOptions = "config_dir saltfile daemon version versions_report selected_output_option saltwire gpg_keydir"

var masterOptions = sync.OnceValue(func() []saltconfig.Option { return saltconfig.Options(saltconfig.Master) })

// option returns what a template finds in opts. Salt works many of its own options out, and only it can tell those.
func (c *compilation) option(name string) (py.Value, bool, error) {
	given := c.options.Get(name)
	switch name {
	case "minion_id":
		return c.request.Minion, true, nil
	case "file_client":
		return "local", true, nil
	case "__role":
		return "master", true, nil
	case "__cli":
		return "salt-master", true, nil
	case "saltenv":
		return textOrNone(cmp.Or(c.request.SaltEnv, c.saltEnv)), true, nil
	case "pillarenv":
		return textOrNone(c.only), true, nil
	case "pillar_roots":
		return c.rootsOption(), true, nil
	}
	usual, isPlain := plainOptions[name]
	_, isSalts := saltconfig.Find(masterOptions(), name)
	switch {
	case bytes.Contains(given, []byte("sdb://")):
	case isPlain && given == nil && name != "root_dir":
		return usual, true, nil
	case given != nil && (isPlain || name == "conf_file" || name == "gpg_keydir"), name == "pillar_raise_on_missing",
		!isSalts && !strings.HasPrefix(name, "_") && !slices.Contains(strings.Fields(runtimeOptions), name):
		return py.FromRaw(given), given != nil, nil
	}
	return nil, false, py.Decline("the option %s in opts", name)
}

func textOrNone(s string) py.Value {
	if s == "" {
		return nil
	}
	return s
}

func (c *compilation) rootsOption() py.Value {
	roots := new(py.Dict)
	add := func(env *environment) {
		dirs := py.NewList()
		for _, folder := range env.folders {
			dirs.Items = append(dirs.Items, folder.dir)
		}
		roots.Set(env.name, dirs)
	}
	for _, root := range c.roots {
		if c.configured(root.Env) {
			add(c.env(root.Env))
		}
	}
	for _, env := range c.envs {
		if len(env.folders) > 0 {
			add(env)
		}
	}
	return roots
}

// extensionsDir is the folder from which Salt's master loads a site's own Python.
func extensionsDir(options payload.Raw) string {
	text := func(name string) string { s, _ := options.Get(name).Text(); return s }
	dir := cmp.Or(text("extension_modules"), filepath.Join(cmp.Or(text("cachedir"), "/var/cache/salt/master"), "extmods"))
	if root := filepath.Clean(cmp.Or(text("root_dir"), "/")); !strings.HasPrefix(dir, root+"/") {
		return filepath.Join(root, dir)
	}
	return dir
}
