//go:build salt

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

// mocks stand in for the programs that would act on the host. That of systemctl keeps its units in a folder, and notes each call.
var mocks = map[string]string{
	"su":          `shift 5; exec env -i LOGIN=yes PATH=/usr/bin:/bin sh -c "echo a profile prints this; $1"`,
	"systemd-run": `shift; exec "$@"`,
	"systemctl": `cd "$(dirname "$0")"; touch calls
case "$*" in --version|status*|is-*|show*|--full*) ;; *) echo "$*" >>calls;; esac
while case "$1" in --no-block|--system|--full|--no-legend|--no-pager) ;; *) false;; esac; do shift; done
verb=$1; [ "$2" = --runtime ] && shift; unit=$2
case "$verb $unit" in
"--version "*) printf 'systemd 252 (mock)\n+PAM -IDN\n';;
" ") printf 'web.service loaded active running Web\nidle.service loaded active exited Idle\na.socket loaded active running A\nb.scope loaded active running B\n';;
"list-unit-files "*) printf 'web.service enabled enabled\nidle.service disabled enabled\na.socket static -\nother.slice enabled -\n';;
"daemon-reload "*) touch reloaded;;
"status edited.service") [ -e reloaded ] || echo "Warning: Run 'systemctl daemon-reload' to reload units." >&2;;
"is-enabled nick.service") echo alias;;
"show nick.service") echo web.service;;
*" missing.service"|*" x.service"|*" False.service") echo "Unit $unit not found." >&2; exit 4;;
show*) printf 'Id=%s\nAfter=a b\nWants=\nEnvironment=A=1\nExecStart={ path=/bin/web ; argv[]=/bin/web -a ; pid=0 }\n' "$unit";;
status*|is-active*) [ -e "$unit.active" ] || exit 3;;
is-enabled*) [ -e "$unit.enabled" ] || { echo disabled; exit 1; }; echo enabled;;
start*|restart*) touch "$unit.active";;
stop*) rm -f "$unit.active";;
enable*) touch "$unit.enabled";;
disable*) rm -f "$unit.enabled";;
esac`,
}

// withMocks has a node started as a command, with the mocks on its PATH, and in the folder /.
func withMocks(t *testing.T, node *saltlab.Node, command string) {
	for name, script := range mocks {
		saltlab.WriteFiles(t, node.Dir, map[string]string{"bin/" + name: "#!/bin/sh\n" + script + "\n"})
		must(t, 0, os.Chmod(filepath.Join(node.Dir, "bin", name), 0o755))
	}
	node.Program = filepath.Join(node.Dir, "start")
	script := fmt.Sprintf("#!/bin/sh\ncd /; export PATH=%s/bin:\"$PATH\" SHELL=/bin/sh\nexec %s \"$@\"\n", node.Dir, command)
	must(t, 0, os.WriteFile(node.Program, []byte(script), 0o700))
}

// bootedSalt is salt-minion, which takes the host for one that systemd has booted.
const bootedSalt = `-c 'import sys, salt.utils.systemd as s, salt.scripts; s.booted = lambda *a: True; s.offline = lambda *a: False
sys.argv[0] = "salt-minion"; salt.scripts.salt_minion()'`

// fleetPillar has a schedule and beacons for one minion. The word tells one version of it from another.
func fleetPillar(word string) map[string]string {
	return map[string]string{"top.sls": "base: {'*': [a]}", "a.sls": `
app: {name: é, ports: [80, 443]}
schedule:
  tick: {function: test.arg, seconds: 3600, args: [` + word + `, a=1], kwargs: {k: [1]}, metadata: {why: test}}
  each: {function: cmd.run, cron: '* * * * * */4', args: ['echo ` + word + `; exit 3'], return_job: nocache}
  quiet: {function: test.ping, hours: 1, return_job: false}
  late: {function: test.ping, when: '2099-01-02 5:00pm'}
beacons:
  inotify: [{files: {'{{ grains.work }}/` + word + `': {recurse: true, auto_add: true, exclude: [{'.*swp$': {regex: true} }]} } }]`}
}

