package auth_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/lab/bubble"
)

func TestStrangersCannotFillTheQueueOfAcceptedMinions(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a := newAuthority(auth.AuthorityConfig{
			Policy: auth.Policy{MaxQueue: 1},
			OnSignIn: func(ctx context.Context, _ auth.Applicant, outcome auth.Outcome) {
				if outcome == auth.OutcomePend {
					<-ctx.Done()
				}
			},
		})
		known := newIdentity("known")
		check(t, a.Keys().Seed(t.Context(), "known", known.Key().Public()))
		go func() { _, _ = a.SignIn(t.Context(), must(newIdentity("stranger").Begin()).Load(), 1) }()
		synctest.Wait()
		if _, err := signIn(t, a, newIdentity("known")); !errors.Is(err, auth.ErrBusy) {
			t.Errorf("an accepted id with another key: %v", err)
		}
		_, err := signIn(t, a, known)
		check(t, err)
	})
}
