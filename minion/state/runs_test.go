package state_test

import (
	"fmt"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/masterless"
	"github.com/saltwire/saltwire/minion/state"
)

func TestTopFilesOfSeveralEnvironments(t *testing.T) {
	dir := t.TempDir()
	saltlab.WriteFiles(t, dir, files{
		"base/top.sls": "base: {'*': [a]}\ndev: {'*': [b]}\nqa: {'*': [c], 'other': [d]}", "dev/top.sls": "dev: {'*': [e, b]}\nbase: {'*': [f]}", "qa/a.sls": "",
	})
	for options, want := range map[string]string{
		"":                                     `{"base":["a"],"dev":["b"],"qa":["c"]}`,
		"top_file_merging_strategy: same":      `{"base":["a"],"dev":["e","b"],"qa":["c"]}`,
		"top_file_merging_strategy: merge_all": `{"base":["a","f"],"dev":["b","e"],"qa":["c"]}`,
		"env_order: [dev, mars]":               `{"dev":["e","b"]}`,
		"state_top_saltenv: qa":                `{}`,
		"saltenv: base":                        `{"base":["a"]}`,
	} {
		saltlab.WriteFiles(t, dir, files{"minion": fmt.Sprintf(
			"id: m\nmaster: 127.0.0.1\nroot_dir: %s\nfile_client: local\npillar_roots: {}\nfile_roots: {base: [%[1]s/base], dev: [%[1]s/dev], qa: [%[1]s/qa]}\n%s", dir, options)})
		cfg, err := minion.LoadConfig(dir, nil, state.Module(), masterless.Module())
		check(t, err)
		cfg.GrainSources.NoCore = true
		m, err := minion.New(cfg)
		check(t, err)
		if r, err := m.Invoke(t.Context(), job.Call{Fun: "state.show_top"}); fmt.Sprint(r.Value) != want {
			t.Errorf("%q gives %v, %v", options, r.Value, err)
		}
	}
}
