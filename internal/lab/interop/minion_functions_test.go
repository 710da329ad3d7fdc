//go:build salt

package interop

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

// twins are a real minion and ours, with one configuration, under one real master.
type twins struct {
	console
	lab        *saltlab.Master
	real, ours *saltlab.Node
	// work has a folder for each, by its id.
	work map[string]string
}

func TestMinionBesideARealOne(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{
		"state_events": true, "file_recv": true, "worker_threads": 3, "peer": saltlab.Options{".*": []string{"test.*"}}, "peer_run": saltlab.Options{".*": []string{"test.arg"}},
	})
	lab.Configure(saltlab.Options{"pillar_roots": saltlab.Options{"base": []string{lab.PillarDir}, "dev": []string{lab.PillarDir + "/dev"}}})
	saltlab.WriteFiles(t, lab.PillarDir, map[string]string{
		"dev/top.sls": "dev: {'*': [b]}", "dev/b.sls": "{db: dev, only_dev: 1}", "top.sls": "base: {'*': [a]}", "a.sls": `
app: {ports: [80, 443], name: é, 5: five, deep: {list: [1]}}
db: prod
cmd_blacklist_glob: ['*forbidden*']
cmd_whitelist_glob: ['*']
mine_functions:
  hello: {mine_function: test.echo, text: hi}
  secret: [{mine_function: test.echo}, word, {allow_tgt: 'id:real', allow_tgt_type: grain}]
  plain: [{mine_function: cmd.run}, 'echo a | tr a b']
  words: [{mine_function: test.arg}, 'a=1', {b: 2, c: 3}]`,
	})
	saltlab.WriteFiles(t, lab.StatesDir, map[string]string{
		"dir/a.txt": "alpha\n", "big": strings.Repeat("0123456789", 150_000), "empty": "", "crlf": "a\r\nb\r", "latin1": "caf\xe9",
		"fails.sls": "{{ pillar.word }}: test.fail_without_changes",
	})
	options := saltlab.Options{"multifunc_ordered": true, "grains": saltlab.Options{"roles": []string{"web", "db"}, "site": saltlab.Options{"rack": 4}}}
	w := twins{lab: lab, real: lab.NewMinion(saltlab.Latest, "real", options), ours: lab.NewMinion(saltlab.Latest, "ours", options)}
	static, _ := setters()
	for _, node := range []*saltlab.Node{w.real, w.ours} {
		saltlab.WriteFiles(t, node.Dir, map[string]string{"grains": static})
	}
	startAll(lab.Node, w.real)
	runMinion(t, w.ours).await(t)
	w.console = openConsole(t, lab)
	lab.AwaitMinions("real")
	t.Run("functions", w.compareFunctions)
	t.Run("grains", w.compareGrains)
	t.Run("cases", w.compareCases)
	t.Run("mine", w.compareMines)
	t.Run("arguments", w.compareArguments)
	t.Run("options", w.compareOptions)
	t.Run("config", w.compareConfig)
	t.Run("files", w.checkFiles)
	t.Run("links", w.compareLinks)
	t.Run("term_job", w.compareTermination)
	t.Run("salt command", w.checkLongJob)
	for _, release := range saltlab.Supported() {
		t.Run("salt-call of "+release, func(t *testing.T) { w.checkHandOver(t, release) })
	}
}

func (w twins) both(t *testing.T, r job.Request) (theirs, ours job.Return) {
	t.Helper()
	r.Target = target.List("real", "ours")
	returns := w.gather(t, r, "real", "ours")
	return returns["real"], returns["ours"]
}

// comparedCalls has a function and its words on each line.
const comparedCalls = `test.echo

test.echo|a|x=1

no.such

test.retcode|3

test.arg|1|x==4|k=[a]

test.ping
test.false
test.version
test.echo|{a: [1, 2.5, null]}
test.sleep|0
test.arg_clean
sys.list_functions|test.p?ng|grains.item*
sys.list_modules|grains
saltutil.find_job|1
saltutil.kill_job|1
grains.get|roles:-1
grains.get|site/nope|7|/
grains.item|site:rack|nope
grains.has_value|site:rack
grains.equals|site:rack|"4"
pillar.items
pillar.items|pillar={extra: 1}
pillar.get|app:5
pillar.get|nope
pillar.get|app|{ports: [1], other: 2}|merge=True
pillar.get|app:ports|[1, 80]|merge=True
pillar.item|app:name|nope
pillar.keys|app
pillar.raw|nope

cp.list_master
cp.list_master_dirs
cp.envs
cp.hash_file|salt://big
cp.hash_file|salt://nope
cp.get_file_str|salt://dir/a.txt?saltenv=base
cp.get_file_str|salt://empty
cp.get_file_str|salt://nope
cp.cache_file|salt://nope
cp.get_file|salt://nope|/nonexistent
event.send|my/tag|{a: 1}
mine.update
mine.send|test.echo|mined|allow_tgt=*

mine.get|*|hello
mine.get|ours|test.echo,hello
publish.publish|ours|test.arg_clean|["1", k=2]
publish.runner|test.arg|[a, k=2]
cmd.run|echo $LC_TIME; pwd; echo oops >&2; exit 3
cmd.run_all|cat; echo oops >&2|/tmp|stdin=in

mine.delete|hello
mine.flush
saltutil.refresh_pillar
grains.setval|tier|{a: [1.0, "#x", "yes"]}
grains.setvals|{b: 1}`

