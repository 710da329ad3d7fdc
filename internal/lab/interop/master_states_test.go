//go:build salt

package interop

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

func writeStateTree(t *testing.T, lab *saltlab.Master) {
	saltlab.WriteFiles(t, lab.StatesDir, map[string]string{
		"top.sls": "base:\n  'N@everyone': [app]\n",
		"app/init.sls": `include: [.files]
{% set out = opts.root_dir ~ '/out' %}
conf:
  file.managed:
    - name: {{ out }}/app.conf
    - source: salt://app/app.conf.j2
    - template: jinja
    - makedirs: true
    - require: [sls: app.files]
custom:
  greeting.said:
    - name: {{ salt['greeting.hello'](pillar.owner) }}
`,
		"app/files.sls": `tree:
  file.recurse:
    - name: {{ opts.root_dir }}/out/tree
    - source: salt://app/tree
    - include_empty: true
    - keep_symlinks: true
    - file_mode: keep
`,
		"app/macros.j2": "{% macro line(k, v) %}{{ k }} = {{ v }}{% endmacro %}",
		"app/app.conf.j2": `{% from 'app/macros.j2' import line %}{% for k, v in pillar.app.items() %}{{ line(k, v) }}
{% endfor %}{% for id, v in salt['mine.get']('*', 'badge') | dictsort %}{{ line(id, v) }}
{% endfor %}`,
		"app/tree/empty":       "",
		"app/tree/sub/big.bin": strings.Repeat("\xff\x00big", 500_000),
		"app/tree/run.sh":      "#!/bin/sh\n",
		"_modules/greeting.py": "def hello(name):\n    return 'hello-' + name\n",
		"_states/greeting.py":  "def said(name):\n    return {'name': name, 'result': True, 'changes': {'said': name}, 'comment': ''}\n",
	})
	tree := filepath.Join(lab.StatesDir, "app", "tree")
	for _, err := range []error{
		os.Chmod(filepath.Join(tree, "run.sh"), 0o755), os.Mkdir(filepath.Join(tree, "hollow"), 0o755), os.Symlink("run.sh", filepath.Join(tree, "link")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	saltlab.WriteFiles(t, lab.PillarDir, map[string]string{
		"top.sls":   "base:\n  '*': [plain]\n  '3008*': [jinja]\n",
		"plain.sls": "owner: ops\napp: {zebra: 1, apple: yes, mode: 0644}\n",
		"jinja.sls": "app: {host: {{ grains.id | upper | yaml_encode }}}\n",
	})
}

// highstate is what a run did to one minion.
type highstate struct {
	States map[string]struct {
		Result  bool
		Changes any
		RunNum  int `json:"__run_num__"`
	}
	Files map[string]string
}

func runHighstates(t *testing.T, lab *saltlab.Master, nodes map[string]*saltlab.Node) map[string]highstate {
	for _, node := range nodes {
		for _, dir := range []string{node.CacheDir, filepath.Join(node.Dir, "out")} {
			if err := os.RemoveAll(dir); err != nil {
				t.Fatal(err)
			}
		}
		node.Launch()
	}
	for _, node := range nodes {
		node.AwaitReady()
		defer node.Kill()
	}
	lab.AwaitMinions(saltlab.Supported()...)
	lab.Run("salt", "*", "mine.update", "clear=True", "-t", "100")
	var returns map[string]json.RawMessage
	lab.RunJSON(&returns, "salt", "*", "state.apply", "--static", "-t", "100")
	runs := map[string]highstate{}
	for id, node := range nodes {
		run := highstate{Files: map[string]string{}}
		if err := json.Unmarshal(returns[id], &run.States); err != nil || len(run.States) != 3 {
			t.Fatalf("highstate of %s: %v: %s", id, err, returns[id])
		}
		for name, state := range run.States {
			if !state.Result {
				t.Fatalf("%s failed on %s: %s", name, id, returns[id])
			}
		}
		out := os.DirFS(filepath.Join(node.Dir, "out"))
		err := fs.WalkDir(out, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			info, err := entry.Info()
			content, _ := fs.ReadFile(out, path)
			run.Files[path] = info.Mode().String() + " " + string(content)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		runs[id] = run
	}
	return runs
}

func TestHighstateEqualsThatUnderARealMaster(t *testing.T) {
	t.Parallel()
	// Under Salt 3008's master, file.recurse fails on older minions.
	lab := saltlab.NewMaster(t, saltlab.V3007, saltlab.Options{
		"nodegroups": saltlab.Options{"everyone": "G@kernel:* or nobody"},
		"saltwire":   saltlab.Options{"salt_python": filepath.Join(saltlab.Bin(t, saltlab.V3007), "python")},
	})
	writeStateTree(t, lab)
	nodes := map[string]*saltlab.Node{}
	for _, release := range saltlab.Supported() {
		nodes[release] = lab.NewMinion(release, release, saltlab.Options{
			"mine_functions": saltlab.Options{"badge": []any{saltlab.Options{"mine_function": "test.echo"}, "I am " + release}},
		})
	}
	m := serveMaster(t, lab)
	ours := runHighstates(t, lab, nodes)
	m.stop()
	lab.Start()
	salts := runHighstates(t, lab, nodes)
	if diff := cmp.Diff(salts, ours); diff != "" {
		t.Errorf("highstates differ (-Salt +ours):\n%.4000s", diff)
	}
	conf := ours[saltlab.V3008].Files["app.conf"]
	for _, want := range []string{"zebra = 1\napple = True\nmode = 644\nhost = 3008.7\n", "3006.30 = I am 3006.30"} {
		if !strings.Contains(conf, want) {
			t.Errorf("app.conf lacks %q:\n%s", want, conf)
		}
	}
}

func TestRealMinionUsesPeersUploadsAndRevocation(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{
		"peer": saltlab.Options{"m": []string{"test.arg"}}, "peer_run": saltlab.Options{"m": []string{"manage.up"}}, "file_recv": true,
	})
	m := serveMaster(t, lab)
	node := lab.NewMinion(saltlab.Latest, "m", nil)
	node.Start()
	m.awaitPing(t, "m")

	peer := m.call(t, "m", "publish.publish", "*", "test.arg", []string{"1", "k=[a]"}, "timeout=60").Get("m")
	if got := peer.Get("args").String() + peer.Get("kwargs").Get("k").String(); got != `[1]["a"]` {
		t.Errorf("peer publish: %s", peer)
	}
	if got := m.call(t, "m", "publish.publish", "*", "test.echo", "x"); got.Truthy() {
		t.Errorf("a function outside peer gave %s", got)
	}
	if got := m.call(t, "m", "publish.runner", "manage.up").String(); got != `["m"]` {
		t.Errorf("peer runner: %s", got)
	}

	content := strings.Repeat("up\xfe", 200_000)
	saltlab.WriteFiles(t, node.Dir, map[string]string{"report": content})
	m.call(t, "m", "cp.push", filepath.Join(node.Dir, "report"), "upload_path=/logs/today/report")
	if got, err := os.ReadFile(filepath.Join(lab.CacheDir, "minions/m/files/logs/today/report")); string(got) != content {
		t.Errorf("uploaded %d bytes of %d: %v", len(got), len(content), err)
	}

	events, err := m.Subscribe(t.Context(), "app/*", "salt/key")
	if err != nil {
		t.Fatal(err)
	}
	defer events.Close()
	m.call(t, "m", "event.send", "app/done", map[string]int{"n": 7})
	if e, err := events.Next(t.Context()); err != nil || e.Data.Get("id").String()+e.Data.Get("data").Get("n").String() != `"m"7` {
		t.Errorf("event: %v, %v", e, err)
	}
	node.Run("salt-call", "saltutil.revoke_auth")
	if e, err := events.Next(t.Context()); err != nil || e.Data.Get("act").String() != `"delete"` {
		t.Errorf("after revoke_auth: %v, %v", e, err)
	}
}
