package auth_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/lab/vectors"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

func TestKeyGoesThroughItsStates(t *testing.T) {
	var outcomes []auth.Outcome
	a := newAuthority(auth.AuthorityConfig{
		Keys:     must(auth.OpenDiskKeys(t.TempDir())),
		OnSignIn: func(_ context.Context, _ auth.Applicant, o auth.Outcome) { outcomes = append(outcomes, o) },
	})
	ctx, keys, minion, impostor := t.Context(), a.Keys(), newIdentity("web1"), newIdentity("web1")
	expect := func(identity *auth.Identity, want error) {
		t.Helper()
		if _, err := signIn(t, a, identity); !errors.Is(err, want) || err != nil && retry.Classify(err) != retry.Wait {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	expect(minion, auth.ErrPending)
	expect(impostor, auth.ErrRejected)
	check(t, keys.Accept(ctx, "web1"))
	check(t, keys.Accept(ctx, "web1"))
	expect(minion, nil)
	expect(impostor, auth.ErrRejected)
	if denied := must(keys.Get(ctx, auth.Denied, "web1")); !denied.Equal(impostor.Key().Public()) {
		t.Error("the impostor's key is not on file")
	}
	check(t, keys.Reject(ctx, "web1"))
	check(t, keys.Reject(ctx, "web1"))
	expect(minion, auth.ErrRejected)
	check(t, keys.Delete(ctx, "web1"))
	check(t, keys.Seed(ctx, "web1", impostor.Key().Public()))
	expect(impostor, nil)
	if err := keys.Accept(ctx, "other"); !errors.Is(err, auth.ErrNoKey) {
		t.Errorf("accepting an unknown id: %v", err)
	}
	if got := fmt.Sprint(outcomes); got != "[pend denied accept denied reject accept]" {
		t.Errorf("outcomes %s", got)
	}
}

func TestRepliesThatAreNotTheMastersChangeNothing(t *testing.T) {
	pinFile := filepath.Join(t.TempDir(), "minion_master.pub")
	identity := must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: quickKey(), Trust: auth.Trust{File: pinFile}}))
	genuine := newAuthority(auth.AuthorityConfig{Policy: acceptAll()})

	attempt := must(identity.Begin())
	reply := must(genuine.SignIn(t.Context(), attempt.Load(), 1))
	if _, err := attempt.Finish(with(reply, "sig", payload.Text("forged"))); !errors.Is(err, crypt.ErrSignature) {
		t.Errorf("bad signature: %v", err)
	}
	if _, err := must(identity.Begin()).Finish(reply); !errors.Is(err, crypt.ErrNonce) {
		t.Errorf("replayed reply: %v", err)
	}
	if _, err := os.Stat(pinFile); err == nil {
		t.Fatal("a key was pinned before its signature was checked")
	}
	must(signIn(t, genuine, identity))

	for name, policy := range map[string]auth.Policy{"accepts": acceptAll(), "refuses": {}} {
		_, err := signIn(t, newAuthority(auth.AuthorityConfig{Policy: policy}), identity)
		if !errors.Is(err, auth.ErrUntrusted) || retry.Classify(err) != retry.Wait || !strings.Contains(err.Error(), pinFile) {
			t.Errorf("another master that %s: %v", name, err)
		}
	}
	if !must(auth.ReadPublicKey(pinFile)).Equal(genuine.Key().Public()) {
		t.Error("the pin has changed")
	}
	check(t, os.Remove(pinFile))
	must(signIn(t, newAuthority(auth.AuthorityConfig{Policy: acceptAll()}), identity))
}

