package auth_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/auth"
)

// inOrder publishes to tcp subscribers, and returns how long that waited.
func inOrder(t *testing.T, a *auth.Authority, patience time.Duration, subscribers ...string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	start, ticket := time.Now(), must(a.Ticket(ctx, nil))
	err := ticket.KeepOrder(ctx, subscribers)
	return time.Since(start).Round(time.Second), err
}

func expectWait(t *testing.T, a *auth.Authority, want time.Duration, subscribers ...string) {
	t.Helper()
	if waited := must(inOrder(t, a, time.Hour, subscribers...)); waited != want {
		t.Errorf("a publish to %v waited %v, want %v", subscribers, waited, want)
	}
}

func TestACancelledPublishLeavesTheWaitToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthority(auth.AuthorityConfig{})
		expectWait(t, a, 0, "m")
		if _, err := inOrder(t, a, time.Second, "m", "other"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the impatient publish: %v", err)
		}
		expectWait(t, a, 4*time.Second, "m")
		expectWait(t, a, 0, "m", "other") // the other's first
		expectWait(t, a, 5*time.Second, "other")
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
	synctest.Test(t, func(t *testing.T) {
		store := new(forgetful)
		a := newAuthority(auth.AuthorityConfig{Generations: store, Policy: acceptAll()})
		expectWait(t, a, 0, "m")
		store.down.Store(true)
		time.AfterFunc(2*time.Second, func() {
			store.down.Store(false)
			must(signIn(t, a, newIdentity("m")))
		})
		expectWait(t, a, 3*time.Second, "m")
	})
}

func TestARotationDuringTheWaitForOrderRenewsTheTicket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthority(auth.AuthorityConfig{Policy: acceptAll()})
		expectWait(t, a, 0, "m")
		time.AfterFunc(time.Second, func() { _ = a.Rotate(t.Context()) })
		ticket := must(a.Ticket(t.Context(), nil))
		check(t, ticket.KeepOrder(t.Context(), []string{"m"}))
		if !must(signIn(t, a, newIdentity("m"))).Fleet.Equal(ticket.Fleet) {
			t.Error("the job would be sealed with a key that no sign-in gives out")
		}
	})
}

func TestOnlyTheFleetsSignInsProlongTheWaitForOrder(t *testing.T) {
	for id, want := range map[string]time.Duration{"stranger": 5 * time.Second, "known": 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			a := newAuthority(auth.AuthorityConfig{OnSignIn: func(ctx context.Context, _ auth.Applicant, _ auth.Outcome) { <-ctx.Done() }})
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
