package eauth_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

func newAuthority(t *testing.T, config eauth.Config) *eauth.Authority {
	t.Helper()
	inOps := func(ctx context.Context, user, password string) ([]string, error) {
		_, err := eauth.SharedSecret(secret).Authenticate(ctx, user, password)
		return map[string][]string{"carol": {"ops"}}[user], err
	}
	config.Backends = map[string]eauth.Backend{"site": {
		Authenticator: eauth.AuthenticatorFunc(inOps),
		Users:         map[string]eauth.ACL{"alice": aclOf(t, `["own"]`), "*": aclOf(t, `["all"]`)},
		Groups:        map[string]eauth.ACL{"ops": aclOf(t, `["ops"]`)},
	}}
	a, err := eauth.NewAuthority(config)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func login(user string) job.Credentials {
	return job.Credentials{Eauth: "site", User: user, Password: secret}
}

func TestUsersGetTheirACLs(t *testing.T) {
	for _, test := range []struct {
		user       string
		permissive bool
		want       string
	}{{"alice", false, `["own"]`}, {"alice", true, `["own","all"]`}, {"carol", false, `["ops","all"]`}, {".*", false, `["all"]`}} {
		op, err := newAuthority(t, eauth.Config{PermissiveACL: test.permissive}).Authenticate(t.Context(), login(test.user))
		if err != nil || op.Name != test.user || op.ACL.Raw().String() != test.want {
			t.Errorf("%+v: got %s, %v", test, op.ACL.Raw(), err)
		}
	}
}

func TestBadCredentialsAreRefused(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a := newAuthority(t, eauth.Config{Tokens: eauth.DiskTokens{Dir: t.TempDir()}})
		for i, c := range []job.Credentials{
			{}, {User: "root"}, {Key: "guess"}, {Token: "../users"}, {Token: strings.Repeat("0", 64), Key: a.Owner().Key},
			{Eauth: "site", User: "alice", Password: "guess"}, {Eauth: "site", Password: secret}, {Eauth: "auto", User: "alice"},
		} {
			start := time.Now()
			if _, err := a.Authenticate(t.Context(), c); !errors.Is(err, job.ErrUnauthenticated) || c.Eauth != "" && time.Since(start) != time.Second {
				t.Errorf("credentials %d: %v after %v", i, err, time.Since(start))
			}
		}
	})
}

func TestTokensLastUntilExpiryOrLogout(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "tokens")
	for _, store := range []eauth.TokenStore{new(eauth.MemoryTokens), eauth.DiskTokens{Dir: dir}, eauth.DiskTokens{Dir: dir, Layout3006: true}} {
		bubble.Test(t, func(t *testing.T) {
			ctx, a := t.Context(), newAuthority(t, eauth.Config{Tokens: store, TokenLifetime: time.Hour})
			valid := func(token eauth.Token) bool {
				op, err := a.Authenticate(ctx, job.Credentials{Token: token.Value})
				return err == nil && op.Name == "carol" && op.ACL.Raw().String() == `["ops","all"]`
			}
			old, _ := a.Login(ctx, login("carol"), 100*time.Hour)
			time.Sleep(59 * time.Minute)
			fresh, _ := a.Login(ctx, login("carol"), 0)
			if !valid(old) || strings.Contains(fmt.Sprintf("%+v %#v", old, old), old.Value) {
				t.Errorf("%T: the token should be valid, and print without its value", store)
			}
			files, _ := os.ReadDir(dir)
			for _, file := range files {
				if info, _ := file.Info(); info.Mode() != 0o600 {
					t.Errorf("a token has mode %v", info.Mode())
				}
			}
			time.Sleep(time.Minute)
			if valid(old) || a.ExpireTokens(ctx) != nil || !valid(fresh) {
				t.Errorf("%T: only the old token should have expired", store)
			}
			if _, err := store.Get(ctx, old.Value); !errors.Is(err, job.ErrUnauthenticated) {
				t.Errorf("%T: the old token is still stored: %v", store, err)
			}
			if err := a.Logout(ctx, fresh.Value); err != nil || valid(fresh) {
				t.Errorf("%T: after logout: %v", store, err)
			}
		})
	}
}

func TestKeyGrantsItsUsersACLUnderAnyName(t *testing.T) {
	a := newAuthority(t, eauth.Config{Owner: "salt", SudoACL: true, PublisherACL: map[string]eauth.ACL{"dave": aclOf(t, `["own"]`)}})
	dave, _ := a.KeyOf("dave")
	for _, test := range []struct{ key, claim, want string }{
		{dave.Key, "dave", `dave ["own"] false`}, {dave.Key, "root", `dave ["own"] false`}, {dave.Key, "sudo_root", `dave ["own"] false`},
		{a.Owner().Key, "anyone", `anyone [] true`}, {a.Owner().Key, "sudo_dave", `sudo_dave ["own"] false`}, {a.Owner().Key, "sudo_eve", ` [] false`},
	} {
		op, _ := a.Authenticate(t.Context(), job.Credentials{User: test.claim, Key: test.key})
		if got := fmt.Sprintf("%s %s %v", op.Name, op.ACL.Raw(), op.ACL.IsUnrestricted()); got != test.want {
			t.Errorf("as %s: got %s, want %s", test.claim, got, test.want)
		}
	}
}

