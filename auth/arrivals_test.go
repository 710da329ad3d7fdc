package auth_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/private"
)

// audience is subscribers without names.
type audience struct {
	size    int
	revoked []string
}

func (*audience) Has(string) bool    { return false }
func (a *audience) Size() int        { return a.size }
func (a *audience) Revoke(id string) { a.revoked = append(a.revoked, id) }

// withKeys accepts a key for each id.
func withKeys(t *testing.T, cfg auth.AuthorityConfig, ids ...string) (*auth.Authority, map[string]*auth.Identity) {
	a, identities := newAuthority(cfg), map[string]*auth.Identity{}
	for _, id := range ids {
		identities[id] = newIdentity(id)
		check(t, a.Keys().Seed(t.Context(), id, identities[id].Key().Public()))
	}
	return a, identities
}

// inOrder publishes, and returns how long that waited.
func inOrder(t *testing.T, a *auth.Authority, patience time.Duration, readers ...string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	start := time.Now()
	_, err := private.Open(a).Take(ctx, readers)
	return time.Since(start).Round(time.Second), err
}

func expectWait(t *testing.T, a *auth.Authority, want time.Duration, readers ...string) {
	t.Helper()
	if waited := must(inOrder(t, a, time.Hour, readers...)); waited != want {
		t.Errorf("a publish to %v waited %v, want %v", readers, waited, want)
	}
}

func TestACancelledPublishLeavesTheWaitToTheNext(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, _ := withKeys(t, auth.AuthorityConfig{}, "m")
		expectWait(t, a, 0, "m")
		if _, err := inOrder(t, a, time.Second, "m"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the impatient publish: %v", err)
		}
		expectWait(t, a, 4*time.Second, "m")
		expectWait(t, a, 0, "m")
	})
}

func TestReadersAreAwaitedOnlyWhileASubscriberLacksTheKeys(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, identities := withKeys(t, auth.AuthorityConfig{}, "up", "down")
		private.Open(a).Serve(&audience{size: 1})
		expectWait(t, a, 0, "down", "up")
		time.AfterFunc(2*time.Second, func() { must(signIn(t, a, identities["up"])) })
		expectWait(t, a, 3*time.Second, "down", "up") // a second of it is for taking the keys in
		expectWait(t, a, 0, "down", "up")
	})
}

func TestAnAbsentMinionIsAwaitedOnceUntilItSignsIn(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, identities := withKeys(t, auth.AuthorityConfig{}, "m")
		for _, want := range []time.Duration{5 * time.Second, 0, 0} {
			expectWait(t, a, 0, "m")
			expectWait(t, a, want, "m")
			check(t, a.Rotate(t.Context()))
		}
		must(signIn(t, a, identities["m"]))
		check(t, a.Rotate(t.Context()))
		expectWait(t, a, 0, "m")
		expectWait(t, a, 5*time.Second, "m")
	})
}

// forgetful cannot list the holders while it is down.
type forgetful struct {
	auth.MemoryGenerations
	down atomic.Bool
}

func (s *forgetful) Holders(ctx context.Context, number uint64) ([]auth.Holder, error) {
	if s.down.Load() {
		return nil, errors.New("no leader")
	}
	return s.MemoryGenerations.Holders(ctx, number)
}

func TestAFailingStoreDoesNotEndTheWaitForOrder(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		store := new(forgetful)
		a, identities := withKeys(t, auth.AuthorityConfig{Generations: store}, "m")
		expectWait(t, a, 0, "m")
		store.down.Store(true)
		time.AfterFunc(2*time.Second, func() {
			store.down.Store(false)
			must(signIn(t, a, identities["m"]))
		})
		expectWait(t, a, 3*time.Second, "m")
	})
}

func TestARotationDuringTheWaitForOrderRenewsTheTicket(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, identities := withKeys(t, auth.AuthorityConfig{}, "m")
		expectWait(t, a, 0, "m")
		time.AfterFunc(time.Second, func() { _ = a.Rotate(t.Context()) })
		fleet := fleetKey(t, a, "m")
		synctest.Wait()
		if !must(signIn(t, a, identities["m"])).Fleet.Equal(fleet) {
			t.Error("the job would be sealed with a key that no sign-in gives out")
		}
	})
}

func TestOnlyTheFleetsSignInsProlongTheWaitForOrder(t *testing.T) {
	for id, want := range map[string]time.Duration{"stranger": 5 * time.Second, "known": 30 * time.Second} {
		bubble.Test(t, func(t *testing.T) {
			a, _ := withKeys(t, auth.AuthorityConfig{OnSignIn: func(ctx context.Context, _ auth.Applicant, _ auth.Outcome) { <-ctx.Done() }}, "m")
			identity := newIdentity(id)
			if id == "known" {
				check(t, a.Keys().Seed(t.Context(), id, identity.Key().Public()))
			}
			go func() { _, _ = signIn(t, a, identity) }()
			synctest.Wait()
			expectWait(t, a, 0, "m")
			expectWait(t, a, want, "m")
		})
	}
}

func TestASlowDecisionHoldsNobodyElseUp(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, identities := withKeys(t, auth.AuthorityConfig{Policy: auth.Policy{Decide: func(context.Context, auth.Applicant) auth.KeyState {
			time.Sleep(2 * time.Second)
			return auth.Accepted
		}}}, "known")
		var newcomers sync.WaitGroup
		for i := range 1000 {
			newcomers.Go(func() { _, _ = signIn(t, a, newIdentity(fmt.Sprint("new", i))) })
		}
		synctest.Wait()
		start := time.Now()
		must(signIn(t, a, identities["known"]))
		seeded := quickKey().Public()
		check(t, a.Keys().Seed(t.Context(), "new7", seeded))
		if waited := time.Since(start); waited > 0 {
			t.Errorf("an accepted minion and an operator waited %v", waited)
		}
		newcomers.Wait()
		if !must(a.Keys().Get(t.Context(), auth.Accepted, "new7")).Equal(seeded) {
			t.Error("a decision replaced the key that an operator had accepted meanwhile")
		}
	})
}
