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
