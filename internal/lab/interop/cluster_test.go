//go:build salt

package interop

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/cluster"
)

// tryJoin runs a member in this process.
func tryJoin(t *testing.T, lab *saltlab.Master, modules ...master.Module) (*ourMaster, error) {
	t.Helper()
	_, logger := newLogBook(t)
	cfg, cfgErr := master.LoadConfig(lab.Dir, logger, modules...)
	shared, sharedErr := cluster.LoadConfig(lab.Dir)
	if err := errors.Join(cfgErr, sharedErr); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), saltlab.Patience)
	defer cancel()
	member, err := cluster.Join(ctx, shared, &cfg)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = member.Close() })
	return serveMaster(t, lab, func(c *master.Config) { *c = cfg }), nil
}

func join(t *testing.T, lab *saltlab.Master, modules ...master.Module) *ourMaster {
	t.Helper()
	m, err := tryJoin(t, lab, modules...)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestRealMinionsSeeThreeMastersAsOne(t *testing.T) {
	t.Parallel()
	servers, urls := saltlab.StartNATS(t, 3, "")
	labs := saltlab.NewMembers(t, 3, saltlab.Options{
		"auto_accept": false, "saltwire": saltlab.Options{"nats": urls},
		"sharedsecret": "s", "external_auth": saltlab.Options{"sharedsecret": saltlab.Options{"ops": []string{".*"}}},
	})
	var members []*ourMaster
	for _, lab := range labs {
		saltlab.WriteFiles(t, lab.PillarDir, map[string]string{"top.sls": "base: {'*': [a]}", "a.sls": "password: hunter2-hunter2"})
		members = append(members, join(t, lab))
	}
	a, b, c, third := members[0], members[1], members[2], labs[2]
	// Each minion asks one member and listens to another.
	labs[0].NewMinion(saltlab.V3008, "new", saltlab.Options{"publish_port": labs[1].PublishPort, "max_event_size": 1 << 24}).Launch()
	labs[1].NewMinion(saltlab.V3006, "old", saltlab.Options{"publish_port": labs[0].PublishPort}).Launch()
	saltlab.Await(t, "two pending keys on the third member", func() bool {
		entries, _ := os.ReadDir(filepath.Join(third.PKIDir, "minions_pre"))
		return len(entries) == 2
	})
	third.Run("salt-key", "-y", "-a", "new")
	if _, err := b.Wheel(t.Context(), job.Command{Fun: "key.accept", Args: []any{"old"}}); err != nil {
		t.Fatal(err)
	}
	saltlab.Await(t, "both minions to subscribe", func() bool { return a.Stats().Subscribers+b.Stats().Subscribers == 2 })
	c.awaitPing(t, "new", "old")

	var answers map[string]bool
	if third.RunJSON(&answers, "salt", "-I", "password:hunter*", "test.sleep", "3", "-t", "1", "--static"); !answers["new"] || !answers["old"] {
		t.Errorf("a job longer than the timeout: %v", answers)
	}
	large := strings.Repeat("hunter2-", 400_000)
	r := c.run(t, []string{"new"}, "test.echo", large)["new"]
	if record, err := a.Lookup(t.Context(), r.JID); err != nil || len(record.Returns) != 1 || record.Returns[0].Value.Len() != len(large) || r.Value.Len() != len(large) {
		t.Errorf("a return of %d bytes came with %d: %v", len(large), r.Value.Len(), err)
	}
	c.call(t, "new", "mine.send", "test.ping")
	saltlab.Await(t, "the mine", func() bool { return c.call(t, "old", "mine.get", "*", "test.ping").String() == `{"new":true}` })
	token, err := a.Login(t.Context(), job.Credentials{Eauth: "sharedsecret", User: "ops", Password: "s"})
	if got, tokenErr := b.Token(t.Context(), token.Value); errors.Join(err, tokenErr) != nil || got.User != "ops" {
		t.Errorf("a token on another member: %v, %v", err, tokenErr)
	}
	if err := c.Logout(t.Context(), token.Value); err != nil {
		t.Error(err)
	} else if _, err := b.Token(t.Context(), token.Value); !errors.Is(err, job.ErrUnauthenticated) {
		t.Errorf("after a logout: %v", err)
	}

	var stored strings.Builder
	_ = filepath.WalkDir(servers[0].Dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		stored.Write(content)
		return nil
	})
	for _, secret := range []string{"hunter2-hunter2", token.Value, "PUBLIC KEY", "test.sleep"} {
		if strings.Contains(stored.String(), secret) || stored.Len() < len(large) {
			t.Errorf("NATS has %q among its %d bytes", secret, stored.Len())
		}
	}
}

func TestJoiningNeedsTheKeyAndCredentialsAndLosesNoMinionKeys(t *testing.T) {
	t.Parallel()
	ssl := saltlab.MutualTLS(t)
	_, address := saltlab.StartNATS(t, 1, fmt.Sprintf("authorization {user: salt, password: sesame}\ntls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true}", ssl["certfile"], ssl["keyfile"]))
	options := func(password string, importKeys bool) saltlab.Options {
		url := strings.Replace(address, "//", "//salt:"+password+"@", 1)
		return saltlab.Options{"saltwire": saltlab.Options{"nats": saltlab.Options{"url": url, "ssl": ssl, "import_keys": importKeys}}}
	}
	labs := saltlab.NewMembers(t, 2, options("wrong", false))
	key, err := crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519})
	if err != nil {
		t.Fatal(err)
	}
	odd := "we.b *>"
	for _, lab := range labs {
		saltlab.WriteFiles(t, lab.PKIDir, map[string]string{"minions/" + odd: key.Public().PEM(), "minions/gone": key.Public().PEM()})
	}
	for _, want := range []string{"Authorization", "import_keys"} {
		if _, err := tryJoin(t, labs[0]); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "wrong") {
			t.Errorf("got %v, want %s", err, want)
		}
		labs[0].Configure(options("sesame", false))
	}
	labs[0].Configure(options("sesame", true))
	labs[1].Configure(options("sesame", true))
	if err := join(t, labs[0]).Keys().Delete(t.Context(), "gone"); err != nil {
		t.Fatal(err)
	}
	ids, err := join(t, labs[1]).Keys().List(t.Context(), auth.Accepted)
	if _, statErr := os.Stat(filepath.Join(labs[1].PKIDir, "minions", "gone")); err != nil || !slices.Equal(ids, []string{odd}) || statErr == nil {
		t.Errorf("after an old copy of the keys has joined: %q, %v", ids, err)
	}
	if _, err := tryJoin(t, saltlab.NewMaster(t, saltlab.Latest, options("sesame", false))); !errors.Is(err, cluster.ErrOtherKey) {
		t.Errorf("with another key: %v", err)
	}
}