func TestTrustSettings(t *testing.T) {
	key, other, signer := quickKey(), quickKey(), quickKey()
	for name, c := range map[string]struct {
		trust  auth.Trust
		signer *crypt.PrivateKey
		want   error
	}{
		"preloaded":            {auth.Trust{Key: key.Public()}, nil, nil},
		"another preloaded":    {auth.Trust{Key: other.Public()}, nil, auth.ErrUntrusted},
		"fingerprint":          {auth.Trust{Fingerprint: strings.ToUpper(key.Public().Fingerprint(0))}, nil, nil},
		"another fingerprint":  {auth.Trust{Fingerprint: other.Public().Fingerprint(0)}, nil, auth.ErrUntrusted},
		"vouched for":          {auth.Trust{Key: other.Public(), SigningKey: signer.Public()}, signer, nil},
		"vouched by a nobody":  {auth.Trust{SigningKey: signer.Public()}, other, auth.ErrUntrusted},
		"pinned, not vouched":  {auth.Trust{Key: key.Public(), SigningKey: signer.Public()}, nil, nil},
		"always needs a vouch": {auth.Trust{Key: key.Public(), SigningKey: signer.Public(), AlwaysVerify: true}, nil, auth.ErrUntrusted},
	} {
		a := newAuthority(auth.AuthorityConfig{Key: key, Policy: auth.Policy{Decide: auth.InsecureAcceptAll, SigningKey: c.signer}})
		if _, err := signIn(t, a, must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: quickKey(), Trust: c.trust}))); !errors.Is(err, c.want) {
			t.Errorf("%s: %v, want %v", name, err, c.want)
		}
	}
}

func TestMismatchesNameTheAlgorithms(t *testing.T) {
	master, key := rsaKeys()
	a := newAuthority(auth.AuthorityConfig{Key: master, Policy: acceptAll(), Suite: crypt.Suite{Encryption: crypt.OAEPSHA256}})
	attempt := must(must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: key})).Begin())
	reply, masterErr := a.SignIn(t.Context(), attempt.Load(), 1)
	_, minionErr := attempt.Finish(reply)
	for text, err := range map[string]error{"OAEP-SHA1": masterErr, "OAEP-SHA256": masterErr, "OAEP-SHA1; check encryption_algorithm": minionErr} {
		if !errors.Is(err, auth.ErrMismatch) || !strings.Contains(err.Error(), text) {
			t.Errorf("%v lacks %s", err, text)
		}
	}
	suite := crypt.Suite{Encryption: crypt.OAEPSHA256, Symmetric: crypt.AESGCM}
	if _, err := signIn(t, a, must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: key, Suite: suite}))); !errors.Is(err, auth.ErrSymmetric) {
		t.Errorf("other cipher: %v", err)
	}
}

func TestAnswersRecordedRequestsOfRealMinions(t *testing.T) {
	for _, v := range vectors.Crypto("exchange").Each() {
		minion := must(crypt.ParsePrivateKey([]byte(v.Str("minion_private_key")), ""))
		a := newAuthority(auth.AuthorityConfig{Key: must(crypt.ParsePrivateKey([]byte(v.Str("master_private_key")), "")), Policy: acceptAll()})
		load := payload.Raw(v.B64("sign_in", "request")).Get("load")
		reply := must(a.SignIn(t.Context(), load, 4505))
		// RSA signatures are repeatable, so only a cache explains equal ciphertexts.
		if again := must(a.SignIn(t.Context(), load, 4505)); !bytes.Equal(again, reply) {
			t.Error("a repeated request was worked on again")
		}
		inner, _ := reply.Get("load").Bytes()
		session, _ := payload.Raw(inner).Get("session").Bytes()
		s := must(a.Session(t.Context(), v.Str("minion_id")))
		if !bytes.Equal(must(minion.Decrypt(crypt.OAEPSHA1, session)), s.Cipher.KeyString()) {
			t.Error("the reply has another session key")
		}
		check(t, s.CheckToken(v.B64("request", "inner", "tok")))
	}
}

