package auth_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/payload"
)

func fleetKey(t *testing.T, a *auth.Authority, readers ...string) *crypt.Cipher {
	return must(private.Open(a).Take(t.Context(), readers)).Fleet
}

func TestHoweverAHoldersKeyGoesTheNextPublishRotates(t *testing.T) {
	for name, remove := range map[string]func(path string) error{
		"deleted":     os.Remove,
		"overwritten": func(path string) error { return os.WriteFile(path, []byte(quickKey().Public().PEM()), 0o600) },
		"emptied":     func(path string) error { return os.Truncate(path, 0) },
		"now a link":  func(path string) error { return errors.Join(os.Rename(path, path+"2"), os.Symlink(path+"2", path)) },
		"folder gone": func(path string) error { return os.Rename(filepath.Dir(path), filepath.Dir(path)+".old") },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			keys := must(auth.OpenDiskKeys(dir))
			defer keys.Close()
			a := newAuthority(auth.AuthorityConfig{Keys: keys, Policy: acceptAll()})
			subscribers := new(audience)
			private.Open(a).Serve(subscribers)
			creds := must(signIn(t, a, newIdentity("m")))

			check(t, a.Keys().Seed(t.Context(), "never came", quickKey().Public()))
			check(t, a.Keys().Delete(t.Context(), "never came"))
			if !fleetKey(t, a).Equal(creds.Fleet) {
				t.Fatal("the removal of a key that held nothing rotated")
			}
			check(t, remove(filepath.Join(dir, "minions", "m")))
			if _, _, err := a.Open(t.Context(), "m", creds.Session.Seal(payload.Nil(), "")); !errors.Is(err, auth.ErrStale) {
				t.Errorf("request: %v", err)
			}
			if fleetKey(t, a).Equal(creds.Fleet) || !slices.Equal(subscribers.revoked, []string{"m"}) {
				t.Errorf("the minion can read the next job; revoked: %v", subscribers.revoked)
			}
		})
	}
}

func TestEachTriggerHasItsOwnSwitch(t *testing.T) {
	for name, c := range map[string]struct {
		policy           auth.Policy
		onAge, onRemoval bool
	}{
		"default":        {auth.Policy{}, true, true},
		"not by age":     {auth.Policy{KeyLifetime: -1}, false, true},
		"not by removal": {auth.Policy{InsecureKeepKeys: true}, true, false},
	} {
		bubble.Test(t, func(t *testing.T) {
			c.policy.Decide = auth.InsecureAcceptAll
			a, identity := newAuthority(auth.AuthorityConfig{Policy: c.policy}), newIdentity("m")
			before := must(signIn(t, a, identity))
			time.Sleep(25 * time.Hour)
			check(t, a.Maintain(t.Context()))
			after := must(signIn(t, a, identity))
			if before.Fleet.Equal(after.Fleet) == c.onAge || before.Session.Equal(after.Session) == c.onAge {
				t.Errorf("%s: rotation by age is not %v", name, c.onAge)
			}
			check(t, a.Keys().Delete(t.Context(), "m"))
			if fleetKey(t, a).Equal(after.Fleet) == c.onRemoval {
				t.Errorf("%s: rotation by removal is not %v", name, c.onRemoval)
			}
		})
	}
}

