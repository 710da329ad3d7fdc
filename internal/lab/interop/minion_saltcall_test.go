//go:build salt

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
)

// checkHandOver runs states with each release's salt-call, and the rest with the latest.
func (w twins) checkHandOver(t *testing.T, release string) {
	t.Parallel()
	id := "full" + release[:4]
	node := w.lab.NewMinionFor(t, release, id, saltlab.Options{
		"mine_enabled": false, "saltwire": saltlab.Options{"salt_call": filepath.Join(saltlab.Bin(t, release), "salt-call")},
	})
	runMinion(t, node, func(cfg *minion.Config) {
		cfg.Grains = map[string]any{}
		if release == saltlab.V3007 { // which salt-call cannot see
			cfg.Grains["cmd_whitelist_glob"] = []string{"echo *"}
		}
	}).await(t)
	request := func(fun string, kwargs any, args ...any) job.Request {
		return job.Request{Target: target.List(id), Fun: fun, Args: args, Kwargs: kwargs}
	}
	run := func(fun string, kwargs any, args ...any) job.Return {
		return w.gather(t, request(fun, kwargs, args...), id)[id]
	}
	progress, err := w.Subscribe(t.Context(), "salt/job/*/prog/"+id+"/*")
	if err != nil {
		t.Fatal(err)
	}
	defer progress.Close()
	r := run("state.apply", map[string]any{"pillar": map[string]string{"word": "w"}}, "fails")
	if r.Retcode != 2 || r.Out != "highstate" || r.Value.Get("test_|-w_|-w_|-fail_without_changes") == nil {
		t.Errorf("state.apply: %s", r.Raw)
	}
	if e, err := progress.Next(withPatience(t)); err != nil || e.Tag != "salt/job/"+r.JID+"/prog/"+id+"/0" {
		t.Errorf("the progress of %s is %s, %v", r.JID, e.Tag, err)
	}
	if release == saltlab.V3007 {
		if r := run("cmd.shell", nil, "true"); r.Success || !strings.Contains(r.Value.String(), "cmd_whitelist_glob") {
			t.Errorf("a command that the minion's own list forbids: %s", r.Value)
		}
	}
	if release != saltlab.Latest {
		return
	}
	odd := []any{"12", "--local", "a\n#b é\\", "", nil, 1000.0, payload.Map{{Key: 5, Value: "yes"}}, []byte("\xff")}
	if got := run("test.arg_type", nil, odd...).Value.Get("args").String(); strings.Count(got, "'str'") != 4 || !strings.Contains(got, "'bytes'") {
		t.Errorf("the arguments' types: %s", got)
	}
	// Ours declines a list for a key, so this is Salt's function.
	if got, want := run("pillar.get", nil, []string{"nope"}, odd).Value, payload.Normalize(packed(t, odd)); string(payload.Normalize(got)) != string(want) {
		t.Errorf("values came back as %s", got)
	}
	if r := run("cmd.run", map[string]any{"umask": "027"}, "echo forbidden"); r.Value.String() != `"ERROR: The shell command \"echo forbidden\" is not permitted"` {
		t.Errorf("a forbidden command: %s", r.Value)
	}
	if r := run("no.such", nil); r.Success || r.Value.String() != `"'no.such' is not available."` {
		t.Errorf("a missing function: %s", r.Raw)
	}
	if got := run("sys.list_functions", nil, "state.apply", "test.ping").Value.String(); got != `["state.apply","test.ping"]` {
		t.Errorf("the functions: %s", got)
	}

	// A queued state run waits for the one before it, and then runs. The first lasts until the second is there.
	dir := saltlab.TempDir(t)
	script := "touch $0/begun; for i in $(seq 600); do ls $1/state_queue/* $1/*/state_queue/* $1/*/*/state_queue/* 2>&- | grep -q . && break; sleep 0.1; done; touch $0/ended"
	if _, err := w.Client.Publish(t.Context(), request("state.single", nil, "cmd.run", "sh -c '"+script+"' "+dir+" "+node.CacheDir)); err != nil {
		t.Fatal(err)
	}
	saltlab.Await(t, "the first run", func() bool { _, err := os.Stat(dir + "/begun"); return err == nil })
	if r := run("state.single", map[string]any{"queue": true}, "file.exists", dir+"/ended"); !r.Success || r.Value.Get("file_|-"+dir+"/ended_|-"+dir+"/ended_|-exists") == nil {
		t.Errorf("a queued state run: %s", r.Value)
	}
}
