//go:build unix

package clienttest_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

// TestStartersAloneApplyAState has no Salt take part.
func TestStartersAloneApplyAState(t *testing.T) {
	s, work := stage{bin: t.TempDir(), lab: saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"auto_accept": false})}, t.TempDir()
	build := []string{"build", "-ldflags=-s -w", "-o", s.bin}
	for _, name := range []string{"master", "minion", "key", "client", "run"} {
		build = append(build, "github.com/saltwire/saltwire/examples/"+name)
	}
	if out, err := exec.Command("go", build...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	saltlab.WriteFiles(t, s.lab.PillarDir, map[string]string{"top.sls": "base: {web1: [a]}", "a.sls": "greeting: hello"})
	saltlab.WriteFiles(t, s.lab.StatesDir, map[string]string{
		"top.sls": "base: {'web*': [motd]}", "motd.j2": "{{ pillar.greeting }} from {{ grains.id }}\n",
		"motd.sls": work + "/motd: {file.managed: [source: salt://motd.j2, template: jinja]}",
	})
	minion := s.lab.NewMinion(saltlab.Latest, "web1", nil)
	s.lab.Program, minion.Program = filepath.Join(s.bin, "master"), filepath.Join(s.bin, "minion")
	s.lab.Start()
	minion.Start()
	command := func(name string, args ...string) saltlab.Result {
		return s.run(t, name, append([]string{"-c", s.lab.Dir}, args...)...)
	}
	saltlab.Await(t, "the acceptance of the key", func() bool { return command("key", "-y", "-a", "web1").Code == 0 })
	saltlab.Await(t, "the minion", func() bool { return command("client", "-t", "1", "web1", "test.ping").Code == 0 })

	applied := command("client", "-t", "60", "--show-jid", "web1", "state.apply")
	if text, _ := os.ReadFile(work + "/motd"); applied.Code != 0 || !strings.Contains(applied.Stdout, "Succeeded: 1 (changed=1)") || string(text) != "hello from web1\n" {
		t.Fatalf("the file has %q after %+v", text, applied)
	}
	jid := regexp.MustCompile(`\d{20}\S*`).FindString(applied.Stdout)
	saltlab.Await(t, "the job's return", func() bool {
		return strings.Contains(command("run", "jobs.lookup_jid", jid).Stdout, "File "+work+"/motd updated")
	})
}
