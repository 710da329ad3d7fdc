package minion_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
)

func load(t *testing.T, text string, modules ...minion.Module) (minion.Config, error) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "minion"), []byte("id: m\nroot_dir: "+dir+"\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	return minion.LoadConfig(dir, nil, modules...)
}

func TestLoadConfigFollowsSalt(t *testing.T) {
	for text, want := range map[string]string{
		"master: [a, b]\nmaster_type: Failover": "[a:4506 b:4506] true 0s zeromq 0 false map[]",
		"":                                      "[salt:4506] false 0s zeromq 0 false map[]",
		"master: [a, 'b:1', '::1']\nmaster_port: 7\nmaster_type: failover\nmaster_failback: true\nmaster_failback_interval: 9": "[a:7 b:1 [::1]:7] true 9s zeromq 0 false map[]",
		"master: a\ntransport: ws\npublish_port: 8\nsign_pub_messages: false\ngrains: {a: 1}\nprocess_count_max: -1":           "[a:4506] false 0s ws 8 true map[a:1]",
	} {
		cfg, err := load(t, text)
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintln(cfg.Masters, cfg.Failover, cfg.Failback, cfg.Transport.Protocol.Name(), cfg.PublishPort, cfg.Security.InsecureUnsignedPublishes, cfg.Grains)
		if got != want+"\n" {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestLoadConfigNamesEachOptionThatItRefuses(t *testing.T) {
	_, err := load(t, "beacons: {load: []}\ngrains: [1]\nverify_master_pubkey_sign: true\nsaltwire: {salt_call: /nonexistent}\ncmd_blacklist_glob: 'rm *'")
	for _, name := range []string{"beacons:", "grains:", "master_sign.pub", "saltwire.salt_call:", "cmd_blacklist_glob:"} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s is not named in: %v", name, err)
		}
	}
}

func TestNewNamesWhatIsMissing(t *testing.T) {
	for want, cfg := range map[string]minion.Config{
		"Config.Masters": {ID: "m", Ephemeral: true},
		"Config.ID":      {Masters: []string{"127.0.0.1"}, Ephemeral: true},
		"Ephemeral":      {ID: "m", Masters: []string{"127.0.0.1"}},
		"takes no Dir":   {ID: "m", Masters: []string{"127.0.0.1"}, Ephemeral: true, Dir: t.TempDir()},
		"negative":       {Jobs: minion.Jobs{Max: -1}},
	} {
		cfg.GrainSources.NoCore = true
		if _, err := minion.New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

func TestTheKeyAndThePinSurviveARestart(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		dir := r.TempDir()
		inDir := func(cfg *minion.Config) { cfg.Dir = dir }
		a := r.master("a")
		r.minion(inDir).stop()
		r.minion(inDir)
		r.expect(string(must(os.ReadFile(filepath.Join(dir, "pki", "minion_master.pub")))), a.PublicKey().PEM())
	})
}

func TestOptionsOfTheFileReachTargetsAndFunctions(t *testing.T) {
	loaded, err := load(t, "master: a\ncmd_blacklist_glob: ['a*']\nnodegroups: {mine: m}\nsaltwire: {ignore: [schedule]}")
	if err != nil {
		t.Fatal(err)
	}
	onZeroMQ(t, func(r *rig) {
		s := r.scriptedMaster()
		s.answer("_pillar", `{"schedule": {"a": {}}, "cmd_blacklist_glob": []}`)
		r.minion(func(cfg *minion.Config) {
			loaded.Transport, loaded.Suite, loaded.GrainSources, loaded.HostAccess = cfg.Transport, cfg.Suite, cfg.GrainSources, true
			*cfg = loaded
		})
		r.expect(s.result(time.Second, s.start("N@mine", "cmd.run ax nowhere")).Value, `"ERROR: The shell command...`)
		s.script("grains.has_value saltwire_unsupported => 0 false")
	})
}

func TestDisabledModulesAreGoneWhoeverSuppliesThem(t *testing.T) {
	loaded := must(load(t, "master: a\ndisable_modules: [cmdmod, pkg]"))
	onZeroMQ(t, func(r *rig) {
		a, _ := r.master("a"), r.minion(func(cfg *minion.Config) {
			cfg.Disabled, cfg.HostAccess = loaded.Disabled, true
			cfg.Fallback = func(context.Context, job.Call) (any, error) { return "fallback", nil }
		})
		a.script(`cmd.run true => 1 "'cmd.run' is not available."
			pkg.install => 1 "'pkg.install' is not available."
			sys.list_functions cmd => 0 []
			user.add => 0 "fallback"`)
	})
}

func TestStartupStatesRunOnceAndNeedSomethingToRunThem(t *testing.T) {
	const text = "master: a\nstartup_states: sls\nsls_list: [a, b]"
	if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), "startup_states:") {
		t.Errorf("without states: %v", err)
	}
	loaded := must(load(t, text, claiming("startup_states")))
	onZeroMQ(t, func(r *rig) {
		s, _ := r.scriptedMaster(), r.minion(func(cfg *minion.Config) {
			cfg.Startup, cfg.Fallback = loaded.Startup, func(_ context.Context, call job.Call) (any, error) { return fmt.Sprint(call), nil }
		})
		r.each("a", (*relay.Link).Cut)
		time.Sleep(time.Minute)
		r.expect([]any{s.result(time.Second, "req").Value, len(s.asked("_return"))}, `["{state.sls [[\"a\",\"b\"]]}" 1]`)
	})
}
