package master_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/master"
)

// saltDir writes files as Windows would save them. ROOT stands for their folder.
func saltDir(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		text = "\ufeff" + strings.NewReplacer("ROOT", dir, "\n", "\r\n").Replace(text)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	}
	return dir
}

func TestAMasterMustKeepItsKeyOrSaySo(t *testing.T) {
	for _, cfg := range []master.Config{{}, {Ephemeral: true, Dir: t.TempDir()}, {Ephemeral: true, Syndics: []string{"a/b"}}} {
		cfg.Endpoints = []master.Endpoint{master.Loopback(nil)}
		if _, err := master.New(cfg); err == nil {
			t.Errorf("%+v passes", cfg)
		}
	}
}

func TestASecondMasterLeavesTheFirstAloneAndCloseFreesThePorts(t *testing.T) {
	dir := must(os.MkdirTemp("", "m")) // short enough for sockets
	defer os.RemoveAll(dir)
	cfg := master.Config{Dir: dir, Suite: quickSuite(), Endpoints: []master.Endpoint{master.Loopback(nil)}}
	first := must(master.New(cfg))
	if _, err := master.New(cfg); err == nil {
		t.Error("a second master took the folders")
	}
	must(os.Stat(filepath.Join(dir, "run", "master_event_pub.ipc")))
	check(t, first.Close())
	if err := first.Run(context.Background()); !errors.Is(err, master.ErrClosed) {
		t.Errorf("Run after Close: %v", err)
	}
	if _, err := first.Subscribe(t.Context()); !errors.Is(err, master.ErrClosed) {
		t.Errorf("Subscribe after Close: %v", err)
	}
	cfg.Endpoints = first.Endpoints()
	second := must(master.New(cfg))
	if check(t, second.Close()); !second.PublicKey().Equal(first.PublicKey()) {
		t.Error("the key has changed")
	}
}

func TestLoadConfigNamesAllThatItCannotHonour(t *testing.T) {
	text := "root_dir: ROOT\nworker_threads: 9\nreactor: [{a: [b]}]\nfileserver_backend: [gitfs]\nminimum_auth_version: 0\n"
	_, err := master.LoadConfig(saltDir(t, map[string]string{"master": text + "ret_port: many\n"}), nil)
	for _, name := range []string{"reactor", "fileserver_backend", "minimum_auth_version", "ret_port"} {
		if !strings.Contains(fmt.Sprint(err), name) {
			t.Errorf("%s is not named in: %v", name, err)
		}
	}
	cfg, err := master.LoadConfig(saltDir(t, map[string]string{
		"master":          text + "saltwire: {ignore: [reactor, fileserver_backend, minimum_auth_version]}\n",
		"master.d/a.conf": "transport: TCP\npublish_session: 0\ntransport_opts: {zeromq: {ret_port: 1, publish_port: 2}}\n",
	}), nil)
	check(t, err)
	if e := cfg.Endpoints; len(e) != 2 || e[0].Protocol.Name() != "tcp" || e[1].RequestAddr != "0.0.0.0:1" || cfg.Auth.KeyLifetime >= 0 || cfg.Auth.InsecureKeepKeys {
		t.Errorf("%+v", cfg)
	}
}

func TestAutosign(t *testing.T) {
	dir := saltDir(t, map[string]string{
		"master": "root_dir: ROOT\npki_dir: ROOT/pki\nautosign_file: ROOT/yes\nautoreject_file: ROOT/no\nautosign_grains_dir: ROOT/grains\n",
		"yes":    "web*\n\n# db1\n  app[0-9]+  \n", "no": "web-old\n", "grains/uuid": "1234\n", "pki/minions_autosign/once": "",
	})
	decide := must(master.LoadConfig(dir, nil)).Auth.Decide
	for _, c := range []struct {
		id, grains string
		want       auth.KeyState
	}{
		{"web1", "{}", auth.Accepted}, {"app12", "{}", auth.Accepted}, {"app12x", "{}", auth.Pending}, {"db1", "{}", auth.Pending},
		{"web-old", "{}", auth.Rejected}, {"once", "{}", auth.Accepted}, {"once", "{}", auth.Pending},
		{"x", `{"uuid": 1234}`, auth.Accepted}, {"x", `{"uuid": ""}`, auth.Pending}, {"x", `{"../yes": "web*"}`, auth.Pending},
	} {
		if got := decide(t.Context(), auth.Applicant{ID: c.id, Grains: js(c.grains)}); got != c.want {
			t.Errorf("%s %s: %s", c.id, c.grains, got)
		}
	}
	check(t, os.Chmod(filepath.Join(dir, "no"), 0o666))
	if got := decide(t.Context(), auth.Applicant{ID: "web-old"}); got != auth.Pending {
		t.Errorf("with a list of rejections that anyone can write: %s", got)
	}
}

func TestEachOptionOfRotationTurnsOffItsOwnTrigger(t *testing.T) {
	for text, want := range map[string][2]bool{"": {true, true}, "publish_session: 0": {false, true}, "rotate_aes_key: False": {true, false}} {
		policy := must(master.LoadConfig(saltDir(t, map[string]string{"master": "root_dir: ROOT\n" + text}), nil)).Auth
		if got := [2]bool{policy.KeyLifetime >= 0, !policy.InsecureKeepKeys}; got != want {
			t.Errorf("%q: keys rotate by age and by removal: %v", text, got)
		}
	}
}