// TestFleetMinionBesideARealOne compares examples/minion, with all its modules, and Salt's minion.
func TestFleetMinionBesideARealOne(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"worker_threads": 2})
	saltlab.WriteFiles(t, lab.PillarDir, fleetPillar("first"))
	saltlab.WriteFiles(t, lab.StatesDir, fleetFiles)
	must(t, 0, os.Mkdir(filepath.Join(lab.StatesDir, "tree", "hollow"), 0o755))
	w := twins{lab: lab, work: map[string]string{}}
	for id, node := range map[string]**saltlab.Node{"real": &w.real, "ours": &w.ours} {
		w.work[id] = saltlab.TempDir(t)
		saltlab.WriteFiles(t, w.work[id], map[string]string{"first/old": "", "second/old": ""})
		must(t, 0, os.Chmod(w.work[id], 0o755))
		*node = lab.NewMinion(saltlab.Latest, id, saltlab.Options{
			"multifunc_ordered": true, "systemd.scope": false, "mine_enabled": false, "grains": saltlab.Options{"work": w.work[id]},
			"saltwire": saltlab.Options{"salt_call": false},
		})
	}
	libraries := saltlab.PythonPath(t, saltlab.Latest, "pyinotify", "pyasyncore")
	withMocks(t, w.real, "env PYTHONPATH="+libraries+" "+filepath.Join(saltlab.Bin(t, saltlab.Latest), "python")+" "+bootedSalt)
	program := buildStripped(t, "minion")
	withMocks(t, w.ours, program)
	lab.Start()
	w.console = openConsole(t, lab)
	seen := w.record(t)
	startAll(w.real, w.ours)
	w.real.AwaitLog("Minion is ready to receive requests")
	lab.AwaitMinions("real", "ours")
	t.Run("pillar", func(t *testing.T) { w.compareTimersAndWatchers(t, seen) })
	t.Run("beacons", func(t *testing.T) { w.compareBeacons(t, seen) })
	t.Run("management", w.compareManagement)
	t.Run("grains", w.compareHostGrains)
	t.Run("facts", w.compareFacts)
	t.Run("counters", w.compareCounters)
	t.Run("processes", w.compareProcesses)
	t.Run("changes", w.compareChanges)
	t.Run("arguments", w.compareHostArguments)
	t.Run("salt-cp", w.compareSaltCP)
	t.Run("salt-call", func(t *testing.T) { w.checkBus(t, seen) })
	t.Run("coverage", w.checkAllAreCompared)
	if soak() {
		t.Run("CPU", w.measureCPU)
	}
	t.Run("kills", func(t *testing.T) { w.checkKills(t, seen, program) })
}

