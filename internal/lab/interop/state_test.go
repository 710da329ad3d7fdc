//go:build salt

package interop

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/state"
	"github.com/saltwire/saltwire/payload"
)

type keywords = map[string]any

// TestStatesBesideARealMinion gives the same runs to examples/minion and to Salt's minion.
func TestStatesBesideARealMinion(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"worker_threads": 2, "nodegroups": saltlab.Options{"twins": "L@real,ours"}})
	dev := saltlab.TempDir(t)
	lab.Configure(saltlab.Options{"file_roots": saltlab.Options{"base": []string{lab.StatesDir}, "dev": []string{dev}}})
	saltlab.WriteFiles(t, lab.PillarDir, map[string]string{"top.sls": "base: {'*': [a]}", "a.sls": "app: {name: é, ports: [80, 443], key: \"a\\r\\nb\", on: true}"})
	saltlab.WriteFiles(t, dev, devStates)
	// The master keeps its list of files for a while, so all are there from the start.
	for _, files := range []map[string]string{compilerStates, generatedStates(), sourceFiles, fileStates(t), hostStates, orchestration} {
		saltlab.WriteFiles(t, lab.StatesDir, files)
	}
	must(t, 0, os.Mkdir(filepath.Join(lab.StatesDir, "tree", "hollow"), 0o755))
	w := twins{lab: lab, work: map[string]string{}}
	for id, node := range map[string]**saltlab.Node{"real": &w.real, "ours": &w.ours} {
		w.work[id] = saltlab.TempDir(t)
		*node = lab.NewMinion(saltlab.Latest, id, saltlab.Options{
			"systemd.scope": false, "mine_enabled": false, "autoload_dynamic_modules": false, "grains": saltlab.Options{"work": w.work[id], "role": "web"},
		})
		saltlab.WriteFiles(t, (*node).Dir, map[string]string{"grains": "{one: [a], two: [a, b], three: [a], four: [a], word: w, deep: {key: 1} }"})
	}
	withMocks(t, w.real, "env PYTHONHASHSEED=0 "+filepath.Join(saltlab.Bin(t, saltlab.Latest), "python")+" "+bootedSalt)
	withMocks(t, w.ours, buildStripped(t, "minion"))
	lab.Start()
	w.console = openConsole(t, lab)
	startAll(w.real, w.ours)
	w.real.AwaitLog("Minion is ready to receive requests")
	lab.AwaitMinions("real", "ours")
	t.Run("compiler", w.compareCompilers)
	t.Run("requisites", w.compareRequisites)
	t.Run("events", w.compareStateEvents)
	t.Run("files", w.compareFileStates)
	t.Run("host", w.compareHostStates)
	t.Run("orchestration", w.checkOrchestration)
}

// traceback finds the comments that go on in the words of Python or of Jinja.
var traceback = regexp.MustCompile(`(?s)^(An exception occurred in this state|Unable to manage file: (Jinja|Failed to cache|the download|salt://broken)|Rendering SLS '.*?' failed).*`)

// tidied leaves out the times and the pids, and sorts what Salt takes from a set.
func (w twins) tidied(id string, value payload.Raw) any {
	var plain any
	_ = json.Unmarshal([]byte(w.own(id, value.String())), &plain) // nil differs from anything else
	var tidy func(key string, v any) any
	tidy = func(key string, v any) any {
		switch v := v.(type) {
		case map[string]any:
			for key, inner := range v {
				v[key] = tidy(key, inner)
			}
		case []any:
			for i, inner := range v {
				v[i] = tidy("", inner)
			}
			if key == "removed" || key == "Requisites with changes" {
				slices.SortFunc(v, func(a, b any) int { return strings.Compare(a.(string), b.(string)) })
			}
		case string:
			if rest, ok := strings.CutPrefix(v, "One or more requisite failed: "); ok {
				return slices.Sorted(strings.SplitSeq(rest, ", "))
			} else if strings.HasPrefix(v, "####") || strings.HasPrefix(v, "The following files") {
				return slices.Sorted(strings.SplitSeq(v, "\n"))
			} else if key != "start_time" {
				return traceback.ReplaceAllString(v, "in other words")
			}
		}
		if key == "start_time" || key == "duration" || key == "pid" {
			return "some"
		}
		return v
	}
	return tidy("", plain)
}