func TestKeyFilesArePrivateAndKept(t *testing.T) {
	config := eauth.Config{Owner: "salt", KeyDir: t.TempDir(), PublisherACL: map[string]eauth.ACL{"no-such-user": aclOf(t, `[".*"]`)}}
	file := save(t, filepath.Join(config.KeyDir, ".salt_key"), "")
	first := newAuthority(t, config)
	text, _ := os.ReadFile(file)
	if info, _ := os.Stat(file); len(text) != 76 || string(text) != first.Owner().Key || info.Mode() != 0o600 {
		t.Errorf("the file has %d bytes and mode %v", len(text), info.Mode())
	}
	if _, ok := first.KeyOf("no-such-user"); ok || newAuthority(t, config).Owner().Key != first.Owner().Key {
		t.Error("the owner's key should last, and an unknown user get none")
	}
	if err := os.Chmod(file, 0o644); err != nil || newAuthority(t, config).Owner().Key == first.Owner().Key {
		t.Error("a key that anyone could read should be replaced", err)
	}
}

func TestOthersCannotListTheTokensInSaltsFolder(t *testing.T) {
	tokens := eauth.DiskTokens{Dir: t.TempDir()}
	for name, use := range map[string]func() error{
		"a login": func() error { return tokens.Put(t.Context(), eauth.Token{Value: strings.Repeat("a", 64)}) },
		"upkeep":  func() error { return tokens.Expire(t.Context(), time.Now()) },
	} {
		err := errors.Join(os.Chmod(tokens.Dir, 0o755), use())
		if info, _ := os.Stat(tokens.Dir); err != nil || info.Mode().Perm() != 0o711 {
			t.Errorf("after %s the mode is %v: %v", name, info.Mode(), err)
		}
	}
}

func TestAuthorizeJob(t *testing.T) {
	a := newAuthority(t, eauth.Config{BlockedUsers: []string{"mal*"}, BlockedFunctions: []string{`cmd\..*`}})
	owner, err := a.Authenticate(t.Context(), a.Owner())
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		op      eauth.Operator
		calls   []string
		allowed bool
	}{
		{owner, []string{"test.ping"}, true}, {owner, []string{"test.ping", "cmd.run"}, false},
		{eauth.Operator{Name: "mallory", ACL: owner.ACL}, []string{"test.ping"}, false},
		{eauth.Operator{Name: "bob"}, []string{"saltutil.find_job"}, true},
		{eauth.Operator{Name: "bob"}, []string{"saltutil.find_job", "test.ping"}, false},
	} {
		if err := a.AuthorizeJob(test.op, jobOf(target.Glob("*"), test.calls...), eauth.Scope{}); errors.Is(err, job.ErrDenied) == test.allowed {
			t.Errorf("%s, %s: %v", test.op.Name, test.calls, err)
		}
	}
}

func FuzzParseToken(f *testing.F) {
	f.Add([]byte(eauth.Token{Value: "ab", User: "alice", Groups: []string{"ops"}, Expire: time.Unix(1800000000, 5000)}.Raw()))
	f.Fuzz(func(t *testing.T, data []byte) {
		raw, _ := payload.Parse(data)
		if token, err := eauth.ParseToken(raw); err == nil {
			if again, err := eauth.ParseToken(token.Raw()); err != nil || again.Value != token.Value || again.Expire.Sub(token.Expire).Abs() > time.Millisecond {
				t.Errorf("%s came back as %s, %v", token.Raw(), again.Raw(), err)
			}
		}
	})
}

func TestAnOverlongPasswordReachesNoAuthenticator(t *testing.T) {
	a, err := eauth.NewAuthority(eauth.Config{FailureDelay: -1, Backends: map[string]eauth.Backend{
		"site": {Authenticator: eauth.InsecureAuto(), Users: map[string]eauth.ACL{"*": aclOf(t, `["all"]`)}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	long := job.Credentials{Eauth: "site", User: "alice", Password: strings.Repeat("x", 17<<10)}
	_, commandErr := a.Authenticate(t.Context(), long)
	if _, loginErr := a.Login(t.Context(), long, 0); !errors.Is(commandErr, job.ErrUnauthenticated) || !errors.Is(loginErr, job.ErrUnauthenticated) {
		t.Errorf("got %v and %v", commandErr, loginErr)
	}
}

func TestATokenEndsWithItsBackEndAndOnlySomeChooseItsLife(t *testing.T) {
	tokens := new(eauth.MemoryTokens)
	a := newAuthority(t, eauth.Config{Tokens: tokens, MayChooseLifetime: func(_, user string) bool { return user == "alice" }})
	without, err := eauth.NewAuthority(eauth.Config{Tokens: tokens})
	if err != nil {
		t.Fatal(err)
	}
	for user, want := range map[string]time.Duration{"alice": 100 * time.Hour, "carol": 12 * time.Hour} {
		token, err := a.Login(t.Context(), login(user), 100*time.Hour)
		if got := token.Expire.Sub(token.Start); err != nil || got != want {
			t.Errorf("%s has a token for %v: %v", user, got, err)
		}
		if _, err := without.Token(t.Context(), token.Value); !errors.Is(err, job.ErrUnauthenticated) {
			t.Errorf("without its back end: %v", err)
		}
	}
}

func TestASudoerIsHeldToRulesOnlyWithSudoACL(t *testing.T) {
	for _, held := range []bool{false, true} {
		a := newAuthority(t, eauth.Config{SudoACL: held, PublisherACL: map[string]eauth.ACL{"bob": aclOf(t, `["own"]`)}})
		if op, err := a.AsOwner("sudo_bob"); err != nil || op.ACL.IsUnrestricted() == held {
			t.Errorf("with SudoACL %v: %s, %v", held, op.ACL.Raw(), err)
		}
	}
}
