package services_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/services"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
)

func operators(t *testing.T, text string) (eauth.Config, error) {
	dir := t.TempDir()
	for name, text := range map[string]string{"master": strings.ReplaceAll("root_dir: $DIR\n"+text, "$DIR", dir), "users": "pw;alice\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := saltconfig.Load(dir, saltconfig.Master)
	if err != nil {
		t.Fatal(err)
	}
	config := services.Operators(c, store.Layout3006)
	services.RefuseLogins(c, &config)
	return config, c.Err()
}

func TestOperators(t *testing.T) {
	config, err := operators(t, `
external_auth:
  file: {^filename: $DIR/users, ^field_separator: ";", ^username_field: 2, ^password_field: "1", alice: [test.ping], ops%: ['@jobs']}
  pam: {bob: ['.*']}
token_expire_user_override: {file: [alice]}
saltwire: {ignore: [external_auth.pam]}
`)
	if err != nil || len(config.Backends) != 1 || !config.Backends["file"].Groups["ops"].AllowsRunner(job.Call{Fun: "jobs.active"}) {
		t.Fatalf("got %+v, %v", config, err)
	}
	a, err := eauth.NewAuthority(config)
	if err != nil {
		t.Fatal(err)
	}
	token, err := a.Login(t.Context(), job.Credentials{Eauth: "file", User: "alice", Password: "pw"}, time.Minute)
	if err != nil || token.Permissions.String() != `["test.ping"]` || token.Expire.Sub(token.Start) != time.Minute {
		t.Fatalf("got %s, %v", token.Raw(), err)
	}
	if _, err := os.Stat(filepath.Join(config.KeyDir, "tokens", token.Value)); err != nil {
		t.Error(err)
	}
}

func TestBadOperatorsAreNamed(t *testing.T) {
	_, err := operators(t, "external_auth: {pam: {}, file: {a: []}, sharedsecret: {}}\npublisher_acl: {bob: ['(']}")
	for _, want := range []string{"external_auth.pam: not supported", "external_auth.file.^filename", "sharedsecret: external_auth needs", "publisher_acl.bob"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error should mention %q: %v", want, err)
		}
	}
}