// same makes one call on both twins, and wants the same return.
func (w twins) same(t *testing.T, fun string, kwargs keywords, args ...any) payload.Raw {
	t.Helper()
	all := keywords{"concurrent": fun != "state.running"} // Salt's last job may linger after its return
	maps.Copy(all, kwargs)
	theirs, ours := w.both(t, job.Request{Fun: fun, Args: args, Kwargs: all})
	want, got := w.tidied("real", theirs.Value), w.tidied("ours", ours.Value)
	wantAll, _ := want.(map[string]any)
	gotAll, _ := got.(map[string]any)
	for tag, result := range wantAll {
		if cmp.Equal(result, gotAll[tag]) {
			delete(wantAll, tag)
			delete(gotAll, tag)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s %v %v (-Salt +ours):\n%.9000s", fun, args, kwargs, diff)
	}
	if theirs.Retcode != ours.Retcode || theirs.Success != ours.Success || theirs.Out != ours.Out {
		t.Errorf("%s %v %v ends with %d, %t and %q, and in Salt with %d, %t and %q", fun, args, kwargs, ours.Retcode, ours.Success, ours.Out, theirs.Retcode, theirs.Success, theirs.Out)
	}
	return ours.Value
}

// thrice compares a dry run, a first run and a second, and the files after each.
func (w twins) thrice(t *testing.T, name string, least int) {
	t.Helper()
	for _, dry := range []bool{true, false, false} {
		before := owned(t, w.work["ours"])
		if value := w.same(t, "state.apply", keywords{"test": dry}, name); value.Kind() != payload.KindMap || value.Len() < least {
			t.Fatalf("%s has not run: %.2000s", name, value)
		}
		after := owned(t, w.work["ours"])
		if diff := cmp.Diff(owned(t, w.work["real"]), after); diff != "" {
			t.Errorf("the files after %s, test=%t (-Salt +ours):\n%.6000s", name, dry, diff)
		}
		if dry && !slices.Equal(before, after) {
			t.Errorf("a dry run has changed files:\n%s", cmp.Diff(before, after))
		}
	}
}

func (w twins) compareStateEvents(t *testing.T) {
	events, err := w.Subscribe(t.Context(), "salt/*")
	if err != nil {
		t.Fatal(err)
	}
	defer events.Close()
	w.same(t, "state.apply", keywords{"state_events": true}, "events")
	seen, ctx := map[string]map[string]any{"real": {}, "ours": {}}, withPatience(t)
	for len(seen["real"]) < 4 || len(seen["ours"]) < 4 {
		e, err := events.Next(ctx)
		if err != nil {
			t.Fatal(seen, err)
		}
		if id, _ := e.Data.Get("id").Text(); strings.Contains(e.Tag, "/prog/") || strings.HasPrefix(e.Tag, "salt/state_result/") {
			seen[id][w.own(id, e.Tag)] = w.tidied(id, payload.List(e.Data.Get("data"), e.Data.Get("jid")))
		}
	}
	if diff := cmp.Diff(seen["real"], seen["ours"]); diff != "" {
		t.Errorf("the events (-Salt +ours):\n%s", diff)
	}
}

var orchestration = map[string]string{
	"orch.sls":    "everywhere:\n  salt.state: [{tgt: 'real,ours,gopher'}, {tgt_type: list}, {sls: [deploy]}, {pillar: {version: '1.4'} }, {timeout: 60}]",
	"lacking.sls": "first: test.nop\n/: file.exists",
	"deploy.sls":  "first: test.succeed_with_changes\n{% if grains.id == 'gopher' %}shop: {app.deployed: [{version: '{{ pillar.version }}'}, {require: [first]}]}{% endif %}",
}

func (w twins) checkOrchestration(t *testing.T) {
	deployed := state.Handle("app.deployed", func(_ context.Context, a struct{ Name, Version string }, _ bool) (state.Result, error) {
		return state.Result{Changes: map[string]string{a.Name: a.Version}}, nil
	})
	node := w.lab.NewMinionFor(t, saltlab.Latest, "gopher", saltlab.Options{
		"mine_enabled": false, "saltwire": saltlab.Options{"salt_call": filepath.Join(saltlab.Bin(t, saltlab.Latest), "salt-call")},
	})
	runMinion(t, node, func(cfg *minion.Config) { cfg.Modules = append(cfg.Modules, state.Module(deployed)) }).await(t)
	if handed := w.value(t, "gopher", "state.apply", "lacking"); handed.Len() != 2 || handed.Get("file_|-/_|-/_|-exists") == nil {
		t.Errorf("a run that only Salt can do gives %s", handed)
	}
	shown := w.lab.For(t).Run("salt-run", "state.orchestrate", "orch", "--no-color")
	if !strings.Contains(shown, "Function: app.deployed") || !strings.Contains(shown, "1.4") || strings.Count(shown, "Function: test.succeed_with_changes") != 3 {
		t.Errorf("the orchestration shows\n%s", shown)
	}
}
