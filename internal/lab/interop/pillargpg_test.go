//go:build salt

package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
)

// newKeyring makes a key in a folder, and returns a function that encrypts a text for it.
func newKeyring(t *testing.T, home string) (encrypt func(text string) string) {
	t.Helper()
	if err := os.MkdirAll(home, 0o700); err != nil {
		t.Fatal(err)
	}
	gpg := func(stdin string, args ...string) string {
		result := saltlab.Exec(t, stdin, "gpg", append([]string{"--homedir", home, "--batch"}, args...)...)
		if result.Code != 0 {
			t.Fatal(result.Stderr)
		}
		return result.Stdout
	}
	t.Cleanup(func() { saltlab.Exec(t, "", "gpgconf", "--homedir", home, "--kill", "gpg-agent") })
	gpg("", "--passphrase", "", "--quick-generate-key", "pillar", "future-default", "default", "never")
	return func(text string) string { return gpg(text, "--armor", "--recipient", "pillar", "--encrypt") }
}

func asBlock(message string) string {
	return "|\n    " + strings.ReplaceAll(strings.TrimSpace(message), "\n", "\n    ")
}

func TestATemplatedAndEncryptedPillarNeedsNoPython(t *testing.T) {
	t.Parallel()
	lab, bin := saltlab.NewMaster(t, saltlab.Latest, nil), t.TempDir()
	encrypt := newKeyring(t, filepath.Join(lab.Dir, "gpgkeys"))
	gpg, err := exec.LookPath("gpg")
	if err == nil {
		err = os.Symlink(gpg, bin+"/gpg")
	}
	if lab.Program = bin + "/master"; err == nil {
		script := fmt.Sprintf("#!/bin/sh\nPATH=%s exec %s \"$@\"\n", bin, saltlab.Build(t, "github.com/saltwire/saltwire/examples/master"))
		err = os.WriteFile(lab.Program, []byte(script), 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	lab.Configure(saltlab.Options{"saltwire": saltlab.Options{"salt_python": "/no/python"}})
	saltlab.WriteFiles(t, lab.PillarDir, map[string]string{
		"top.sls":   "base:\n  '{{ grains.id }}': [db]\n",
		"map.jinja": "{% set db = salt['grains.filter_by']({'Linux': {'port': 5432}}, 'kernel') %}",
		"db.sls":    "#!jinja|yaml|gpg\n{% from 'map.jinja' import db %}\ndb:\n  url: {{ grains.id }}:{{ db.port }}\n  password: " + asBlock(encrypt("hunter2\n")) + "\n",
	})
	minion := lab.NewMinion(saltlab.Latest, "web1", nil)
	lab.Start()
	var got struct{ Local map[string]map[string]string }
	if minion.RunJSON(&got, "salt-call", "pillar.items"); fmt.Sprint(got.Local) != "map[db:map[password:hunter2 url:web1:5432]]" {
		t.Errorf("got %v", got.Local)
	}
}

func TestEncryptedPillarEqualsSalts(t *testing.T) {
	t.Parallel()
	home := filepath.Join(saltlab.TempDir(t), "keys")
	encrypt := newKeyring(t, home)
	secret, foreign := encrypt("s3cret é\n\n"), newKeyring(t, home+"2")("other")
	oneLine := "'" + strings.ReplaceAll(strings.TrimSpace(secret), "\n", `\n`) + "'"
	var cases []pillarCase
	for _, c := range [][2]string{
		{"", "#!yaml|gpg\na:\n  b: " + asBlock(secret) + "\n  c: [1, " + oneLine + "]\n  d: " + asBlock("x "+secret+secret+"y")},
		{"", "#!yaml|gpg\na: " + asBlock(encrypt("\xff\x00"))},
		{"", "#!gpg|yaml\n" + encrypt("a: {b: yes}\n")},
		{"", "#!jinja|gpg|yaml\n" + encrypt("a: '{{ 1 }}'") + "b: {{ 2 }}\n"},
		{"", "a: {{ salt['slsutil.renderer'](string=" + oneLine + ", default_renderer='gpg') | tojson }}"},
		{"", "#!yaml|gpg\na: " + asBlock(foreign)},
		{"gpg_decrypt_must_succeed: false", "#!yaml|gpg\na: " + asBlock(foreign)},
		{"decrypt_pillar: ['a:b', {c: gpg}, 'no:such']", "a:\n  b: " + oneLine + "\n  left: " + oneLine + "\nc: [" + oneLine + "]"},
		{"decrypt_pillar: [a]", "a: " + asBlock(foreign)},
	} {
		dir := t.TempDir()
		saltlab.WriteFiles(t, dir, map[string]string{
			"master":       fmt.Sprintf("id: m\nroot_dir: %[1]s\npillar_roots: {base: [%[1]s/base]}\ngpg_keydir: %s\nsaltwire: {salt_python: /no/python}\n%s\n", dir, home, c[0]),
			"base/top.sls": "base: {'*': [a]}", "base/a.sls": c[1],
		})
		load, _ := payload.FromJSON([]byte(`{"grains": {}, "saltenv": null, "pillarenv": null, "pillar_override": {}}`))
		cases = append(cases, pillarCase{dir, "web1", load})
	}
	comparePillars(t, saltlab.Latest, cases)

	t.Run("a secret goes with its key", func(t *testing.T) {
		tree := openPillar(t, cases[0].Dir)
		for _, step := range []struct {
			change func() error
			opens  bool
		}{
			{func() error { time.Sleep(2 * time.Second); return nil }, true}, // which lets the folder's time settle
			{func() error { return os.Rename(home+"/private-keys-v1.d", home+"/away") }, false},
		} {
			changeErr := step.change()
			got, err := tree.Pillar(t.Context(), pillar.Request{Minion: "web1"})
			if changeErr != nil || err != nil || strings.Contains(got.String(), "s3cret") != step.opens {
				t.Errorf("got %s, %v, %v", got, err, changeErr)
			}
		}
	})
	t.Run("a minion cannot choose the keys", func(t *testing.T) {
		grains := new(payload.Builder).Text("gpg_keydir", home+"2").Build()
		for _, forSalt := range []string{"", "{{ salt['test.echo']('') }}"} {
			tree := treeWithSalt(t, "", map[string]string{"base/a.sls": "#!jinja|yaml|gpg\n" + forSalt + "a: " + asBlock(foreign)})
			if got, err := tree.Pillar(t.Context(), pillar.Request{Minion: "web1", Grains: grains}); got.Get("_errors") == nil {
				t.Errorf("got %s, %v", got, err)
			}
		}
	})
}