func TestStrangersCannotFillTheDiskOrNameFiles(t *testing.T) {
	root := t.TempDir()
	a := newAuthority(auth.AuthorityConfig{Keys: must(auth.OpenDiskKeys(filepath.Join(root, "pki"))), Policy: auth.Policy{MaxPending: 3}})
	for i, want := range []error{auth.ErrPending, auth.ErrPending, auth.ErrPending, auth.ErrFull} {
		if _, err := signIn(t, a, newIdentity(fmt.Sprint("m", i))); !errors.Is(err, want) {
			t.Errorf("key %d: %v", i, err)
		}
	}
	_, key := rsaKeys()
	master, _ := rsaKeys()
	a = newAuthority(auth.AuthorityConfig{Key: master, Keys: must(auth.OpenDiskKeys(filepath.Join(root, "pki"))), Policy: acceptAll()})
	load := must(must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: key})).Begin()).Load()
	for _, id := range []string{"../../escaped", "..", "", "a\x00"} {
		if _, err := a.SignIn(t.Context(), with(load, "id", payload.Text(id)), 1); err == nil {
			t.Errorf("the id %q got in", id)
		}
	}
	if entries := must(os.ReadDir(root)); len(entries) != 1 || len(must(a.Keys().List(t.Context(), auth.Accepted))) != 0 {
		t.Errorf("files: %v", entries)
	}
}

func TestADamagedKeyGetsNoReplyAndNamesItsFile(t *testing.T) {
	dir := t.TempDir()
	a := newAuthority(auth.AuthorityConfig{Keys: must(auth.OpenDiskKeys(dir)), Policy: acceptAll()})
	path := filepath.Join(dir, "minions", "m")
	check(t, os.WriteFile(path, []byte("-----BEGIN PUB"), 0o600))
	if reply, err := a.SignIn(t.Context(), must(newIdentity("m").Begin()).Load(), 1); reply != nil || !strings.Contains(fmt.Sprint(err), path) {
		t.Errorf("%s, %v", reply, err)
	}
}

func TestTheQueueIsBoundedAndDropsThoseWhoLeft(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		gate := make(chan struct{})
		a := newAuthority(auth.AuthorityConfig{Policy: auth.Policy{MaxQueue: 2, Decide: func(context.Context, auth.Applicant) auth.KeyState {
			<-gate
			return auth.Accepted
		}}})
		gone, leave := context.WithCancel(t.Context())
		var group sync.WaitGroup
		for i, ctx := range []context.Context{t.Context(), gone} {
			group.Go(func() {
				if reply, _ := a.SignIn(ctx, must(newIdentity(fmt.Sprint("m", i)).Begin()).Load(), 1); (reply != nil) != (ctx.Err() == nil) {
					t.Errorf("sign-in %d: reply %s", i, reply)
				}
			})
		}
		synctest.Wait()
		if _, err := signIn(t, a, newIdentity("late")); !errors.Is(err, auth.ErrBusy) {
			t.Errorf("over the bound: %v", err)
		}
		leave()
		close(gate)
		if group.Wait(); a.Queued() != 0 {
			t.Errorf("%d still queued", a.Queued())
		}
	})
}

func FuzzSignIn(f *testing.F) {
	identity, key := newIdentity("m"), quickKey()
	attempt := must(identity.Begin())
	f.Add([]byte(attempt.Load()))
	f.Add([]byte(must(newAuthority(auth.AuthorityConfig{Key: key, Policy: acceptAll()}).SignIn(f.Context(), attempt.Load(), 1))))
	f.Add([]byte(payload.Raw(vectors.Crypto("exchange").Each()[0].B64("sign_in", "request")).Get("load")))
	f.Fuzz(func(t *testing.T, in []byte) {
		msg, err := payload.Parse(in)
		if err != nil {
			return
		}
		if _, err := newAuthority(auth.AuthorityConfig{Key: key}).SignIn(t.Context(), msg, 1); err == nil {
			t.Error("a key that nobody accepted got in")
		}
		if _, err := must(identity.Begin()).Finish(msg); err == nil || retry.Classify(err) == retry.Permanent {
			t.Errorf("a reply to another attempt gave %v", err)
		}
	})
}

func BenchmarkSignIn(b *testing.B) {
	master, minion := rsaKeys()
	for name, keys := range map[string][2]*crypt.PrivateKey{"rsa": {master, minion}, "ed25519": {quickKey(), quickKey()}} {
		b.Run(name, func(b *testing.B) {
			a := newAuthority(auth.AuthorityConfig{Key: keys[0], Policy: acceptAll()})
			identity := must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: keys[1]}))
			loads := []payload.Raw{must(identity.Begin()).Load(), must(identity.Begin()).Load()}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				must(a.SignIn(b.Context(), loads[i%2], 1))
			}
		})
	}
}
