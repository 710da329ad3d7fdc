//go:build unix

package minion_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
)

// On a new host, the first runs of salt-call race each other and the minion for Salt's folders.
func TestSaltCallRunsAgainOnlyIfItLostTheRaceForAFolder(t *testing.T) {
	const lost = `Failed to create directory path "/cache" - [Errno 17] File exists: "/cache"`
	for _, c := range []struct {
		complaint      string
		failures, runs int
		want           string
	}{
		{lost, 3, 4, "went on"},
		{lost, 9, 4, lost},
		{`Failed to create directory path "/cache" - [Errno 13] Permission denied`, 9, 1, "Permission denied"},
	} {
		program := filepath.Join(t.TempDir(), "salt-call")
		script := fmt.Sprintf("#!/bin/sh\necho >> \"$0.runs\"\nif [ $(wc -l < \"$0.runs\") -le %d ]; then echo '%s'; else echo went on; fi\nexit 17\n", c.failures, c.complaint)
		if err := os.WriteFile(program, []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		_, err := minion.SaltCall(program, t.TempDir())(t.Context(), job.Call{Fun: "test.ping"})
		runs, _ := os.ReadFile(program + ".runs")
		if err == nil || !strings.Contains(err.Error(), c.want) || len(runs) != c.runs {
			t.Errorf("after %d times %q there were %d runs, and the error is %v", c.failures, c.complaint, len(runs), err)
		}
	}
}
