package master_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/retry"
)

func TestPresenceFollowsIdentityWithOneEventForALoss(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Presence: master.Presence{Events: true}, Minions: master.MinionRules{Max: 2}})
		r.answer(r.minion("a"))
		stop := r.answer(r.minion("b"))
		third := r.dial(auth.IdentityConfig{ID: "c"})
		if _, err := third.SignIn(t.Context()); !errors.Is(err, auth.ErrFull) {
			t.Errorf("a third minion: %v", err)
		}
		time.Sleep(10 * time.Minute)
		stop()
		time.Sleep(3 * time.Minute)
		var changes []string
		for _, e := range r.events() {
			if e.Tag == "salt/presence/change" || strings.HasPrefix(e.Tag, "salt/job/") {
				changes = append(changes, e.Data.Get("new").String()+e.Data.Get("lost").String())
			}
		}
		if present := must(r.Present(t.Context())); !slices.Equal(changes, []string{`["a","b"][]`, `[]["b"]`}) || !slices.Equal(present, []string{"a"}) {
			t.Errorf("changes %v; present %v", changes, present)
		}
		must(third.SignIn(t.Context()))
	})
}

func TestAStormOfSlowSignInsSettlesWhileReturnsFlow(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		fleet := uint64(200)
		if strings.HasSuffix(t.Name(), "zeromq") {
			fleet = 1000
		}
		bound := int(fleet / 5)
		slow := make(chan struct{}, 1)
		r := start(t, master.Config{Auth: auth.Policy{MaxQueue: bound, Decide: func(context.Context, auth.Applicant) auth.KeyState {
			slow <- struct{}{}
			time.Sleep(100 * time.Millisecond)
			<-slow
			return auth.Accepted
		}}})
		early := r.minion("early")
		var storm sync.WaitGroup
		for i := range fleet {
			c := r.dial(auth.IdentityConfig{ID: fmt.Sprint("m", i)})
			storm.Go(func() { check(t, signInForGood(t.Context(), c)) })
		}
		for i := 0; r.Stats().SignIns <= fleet; i++ {
			time.Sleep(time.Second)
			begun := time.Now()
			r.ask(early, "_return", fmt.Sprintf(`{"jid": "%d", "return": 1}`, i))
			if synctest.Wait(); time.Since(begun) > 0 || r.Stats().QueuedSignIns > bound || i > 600 {
				t.Fatalf("after %d s a return took %v; %+v", i, time.Since(begun), r.Stats())
			}
		}
		storm.Wait()
	})
}

func signInForGood(ctx context.Context, c *channel.Client) error {
	return retry.Do(ctx, retry.Policy{}, func(ctx context.Context) error {
		_, err := c.SignIn(ctx)
		return err
	})
}
