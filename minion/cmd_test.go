//go:build unix

package minion_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/salttest"
)

func TestCommandsEndWithTheirChildren(t *testing.T) {
	t.Setenv("SHELL", "/bin/sh")
	fleet := salttest.Config{Minion: func(cfg *minion.Config) { cfg.HostAccess = true }}.New(t, "m")
	mark := filepath.Join(t.TempDir(), "mark")
	for command, want := range map[string]string{
		"echo out; echo err >&2; exit 3":          `"out\nerr"`,
		"(sleep 1; touch " + mark + ") & sleep 9": `Timed out after 0.5 seconds"`,
	} {
		request := job.Request{Target: target.List("m"), Fun: "cmd.run", Args: []any{command}}
		if strings.Contains(command, "sleep") {
			request.Kwargs = map[string]any{"timeout": 0.5}
		}
		for r, err := range client.Results[payload.Raw](t.Context(), must(fleet.Client.Start(t.Context(), request))) {
			if err != nil || r.Return.Success || !strings.HasSuffix(r.Return.Value.String(), want) {
				t.Errorf("%s: %s, %v", command, r.Return.Raw, err)
			}
		}
	}
	time.Sleep(time.Second)
	if _, err := os.Stat(mark); err == nil {
		t.Error("a child outlived the command")
	}
}

func onHost(t *testing.T) (f fleet, dir string, exists func(name string) func() bool) {
	t.Setenv("SHELL", "/bin/sh")
	dir = t.TempDir()
	return newFleet(t, func(cfg *minion.Config) { cfg.HostAccess = true }), dir, func(name string) func() bool {
		return func() bool { _, err := os.Stat(filepath.Join(dir, name)); return err == nil }
	}
}

func TestACommandIsWaitedForWithItsChildren(t *testing.T) {
	f, dir, exists := onHost(t)
	if got := f.run("cmd.run", "(sleep 1.2; echo late; touch F) & echo early", dir).Value.String(); got != `"early\nlate"` || !exists("F")() {
		t.Errorf("got %s, and F is there: %v", got, exists("F")())
	}
}

func TestATerminatedCommandMayCleanUpUntilItIsKilled(t *testing.T) {
	f, dir, exists := onHost(t)
	// The inner shell leaves the process group where there is a setsid.
	command := `trap 'touch outer' TERM; $(command -v setsid) sh -c "trap 'touch inner' TERM; touch begun; i=0; while [ \$i -lt 600 ]; do i=\$((i+1)); sleep 0.1; done" & wait; wait`
	jid := f.start("cmd.run", command, dir).JID
	f.await("the command", exists("begun"))
	f.run("saltutil.term_job", jid)
	f.await("the outer trap", exists("outer"))
	f.await("the inner trap", exists("inner"))
	if !f.run("saltutil.find_job", jid).Value.Truthy() {
		t.Error("the job is gone while its command runs")
	}
	f.run("saltutil.kill_job", jid)
	start := time.Now()
	f.await("the job to end", func() bool { return !f.run("saltutil.find_job", jid).Value.Truthy() })
	if time.Since(start) > 30*time.Second {
		t.Error("the command ended by itself")
	}
}

func TestEndlessOutputEndsTheCommand(t *testing.T) {
	f, _, _ := onHost(t)
	if got := f.run("cmd.run", "head -c 70000000 /dev/zero; sleep 100").Value.String(); got != `"ERROR: the program wrote more than 64 MiB"` {
		t.Errorf("got %.100s", got)
	}
}