func TestARotationWaitsForThoseWhoStillNeedTheKeys(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, slow := newAuthority(auth.AuthorityConfig{Policy: acceptAll()}), newIdentity("slow")
		old := must(signIn(t, a, slow))
		check(t, a.Rotate(t.Context()))
		job := fleetKey(t, a, "slow")
		go func() {
			time.Sleep(3 * time.Second)
			if !must(signIn(t, a, slow)).Fleet.Equal(job) {
				t.Error("the job's key was gone when its minion signed in")
			}
		}()
		if _, _, err := a.Open(t.Context(), "slow", old.Session.Seal(payload.Nil(), "")); err != nil {
			t.Errorf("a request from before the rotation: %v", err)
		}
		for _, bounds := range [][2]time.Duration{{3 * time.Second, 4 * time.Second}, {5 * time.Second, 6 * time.Second}} {
			start := time.Now()
			check(t, a.Rotate(t.Context()))
			if waited := time.Since(start); waited < bounds[0] || waited > bounds[1] {
				t.Errorf("waited %v, want %v", waited, bounds)
			}
			if _, _, err := a.Open(t.Context(), "slow", old.Session.Seal(payload.Nil(), "")); err != nil {
				t.Errorf("a long job's return, after several rotations: %v", err)
			}
			fleetKey(t, a, "slow") // this time the minion stays away
		}
		current := must(signIn(t, a, slow))
		check(t, a.Rotate(t.Context()))
		time.Sleep(11 * time.Minute)
		if _, _, err := a.Open(t.Context(), "slow", current.Session.Seal(payload.Nil(), "")); !errors.Is(err, auth.ErrStale) {
			t.Errorf("long after a rotation: %v", err)
		}
	})
}

func TestARestartKeepsTheKeysUnlessTheFileIsInDoubt(t *testing.T) {
	appendText := func(text string) func(string) error {
		return func(path string) error {
			file := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))
			_, err := file.WriteString(text)
			return errors.Join(err, file.Close())
		}
	}
	for name, c := range map[string]struct {
		between func(path string) error
		kept    bool
	}{
		"untouched":    {func(string) error { return nil }, true},
		"half a line":  {appendText(`{"holder":{"id":"x`), true},
		"damaged line": {appendText("\x00\x00\n"), false},
		"restored":     {func(path string) error { return os.Chtimes(path, time.Time{}, time.Now().Add(-time.Second)) }, false},
		"missing":      {os.Remove, false},
	} {
		t.Run(name, func(t *testing.T) {
			path, key, keys := filepath.Join(t.TempDir(), "generation"), quickKey(), new(auth.MemoryKeys)
			start := func() *auth.Authority {
				return newAuthority(auth.AuthorityConfig{Key: key, Keys: keys, Policy: acceptAll(), Generations: must(auth.OpenDiskGenerations(path))})
			}
			a := start()
			must(signIn(t, a, newIdentity("m")))
			before := must(private.Open(a).Take(t.Context(), nil))
			if info := must(os.Stat(path)); info.Mode().Perm()&0o077 != 0 {
				t.Errorf("mode %v", info.Mode())
			}
			check(t, c.between(path))
			after := must(private.Open(start()).Take(t.Context(), nil))
			if after.Fleet.Equal(before.Fleet) != c.kept || after.Serial <= before.Serial {
				t.Fatalf("same key: %v; serial %d after %d", !c.kept, after.Serial, before.Serial)
			}
			if !fleetKey(t, start()).Equal(after.Fleet) {
				t.Error("the next restart rotated")
			}
			check(t, keys.Delete(t.Context(), auth.Accepted, "m"))
			if fleetKey(t, start()).Equal(before.Fleet) {
				t.Error("a key that was removed while the master was down can read jobs")
			}
		})
	}
}

func TestANewerGenerationFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "generation")
	check(t, os.WriteFile(path, []byte("{\"format\":2}\n"), 0o600))
	if _, err := auth.OpenDiskGenerations(path); err == nil {
		t.Error("it opened")
	}
}

func TestKeyPairIsMadeOnceAndPrivately(t *testing.T) {
	path, suite := filepath.Join(t.TempDir(), "pki", "minion.pem"), crypt.Suite{Key: crypt.Ed25519}
	key := must(auth.LoadKeyPair(path, suite, ""))
	again, public := must(auth.LoadKeyPair(path, suite, "")), must(auth.ReadPublicKey(filepath.Join(filepath.Dir(path), "minion.pub")))
	if !again.Public().Equal(key.Public()) || !public.Equal(key.Public()) || must(os.Stat(path)).Mode().Perm() != 0o400 {
		t.Error("the pair changed, or others can read it")
	}
	check(t, errors.Join(os.Remove(path), os.Symlink("elsewhere", path)))
	if _, err := auth.LoadKeyPair(path, suite, ""); err == nil {
		t.Error("a broken link was taken for a missing key")
	}
}
