//go:build salt

package interop

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/plugins"
	"github.com/saltwire/saltwire/master/reactor"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/salttest"
)

// A master without Salt's files, whose states are in memory and whose own runner an orchestration calls.
func TestAPlainProgramRunsPlugIns(t *testing.T) {
	t.Parallel()
	for _, release := range []string{saltlab.V3006, saltlab.V3007, saltlab.V3008} {
		t.Run(release, func(t *testing.T) { plainProgram(t, release) })
	}
}

func plainProgram(t *testing.T, release string) {
	lab, reactions := newSite(t, release), reactor.Module()
	saltlab.WriteFiles(t, lab.Dir, map[string]string{"caller.sls": "a: {caller.file.touch: [args: [{name: " + lab.Dir + "/called.note}]]}"})
	reactions.Add("call", filepath.Join(lab.Dir, "caller.sls"))
	options := payload.Map{{Key: "extension_modules", Value: lab.Dir + "/modules"}, {Key: "runner_dirs", Value: []string{lab.Dir + "/runners"}}, {Key: "notes_dir", Value: lab.Dir}, {Key: "master_job_cache", Value: "notes"}}
	_, logger := newLogBook(t)
	fleet := salttest.Config{Loopback: true, Logger: logger, Minion: func(cfg *minion.Config) { cfg.RequestTimeout = 2 * time.Second }, Master: func(cfg *master.Config) {
		cfg.Dir, cfg.Ephemeral, cfg.Timeouts.Command = lab.Dir, false, saltlab.Patience
		cfg.Files = fileserver.FS(fstest.MapFS{"orch.sls": {Data: []byte("ours: {salt.runner: [name: fleet.double, n: 21]}")}})
		cfg.Operators.Backends = map[string]eauth.Backend{"crew": {}}
		cfg.Modules = []master.Module{plugins.Config{Options: options, Python: filepath.Join(saltlab.Bin(t, release), "python")}.Module(), reactions}
	}}.New(t, "web1")
	s := &site{T: t, lab: lab, client: fleet.Client}
	master.HandleRunner(fleet.Master, "fleet.double", func(_ context.Context, a struct{ N int }) (int, error) { return 2 * a.N, nil })

	_, err := fleet.Master.StartRunner(t.Context(), job.Command{Fun: "notes.hang"})
	check(t, err)
	for fun, want := range map[string]string{"notes.die": "worker ended", "notes.note": "invalid arguments", "notes.missing": "not available"} {
		if _, err := s.run(nil, fun, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", fun, err)
		}
	}
	if value, err := s.run(nil, "state.orchestrate", map[string]any{"mods": "orch"}); err != nil || !strings.Contains(value.String(), `"return":42`) {
		t.Errorf("an orchestration: %s, %v", value, err)
	}
	if token, err := fleet.Master.Login(t.Context(), job.Credentials{Eauth: "crew", User: "bob", Password: "sesame"}); err != nil || fmt.Sprint(token.Groups) != "[readers]" {
		t.Errorf("a login: %v", err)
	}
	check(t, fleet.Master.Fire(t.Context(), event.Event{Tag: "call"}))
	saltlab.Await(t, "the reaction", func() bool { _, err := os.Stat(filepath.Join(lab.Dir, "called.note")); return err == nil })

	// A return is not stored, and so not acknowledged, until the returner has it.
	saltlab.WriteFiles(t, lab.Dir, map[string]string{"down": ""})
	receipt, err := fleet.Master.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "test.ping"})
	check(t, err)
	saltlab.Await(t, "a return that fails", func() bool { return fleet.Master.Stats().Unanswered > 0 })
	if record, err := fleet.Master.Lookup(t.Context(), receipt.JID); err != nil || len(record.Returns) > 0 {
		t.Errorf("%+v, %v", record, err)
	}
	s.awaitNote("jobs", receipt.JID+" test.ping ['web1']")
	check(t, os.Remove(filepath.Join(lab.Dir, "down")))
	s.awaitNote("returns", receipt.JID+" web1 True")
}

func TestAPlugInThatSaltLacksIsRefusedByName(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{
		"engines": []string{"test", "absent"}, "event_return": "nowhere", "external_auth": saltlab.Options{"nobody": nil, "pam": nil},
		"saltwire": saltlab.Options{"salt_python": filepath.Join(saltlab.Bin(t, saltlab.Latest), "python")},
	})
	_, err := master.LoadConfig(lab.Dir, nil, plugins.Module())
	for text, want := range map[string]int{"absent.start": 1, "nowhere.event_return": 1, "external_auth.nobody:": 1, "test.start": 0, "pam": 0} {
		if strings.Count(fmt.Sprint(err), text) != want {
			t.Errorf("%q is not %d times in %v", text, want, err)
		}
	}
}
