package postgres

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/master"
)

func load(t *testing.T, options string) (*module, error) {
	dir, p := t.TempDir(), Module()
	if err := os.WriteFile(filepath.Join(dir, "master"), []byte("id: m\nroot_dir: "+dir+"\n"+options), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := master.LoadConfig(dir, nil, p)
	return p.(*module), err
}

func TestOptionsNameTheDatabase(t *testing.T) {
	p, err := load(t, `master_job_cache: pgjsonb
returner.pgjsonb: {host: db.example, port: '6432'}
returner.pgjsonb.host: other.example
returner.pgjsonb.pass: it's \ secret
returner.pgjsonb.sslmode: None`)
	if err != nil {
		t.Fatal(err)
	}
	c := p.settings.ConnConfig
	if got := fmt.Sprintln(c.Host, c.Port, c.User, c.Database, c.Password, p.Jobs, p.Events); got != "db.example 6432 salt salt it's \\ secret true false\n" {
		t.Error(got)
	}
}

func TestWhatTheModuleDoesNotHonourIsRefused(t *testing.T) {
	for options, want := range map[string]string{
		"master_job_cache: mysql":                                  "master_job_cache: not supported",
		"event_return: [pgjsonb, mysql]":                           "event_return: not supported",
		"event_return: pgjsonb\nreturner.pgjsonb.sslcrl: /crl":     "sslcrl: not supported",
		"event_return: pgjsonb\nreturner.pgjsonb.sslmode: perhaps": "sslmode",
	} {
		if _, err := load(t, options+"\nreturner.pgjsonb.pass: a' hidden"); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "hidden") {
			t.Errorf("%q: %v", options, err)
		}
	}
}