func (w twins) compareFunctions(t *testing.T) {
	// What must differ: process ids, the docs, and the fields of Salt's resources.
	noise := regexp.MustCompile(`"pid":\d+,|(Passed invalid arguments to [\w.]+).*|"__pub_(resource_targets|pure_resource_target|minion_is_target)":(\[\]|\w+),`)
	compare := func(r job.Request) {
		theirs, ours := w.both(t, r)
		for _, field := range []string{"return", "retcode", "success", "fun", "fun_args", "user", "metadata"} {
			want, got := sortedJSON(theirs.Raw.Get(field)), sortedJSON(ours.Raw.Get(field))
			if noise.ReplaceAllString(got, "$1") != noise.ReplaceAllString(want, "$1") {
				t.Errorf("%s %v: %s is\n%.3000s, and Salt's is\n%.3000s", r.Fun, r.Args, field, got, want)
			}
		}
	}
	// A job costs the real minion a second, so the lines of a paragraph share one.
	for paragraph := range strings.SplitSeq(comparedCalls, "\n\n") {
		request := job.Request{Metadata: map[string]int{"ticket": 7}}
		for line := range strings.Lines(paragraph) {
			words := strings.Split(strings.TrimSpace(line), "|")
			request.Fun = words[0]
			request.Args, request.Kwargs = job.ParseWords(words[1:])
			call, _ := job.NewCall(request.Fun, request.Args, request.Kwargs)
			request.Calls = append(request.Calls, call)
		}
		if len(request.Calls) == 1 {
			request.Calls = nil
		} else {
			request.Fun, request.Args, request.Kwargs = "", nil, nil
		}
		compare(request)
	}
	// Salt must be able to read the file that ours wrote.
	script := "import sys, json, salt.utils.yaml as y; print(json.dumps(y.safe_load(open(sys.argv[1] + '/grains')), sort_keys=True))"
	if got, want := w.ours.For(t).Python(script), w.real.For(t).Python(script); got != want {
		t.Errorf("static grains: %s, want %s", got, want)
	}
}

func (w twins) compareGrains(t *testing.T) {
	theirs, ours := w.both(t, job.Request{Fun: "grains.items"})
	for key, value := range ours.Value.Fields() {
		name, _ := key.Text()
		if want := theirs.Value.Get(name); sortedJSON(value) != sortedJSON(want) && !slices.Contains([]string{"id", "server_id", "pid", "path", "saltwire"}, name) {
			t.Errorf("%s is %s, and Salt's is %s", name, value, want)
		}
	}
	// A grain that ours lacks must not pass for one that is not set.
	for key := range theirs.Value.Fields() {
		if name, _ := key.Text(); ours.Value.Get(name) == nil {
			w.wantDeclined(t, "key", "grains.get", name)
		}
	}
	for name := range strings.FieldsSeq("os os_family osfinger osrelease osarch kernel cpuarch fqdn ipv4 ip_interfaces num_cpus mem_total saltversioninfo master") {
		if ours.Value.Get(name) == nil {
			t.Errorf("%s is missing", name)
		}
	}
}

func (w twins) checkFiles(t *testing.T) {
	dest := filepath.Join(t.TempDir(), "new", "copy")
	w.value(t, "ours", "cp.get_file", "salt://big", dest, "makedirs=True")
	w.value(t, "ours", "cp.push", dest, "upload_path=/up/copy")
	cached, _ := w.value(t, "ours", "cp.cache_file", "salt://big").Text()
	for _, path := range []string{dest, cached, filepath.Join(w.lab.CacheDir, "minions/ours/files/up/copy")} {
		if text, err := os.ReadFile(path); err != nil || string(text) != strings.Repeat("0123456789", 150_000) {
			t.Errorf("%s has %d bytes: %v", path, len(text), err)
		}
	}
}

func (w twins) compareLinks(t *testing.T) {
	for _, id := range []string{"real", "ours"} {
		dir := t.TempDir()
		saltlab.WriteFiles(t, dir, map[string]string{"one": "the old and longer text"})
		if err := errors.Join(os.Link(dir+"/one", dir+"/two"), os.Symlink("behind", dir+"/dangling")); err != nil {
			t.Fatal(err)
		}
		w.runAll(t, id, trials(t, "cp.get_file|salt://dir/a.txt|"+dir+"/one\ncp.get_file|salt://dir/a.txt|"+dir+"/dangling"))
		for _, name := range []string{"one", "two", "behind"} {
			if text, err := os.ReadFile(filepath.Join(dir, name)); string(text) != "alpha\n" {
				t.Errorf("%s: %s has %q, %v", id, name, text, err)
			}
		}
	}
}

func (w twins) compareTermination(t *testing.T) {
	for _, id := range []string{"real", "ours"} {
		dir := t.TempDir()
		exists := func(name string) func() bool {
			return func() bool { _, err := os.Stat(filepath.Join(dir, name)); return err == nil }
		}
		command := "trap 'touch trapped; exit' TERM; sleep 100 & touch begun; wait"
		receipt, err := w.Client.Publish(t.Context(), job.Request{Target: target.List(id), Fun: "cmd.run", Args: []any{command, dir}})
		if err != nil {
			t.Fatal(err)
		}
		saltlab.Await(t, "the command", exists("begun"))
		if report, _ := w.value(t, id, "saltutil.term_job", receipt.JID).Text(); !strings.HasPrefix(report, "Signal 15 sent to job "+receipt.JID) {
			t.Errorf("%s: %s", id, report)
		}
		saltlab.Await(t, "the trap of "+id, exists("trapped"))
	}
}

func (w twins) checkLongJob(t *testing.T) {
	t.Parallel()
	var answers map[string]any
	if w.lab.For(t).RunJSON(&answers, "salt", "ours", "test.sleep", "7", "-t", "1"); answers["ours"] != true {
		t.Errorf("a job longer than the timeout: %v", answers)
	}
}
