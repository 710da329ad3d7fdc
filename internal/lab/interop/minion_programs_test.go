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
	program := filepath.Join(saltlab.TempDir(t), example)
	build := saltlab.Exec(t, "", "env", "CGO_ENABLED=0", "go", "build", "-ldflags=-s -w", "-o", program, "github.com/saltwire/saltwire/examples/"+example)
	if build.Code != 0 {
		t.Fatal(build.Stderr)
	}
	return program
}

func TestMinionProgramIsSmall(t *testing.T) {
	t.Parallel()
	// How much of the program's file is resident differs by half a MiB from run to run.
	const limit, residentLimit = 12 << 20, 13 << 20
	lab := saltlab.NewMaster(t, saltlab.Latest, nil)
	m, node := serveMaster(t, lab), lab.NewMinion(saltlab.Latest, "m", nil)
	node.Program = buildStripped(t, "minion")
	node.Start()
	node.AwaitLog("connected")
	if code := node.Stop(); code != 0 {
		t.Errorf("exit code %d after SIGTERM", code)
	}
	starts, err := m.Subscribe(t.Context(), "salt/minion/m/start")
	if err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	node.Launch()
	if _, err := starts.Next(withPatience(t)); err != nil {
		t.Fatal(err)
	}
	m.call(t, "m", "test.ping")
	first := time.Since(began)
	for i := range 50 {
		call := strings.Fields([]string{"test.ping", "grains.items", "pillar.items", "cmd.run true", "sys.doc test"}[i%5])
		if len(call) == 1 {
			m.call(t, "m", call[0])
		} else {
			m.call(t, "m", call[0], call[1])
		}
	}
	info, err := os.Stat(node.Program)
	if err != nil {
		t.Fatal(err)
	}
	if info.Size() > limit {
		t.Error("the program is over 12 MiB")
	}
	atRest := func() saltlab.Usage {
		time.Sleep(time.Second) // it gives memory back once it is idle
		return node.Usage()
	}
	before := atRest()
	saltlab.Await(t, "the minion to be under 13 MiB", func() bool { return node.Usage().Memory <= residentLimit })
	for range 500 {
		m.call(t, "m", "test.ping")
	}
	after := atRest()
	t.Logf("%d KiB on disk; %d KiB resident after 50 jobs and %d after 550; first answer after %v; %v of CPU for a ping",
		info.Size()>>10, before.Memory>>10, after.Memory>>10, first, (after.CPU-before.CPU)/500)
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
	saltlab.Await(t, "the returns", func() bool { return m.Stats().Returns == uint64(count) })
	// The program itself is allowed what a single minion is.
	memory := node.Usage().Memory
	if memory > 12<<20+int64(count)*100<<10 {
		t.Error("a minion takes more than 100 KiB")
	}
	t.Logf("%d minions take %d KiB each", count, memory>>10/int64(count))
	if node.Stop() != 0 || !strings.Contains(node.Log(), fmt.Sprintf("acknowledgement: count %d,", count)) {
		t.Error("the report is missing")
	}
}
