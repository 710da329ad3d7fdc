//go:build salt

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

func buildStripped(t *testing.T, example string) string {
	return build(t, example, "github.com/saltwire/saltwire/examples/"+example)
}

func build(t *testing.T, name, source string) string {
	program := filepath.Join(saltlab.TempDir(t), name)
	if done := saltlab.Exec(t, "", "env", "CGO_ENABLED=0", "go", "build", "-ldflags=-s -w", "-o", program, source); done.Code != 0 {
		t.Fatal(done.Stderr)
	}
	return program
}

// buildReadmeMinion builds the minion of the README for a lab's master. It gets the id m.
func buildReadmeMinion(t *testing.T, lab *saltlab.Master) string {
	readme, err := os.ReadFile("../../../README.md")
	_, code, _ := strings.Cut(string(must(t, readme, err)), "## A minion\n\n```go\n")
	code, _, _ = strings.Cut(code, "```")
	dir := saltlab.TempDir(t)
	for old, ours := range map[string]string{`"web1"`: `"m"`, "salt.example.com": fmt.Sprint("127.0.0.1:", lab.RetPort), "/var/lib/agent": dir} {
		if !strings.Contains(code, old) {
			t.Fatalf("the README's minion lacks %s", old)
		}
		code = strings.ReplaceAll(code, old, ours)
	}
	saltlab.WriteFiles(t, dir, map[string]string{"main.go": code})
	return build(t, "readme", filepath.Join(dir, "main.go"))
}

func TestMinionProgramIsSmall(t *testing.T) {
	t.Parallel()
	t.Run("README", func(t *testing.T) {
		lab := saltlab.NewMaster(t, saltlab.Latest, nil)
		node := lab.NewMinion(saltlab.Latest, "m", nil)
		node.Program = buildReadmeMinion(t, lab)
		// It leaves Go's collector as it is, which lets 4 MiB of garbage gather.
		checkFootprint(t, lab, node, 12<<20, 4<<20+512<<10, "app.deploy 1.4.2", "test.ping")
	})
	t.Run("examples/minion", func(t *testing.T) {
		lab := saltlab.NewMaster(t, saltlab.Latest, nil)
		saltlab.WriteFiles(t, lab.StatesDir, fleetFiles)
		node := lab.NewMinion(saltlab.Latest, "m", saltlab.Options{
			"schedule": saltlab.Options{"nightly": saltlab.Options{"function": "test.ping", "cron": "0 3 * * *"}},
			"beacons":  saltlab.Options{"memusage": []any{saltlab.Options{"percent": 100}, saltlab.Options{"interval": 10}}},
		})
		withMocks(t, node, buildStripped(t, "minion"))
		checkFootprint(t, lab, node, 16<<20, 0, "grains.items", "pillar.items", "cmd.run :", "sys.doc test", "network.ip_addrs", "status.uptime", "disk.usage",
			"ps.pgrep none", "service.status web", "schedule.list", "cmd.script_retcode salt://quiet.sh", "state.apply nop")
		if code := node.Stop(); code != 0 {
			t.Errorf("exit code %d after SIGTERM", code)
		}
	})
}

// checkFootprint holds a program to a limit on disk, and in memory at rest after 50 jobs. After 500 more it may have grown by some bytes.
func checkFootprint(t *testing.T, lab *saltlab.Master, node *saltlab.Node, limit, growth int64, calls ...string) {
	m := serveMaster(t, lab)
	starts, err := m.Subscribe(t.Context(), "salt/minion/m/start")
	must(t, starts, err)
	start := func() time.Duration {
		node.Kill()
		began := time.Now()
		node.Launch()
		_, err := starts.Next(withPatience(t))
		must(t, 0, err)
		m.call(t, "m", "test.ping")
		return time.Since(began)
	}
	after := func(count int, calls ...string) saltlab.Usage {
		for i := range count {
			if fun, arg, hasArg := strings.Cut(calls[i%len(calls)], " "); hasArg {
				m.call(t, "m", fun, arg)
			} else {
				m.call(t, "m", fun)
			}
		}
		time.Sleep(time.Second) // it may give memory back once it is idle
		return node.Usage()
	}
	start() // which makes the key
	first, early := start(), after(50, calls...)
	// How much of the program's file is resident differs by half a MiB from one start to the next.
	for try := 1; try < 3 && early.Memory > limit; try++ {
		first, early = start(), after(50, calls...)
	}
	late := after(500, "test.ping")
	pid, _ := m.call(t, "m", "grains.get", "pid").Int()
	info, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	size := must(t, info, err).Size()
	t.Logf("%d KiB on disk; %d KiB resident after 50 jobs and %d after 550; first answer after %v; %v of CPU for a ping",
		size>>10, early.Memory>>10, late.Memory>>10, first, (late.CPU-early.CPU)/500)
	if max(size, early.Memory, late.Memory-growth) > limit {
		t.Errorf("that is over %d MiB", limit>>20)
	}
}

func TestSwarmProgramHoldsManyMinions(t *testing.T) {
	t.Parallel()
	count := 500
	if os.Getenv("SALTWIRE_SOAK") != "" {
		count = 5000
	}
	options := saltlab.Options{"key_type": "ed25519"}
	lab := saltlab.NewMaster(t, saltlab.Latest, options)
	m, node := serveMaster(t, lab), lab.NewMinion(saltlab.Latest, "bee", options)
	node.Program = filepath.Join(node.Dir, "start")
	script := fmt.Sprintf("#!/bin/sh\nexec %s -n %d -rate 500 \"$@\"\n", buildStripped(t, "swarm"), count)
	if err := os.WriteFile(node.Program, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	node.Start()
	node.AwaitLog(fmt.Sprintf("from start to connected: count %d,", count))
	if _, err := m.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "test.ping"}); err != nil {
		t.Fatal(err)
	}
	report := fmt.Sprintf("from job to acknowledgement: count %d,", count)
	if node.AwaitLog(report); m.Stats().Returns != uint64(count) {
		t.Errorf("the master has %d returns", m.Stats().Returns)
	}
	// The fixed part is for the program, and for the garbage of a burst, which varies with the load on the host.
	memory := node.Usage().Memory
	if memory > 40<<20+int64(count)*100<<10 {
		t.Error("a minion takes more than 100 KiB")
	}
	t.Logf("%d minions take %d KiB each", count, memory>>10/int64(count))
	if node.Stop() != 0 || strings.Count(node.Log(), report) != 2 {
		t.Error("the last report is missing")
	}
}
