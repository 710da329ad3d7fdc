package plugins_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/plugins"
	"github.com/saltwire/saltwire/salttest"
)

func load(t *testing.T, text string) error {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "master"), []byte("root_dir: "+dir+"\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := master.LoadConfig(dir, nil, plugins.Module())
	return err
}

func TestWithoutSaltEachOptionIsRefusedByName(t *testing.T) {
	for option, value := range map[string]string{
		"engines": "[test]", "schedule": "{a: {function: b.c}}", "master_tops": "{ext_nodes: x}", "runner_dirs": "[/srv/runners]", "eauth_acl_module": "own",
		"master_job_cache": "mysql", "ext_job_cache": "mysql", "event_return": "[mysql]", "external_auth.pam": "",
	} {
		line := option + ": " + value
		if option == "external_auth.pam" {
			line = "external_auth: {pam: {ann: ['.*']}}"
		}
		if err := load(t, line+"\nsaltwire: {salt_python: /no/python}"); strings.Count(fmt.Sprint(err), option+": not supported: it needs Salt") != 1 {
			t.Errorf("%s: %v", line, err)
		}
		if err := load(t, line+"\nsaltwire: {salt_python: /no/python, ignore: ["+option+"]}"); err != nil {
			t.Errorf("%s, ignored: %v", line, err)
		}
	}
}

func TestWithoutSaltAMissingRunnerFails(t *testing.T) {
	fleet := salttest.Config{Master: func(cfg *master.Config) { cfg.Modules = []master.Module{plugins.Config{Python: "/no/python"}.Module()} }}.New(t)
	if _, err := fleet.Client.Runner(t.Context(), job.Command{Fun: "state.orchestrate"}); !strings.Contains(fmt.Sprint(err), "not available, and Salt does not start") {
		t.Errorf("got %v", err)
	}
}