func must[T any](t *testing.T, value T, err error) T {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// own replaces what differs between the twins by names: $DIR is the folder in which each works, and $HOME that of its configuration.
func (w twins) own(id, text string) string {
	node := map[string]*saltlab.Node{"real": w.real, "ours": w.ours}[id]
	return strings.NewReplacer(w.work[id], "$DIR", node.Dir, "$HOME", `"`+id+`"`, `"$ID"`, "/"+id+"/", "/$ID/").Replace(text)
}

// agree runs lines as [trials] reads them on each twin in its own folder, and wants the same results.
func (w twins) agree(t *testing.T, lines string) {
	t.Helper()
	results := map[string][]answer{}
	for id, dir := range w.work {
		results[id] = w.runAll(t, id, trials(t, strings.ReplaceAll(lines, "$DIR", dir)))
	}
	for i, c := range trials(t, lines) {
		if got, want := w.own("ours", essence(c.Fun, results["ours"][i])), w.own("real", essence(c.Fun, results["real"][i])); got != want {
			t.Errorf("%s %s:\n got %.900s\nSalt %.900s\n(%.300s, %.300s)", c.Fun, c.Args, got, want, results["ours"][i].value, results["real"][i].value)
		}
	}
}

func (w twins) compareHostGrains(t *testing.T) {
	theirs, ours := w.both(t, job.Request{Fun: "grains.items"})
	for key, want := range theirs.Value.Fields() {
		name, _ := key.Text()
		switch got := ours.Value.Get(name); {
		case slices.Contains([]string{"server_id", "pid"}, name):
		case got == nil && (strings.HasPrefix(name, "python") || slices.Contains([]string{"saltpath", "zmqversion", "package", "ca_truststore"}, name)):
			w.wantDeclined(t, "key", "grains.get", name)
		case w.own("ours", sortedJSON(got)) != w.own("real", sortedJSON(want)):
			t.Errorf("%s is %s, and Salt's is %s", name, got, want)
		}
	}
	for key := range ours.Value.Fields() {
		if name, _ := key.Text(); theirs.Value.Get(name) == nil && name != "saltwire" {
			t.Errorf("Salt lacks %s", name)
		}
	}
	t.Logf("Salt has %d grains, and ours %d", theirs.Value.Len(), ours.Value.Len())
}

// allCalls has a call of each function that the tests of the minion compare.
func allCalls() string {
	return strings.Join([]string{plainCalls, slowCalls, syncCalls(), factCalls, variedCalls, counterCalls, gaugeCalls, processCalls, changeCalls, managementCalls}, "\n")
}

func (w twins) checkAllAreCompared(t *testing.T) {
	all := trials(t, allCalls())
	for _, fun := range w.value(t, "ours", "sys.list_functions").Strings() {
		// TestStatesBesideARealMinion compares the functions of state.
		if fun != "saltutil.revoke_auth" && !strings.HasPrefix(fun, "state.") && !slices.ContainsFunc(all, func(c trial) bool { return c.Fun == fun }) {
			t.Errorf("%s is not compared", fun)
		}
	}
}

// ownCPU is that of a program's threads, without its children.
func ownCPU(pid int64) (used time.Duration) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range files {
		var nanoseconds time.Duration
		text, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(text), &nanoseconds)
		used += nanoseconds
	}
	return used
}

// measureCPU reports what one job of each function costs each minion.
func (w twins) measureCPU(t *testing.T) {
	const theirRuns, ourRuns = 2, 20
	pid, _ := w.value(t, "ours", "grains.get", "pid").Int()
	cost := func(t *testing.T, id string, c trial, runs int, used func() time.Duration) time.Duration {
		request, before := job.Request{Target: target.List(id), Fun: c.Fun}, used()
		for arg := range c.Args.Items() {
			request.Args = append(request.Args, arg)
		}
		for range runs {
			w.gather(t, request, id)
		}
		time.Sleep(300 * time.Millisecond)
		return (used() - before) / time.Duration(runs)
	}
	calls := "ps.top|5|0.01\n" + allCalls()
	seen, theirs := map[string]bool{}, trials(t, strings.ReplaceAll(calls, "$DIR", w.work["real"]))
	for i, c := range trials(t, strings.ReplaceAll(calls, "$DIR", w.work["ours"])) {
		if !seen[c.Fun] && !strings.HasPrefix(c.Fun, "publish.") { // for which this master lets nobody ask
			seen[c.Fun] = true
			t.Run(c.Fun, func(t *testing.T) {
				ours := cost(t, "ours", c, ourRuns, func() time.Duration { return ownCPU(pid) })
				salts := cost(t, "real", theirs[i], theirRuns, func() time.Duration { return w.real.Usage().CPU })
				t.Logf("%5.0f times: %s takes %v, and Salt's %v", float64(salts)/float64(ours), c.Fun, ours.Round(time.Microsecond), salts)
			})
		}
	}
}
