//go:build salt

package interop

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/calls"
	"github.com/saltwire/saltwire/client/saltapi"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// everywhere calls a function on one minion of each release, whose id is its release.
func everywhere[T any](t *testing.T, c *client.Client, f calls.Func[T], right func(release string, value T) bool) {
	t.Helper()
	values, err := f.On(t.Context(), c, target.Glob("*"))
	if err != nil || len(values) != len(saltlab.Supported()) {
		t.Errorf("%s: %d values, %v", f.Name, len(values), err)
	}
	for release, value := range values {
		if !right(release, value) {
			t.Errorf("%s of %s: %.600s", f.Name, release, fmt.Sprintf("%+v", value))
		}
	}
}

func is[T comparable](want T) func(string, T) bool {
	return func(_ string, got T) bool { return got == want }
}

// idleServices stands in for the host's service manager, which a test must leave alone.
const idleServices = `
__virtualname__ = "service"
def __virtual__(): return __virtualname__
def restart(name): return name == "web"
def status(name, sig=None): return name == "web"
def get_all(): return ["web"]
`

func TestControllersDriveRealMinions(t *testing.T) {
	t.Parallel()
	lab := newAPILab(t, saltlab.Latest)
	saltlab.WriteFiles(t, lab.PillarDir, map[string]string{"top.sls": "base: {'*': [data]}", "data.sls": "db: {port: 5432}"})
	saltlab.WriteFiles(t, lab.StatesDir, map[string]string{"two.sls": "first: test.succeed_with_changes\nsecond: test.nop\n", "own/idle.py": idleServices})
	m := serveMaster(t, lab)
	var minions []*saltlab.Node
	for _, release := range saltlab.Supported() {
		minions = append(minions, lab.NewMinion(release, release, saltlab.Options{
			"mine_functions": saltlab.Options{"test.version": []string{}}, "module_dirs": []string{filepath.Join(lab.StatesDir, "own")}, "providers": saltlab.Options{"service": "idle"},
		}))
	}
	startAll(minions...)
	_, url := serveGateway(t, m.Master, saltapi.Config{})
	open := func(backend client.Backend) *client.Client {
		return ct.Must(client.New(backend, client.Config{GatherTimeout: saltlab.Patience}))
	}
	t.Run("typed calls", func(t *testing.T) { checkTypedCalls(t, open(m.Master)) })
	for name, backend := range map[string]client.Backend{"master": m.Master, "local": openLocal(t, lab), "gateway": openRemote(t, url, 0)} {
		t.Run(name, func(t *testing.T) {
			c := open(backend)
			checkProgress(t, c)
			checkCopy(t, c)
			// The kill is sent at once, so it often overtakes the job.
			run := ct.Must(c.Start(t.Context(), ct.Request("*", "test.sleep", 600)))
			ct.Check(t, run.Kill(t.Context()))
			ct.Expect(t, strings.Join(saltlab.Supported(), "=killed ")+"=killed")(run, nil)
		})
	}
}

func checkTypedCalls(t *testing.T, c *client.Client) {
	var root syscall.Statfs_t
	var host syscall.Sysinfo_t
	ct.Check(t, errors.Join(syscall.Statfs("/", &root), syscall.Sysinfo(&host)))
	memory := int64(host.Totalram) * int64(host.Unit)
	bash := saltlab.Exec(t, "", "dpkg-query", "-W", "-f", "${Version}", "bash").Stdout
	anything := func(string, payload.Raw) bool { return true }

	everywhere(t, c, calls.Ping(), is(true))
	everywhere(t, c, calls.Version(), func(release, got string) bool { return got == release })
	everywhere(t, c, calls.AllGrains(), func(release string, g calls.Grains) bool {
		return g.ID == release && g.SaltVersion == release && g.Kernel == "Linux" && g.OSFamily != "" && g.CPUs > 0 && g.Memory == memory>>20<<20
	})
	everywhere(t, c, calls.SetGrain("racks", []int{7, 8}), func(_ string, set map[string]payload.Raw) bool { return set["racks"].String() == "[7,8]" })
	everywhere(t, c, calls.Grain[int]("racks:1"), is(8))
	everywhere(t, c, calls.Grain[int]("missing"), is(0))
	everywhere(t, c, calls.RefreshPillar(), is(true))
	everywhere(t, c, calls.Pillar[int]("db:port"), is(5432))
	everywhere(t, c, calls.Pillar[int]("missing"), is(0))
	everywhere(t, c, calls.AllPillar[struct{ DB struct{ Port int } }](), func(_ string, p struct{ DB struct{ Port int } }) bool { return p.DB.Port == 5432 })
	everywhere(t, c, calls.ApplyState("two").With("test", true), func(_ string, run job.StateRun) bool { return run.Summary().Pending == 1 })
	everywhere(t, c, calls.Run("A=1; echo $A | cat"), is("1"))
	everywhere(t, c, calls.Run("true"), is(""))
	everywhere(t, c, calls.RunAll("echo 1; echo 2 >&2"), func(_ string, r calls.Command) bool { return r.PID > 0 && r.Stdout == "1" && r.Stderr == "2" })
	everywhere(t, c, calls.Packages(), func(_ string, p map[string][]string) bool { return slices.Equal(p["bash"], []string{bash}) })
	everywhere(t, c, calls.PackageVersion("bash"), is(bash))
	everywhere(t, c, calls.PackageVersion("no-such-package"), is(""))
	everywhere(t, c, calls.Upgrades(false), func(_ string, p map[string]string) bool { return p != nil && p["bash"] != bash })
	everywhere(t, c, calls.Services(), func(_ string, names []string) bool { return slices.Equal(names, []string{"web"}) })
	everywhere(t, c, calls.ServiceRuns("web"), is(true))
	everywhere(t, c, calls.RestartService("web"), is(true))
	everywhere(t, c, calls.DiskUsage(), func(_ string, disks map[string]calls.Disk) bool {
		d := disks["/"]
		return d.Size == int64(root.Blocks)*root.Frsize && d.Used > 0 && d.Used+d.Available <= d.Size && d.Percent > 0
	})
	everywhere(t, c, calls.Interfaces(), func(_ string, all map[string]calls.Interface) bool {
		return all["lo"].Up && slices.Contains(all["lo"].Addresses, netip.MustParsePrefix("127.0.0.1/8"))
	})
	everywhere(t, c, calls.Addresses().With("include_loopback", true), func(_ string, all []netip.Addr) bool { return slices.ContainsFunc(all, netip.Addr.IsLoopback) })
	everywhere(t, c, calls.HostUptime(), func(_ string, u calls.Uptime) bool { return u.Duration > time.Second })
	everywhere(t, c, calls.LoadAverage(), func(_ string, l calls.Load) bool { return l.Minute > 0 && l.FiveMinutes > 0 })
	everywhere(t, c, calls.MemoryUsage(), func(_ string, m calls.Memory) bool { return m["MemTotal"] == memory })
	everywhere(t, c, calls.UpdateMine(), anything)
	everywhere(t, c, calls.Mine[string]("*", "test.version"), func(release string, mine map[string]string) bool { return mine[release] == release })
}

func checkProgress(t *testing.T, c *client.Client) {
	seen := map[string]string{}
	for u, err := range client.Progress[job.StateRun](t.Context(), ct.Must(c.Start(t.Context(), calls.ApplyState("two").Request(target.Glob("*"))))) {
		if ct.Check(t, errors.Join(err, u.Err)); u.Step != nil {
			seen[u.Minion] += fmt.Sprintf("%s/%d ", u.Step.State.ID, u.Step.Total)
		} else {
			seen[u.Minion] += fmt.Sprint(len(u.Value.States))
		}
	}
	for _, release := range saltlab.Supported() {
		if seen[release] != "first/2 second/2 2" {
			t.Errorf("%s: %s", release, seen[release])
		}
	}
}

func checkCopy(t *testing.T, c *client.Client) {
	content, path := make([]byte, 1_200_000), filepath.Join(saltlab.TempDir(t), "new", "a=b")
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for i, release := range saltlab.Supported() {
		want := content[:i*600_000]
		ids, err := c.CopyFile(t.Context(), target.List(release, "nobody"), path, bytes.NewReader(want), 0o640)
		if !slices.Equal(ids, []string{release}) || !errors.Is(err, client.ErrNoKey) || !bytes.Equal(ct.Must(os.ReadFile(path)), want) || ct.Must(os.Stat(path)).Mode() != 0o640 {
			t.Errorf("%d bytes to %s: %q, %v", len(want), release, ids, err)
		}
	}
	if _, err := c.CopyFile(t.Context(), target.Glob("*"), path, iotest.ErrReader(os.ErrClosed), 0o600); !errors.Is(err, os.ErrClosed) || ct.Must(os.Stat(path)).Size() == 0 {
		t.Errorf("content that cannot be read: %v", err)
	}
	if ids, err := c.CopyFile(t.Context(), target.List(saltlab.Latest), filepath.Dir(path), strings.NewReader("x"), 0o600); ids != nil || !errors.Is(err, client.ErrFailed) {
		t.Errorf("onto a folder: %q, %v", ids, err)
	}
}

func TestTheControllerGoesOnAfterItsRestart(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"auto_accept": false})
	gate := filepath.Join(lab.Dir, "gate")
	saltlab.WriteFiles(t, lab.StatesDir, map[string]string{
		"top.sls":  "base: {'*': [slow]}",
		"slow.sls": fmt.Sprintf("first: test.nop\nsecond:\n  cmd.run:\n    - name: echo >> %s.runs; until test -e %[1]s; do sleep 0.1; done\n    - timeout: 200\n", gate),
	})
	program, minion := saltlab.Build(t, examplesPath+"controller"), lab.NewMinion(saltlab.Latest, "new", saltlab.Options{"acceptance_wait_time": 1})
	lab.Start()
	minion.Launch()
	saltlab.Await(t, "the key is pending", func() bool { _, err := os.Stat(filepath.Join(lab.PKIDir, "minions_pre", "new")); return err == nil })
	var finger struct{ Local string }
	minion.RunJSON(&finger, "salt-call", "--local", "key.finger")
	const jid = "20270102030405060708"
	if wrong := saltlab.Exec(t, "", program, lab.Dir, "new", "00:"+finger.Local[3:]+":00", jid); wrong.Code != 1 || !strings.Contains(wrong.Stderr, "not the expected one") {
		t.Errorf("with another fingerprint: %+v", wrong)
	}
	first, printed := exec.CommandContext(t.Context(), program, lab.Dir, "new", finger.Local, jid), new(logBook)
	first.Stdout, first.Stderr = printed, printed
	ct.Check(t, first.Start())
	printed.await(t, `1/2 "first"`)
	ct.Check(t, first.Process.Kill())
	_ = first.Wait()
	time.AfterFunc(time.Second, func() { _ = os.WriteFile(gate, nil, 0o600) })
	second := saltlab.Exec(t, "", program, lab.Dir, "new", finger.Local, jid)
	if runs := ct.Must(os.ReadFile(gate + ".runs")); second.Code != 0 || !strings.Contains(second.Stdout, "2 states, 1 changed") || len(runs) != 1 {
		t.Errorf("after %d runs: %+v", len(runs), second)
	}
}
