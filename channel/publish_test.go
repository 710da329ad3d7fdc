package channel

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport/tcp"
)

func expectJobs(t *testing.T, sub *Subscription, numbers ...int64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	for _, want := range numbers {
		load, err := sub.Next(ctx)
		if got, _ := load.Get("n").Int(); err != nil || got != want {
			t.Fatalf("got job %s, want %d: %v", load, want, err)
		}
	}
}

func TestForgedAndReplayedPublishesAreSkipped(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		c := r.client("m")
		sub, ticket := r.subscribe(c), must(private.Open(r.authority).Take(t.Context(), nil))
		genuine := payload.Raw(must(r.publisher.seal(numbered(1), ticket)))
		forged := ticket.Fleet.Seal(with(numbered(666), "serial", payload.AppendInt(nil, 1<<60)), "")
		ciphertext, _ := forged.Bytes()
		for _, msg := range []payload.Raw{
			with(genuine, "load", forged),
			with(with(genuine, "load", forged), "sig", nil),
			with(with(genuine, "load", forged), "sig", payload.AppendBytes(nil, must(quickKey().Sign(crypt.PureEd25519, ciphertext)))),
			newEnvelope("clear", numbered(666), 0).Build(),
			payload.List(),
			with(genuine, "load", payload.Nil()),
			genuine,
		} {
			check(t, r.publishes.Publish(msg, nil))
		}
		expectJobs(t, sub, 1)

		c.expire(must(c.grant(t.Context())))
		must(c.SignIn(t.Context()))
		check(t, r.publishes.Publish(genuine, nil))
		r.publish(2)
		if expectJobs(t, sub, 2); c.Stats() != (ClientStats{SignIns: 2, Dropped: 6}) {
			t.Errorf("%+v", c.Stats())
		}
	})
}

func TestJobsAroundRotationsArriveOnceAndInOrder(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		sub := r.subscribe(r.client("m"))
		r.link.Delay(relay.Up, time.Second)
		var publisher sync.WaitGroup
		publisher.Go(func() {
			for n := range 9 {
				if n%3 == 1 {
					check(t, r.authority.Rotate(t.Context()))
				}
				r.publish(n, "m")
			}
		})
		expectJobs(t, sub, 0, 1, 2, 3, 4, 5, 6, 7, 8)
		publisher.Wait()
	})
}

func TestABacklogThatNoKeyOpensCostsOneSignIn(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		c := r.client("m")
		sub := r.subscribe(c)
		check(t, r.authority.Rotate(t.Context()))
		for range 100 {
			r.publish(666)
		}
		check(t, r.authority.Rotate(t.Context()))
		r.publish(1)
		synctest.Wait()
		if expectJobs(t, sub, 1); c.Stats() != (ClientStats{SignIns: 2, Dropped: 100}) {
			t.Errorf("%+v", c.Stats())
		}
	})
}

func TestARemovedMinionNeverGetsTheJobsOfThatTime(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		c := r.client("m")
		sub := r.subscribe(c)
		check(t, r.authority.Keys().Reject(t.Context(), "m", auth.Accepted))
		r.publish(666)
		if load, err := sub.Next(t.Context()); err == nil {
			t.Fatalf("read %s", load)
		}
		check(t, sub.Close())
		if _, err := c.Subscribe(t.Context()); !errors.Is(err, auth.ErrRejected) {
			t.Fatalf("subscribing again: %v", err)
		}
		check(t, r.authority.Keys().Accept(t.Context(), "m", auth.Rejected))
		sub = r.subscribe(c)
		r.publish(1, "m")
		expectJobs(t, sub, 1)
	})
}

func TestARedialCostsNoSignInAndAQuietMinionKeepsUpWithRotations(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		c := r.client("m")
		check(t, r.subscribe(c).Close())
		r.link.Cut()
		synctest.Wait()
		sub := r.subscribe(c)
		if c.Stats().SignIns != 1 {
			t.Errorf("%+v", c.Stats())
		}
		for range 3 {
			check(t, r.authority.Rotate(t.Context()))
			time.Sleep(time.Hour)
		}
		r.publish(1, "m")
		expectJobs(t, sub, 1)
	})
}

func TestConcurrentPublishesLeaveInTheOrderOfTheirSerials(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		sub := r.subscribe(r.client("m"))
		var group sync.WaitGroup
		for range 200 {
			group.Go(func() { r.publish(0) })
		}
		group.Wait()
		r.publish(1)
		expectJobs(t, sub, append(make([]int64, 200), 1)...)
	})
}

func TestATCPSubscriberGetsOneJobUntilItHasTheNewKeys(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t, tcp.Protocol(), nil)
		slow := r.client("slow")
		sub := r.subscribe(slow)
		r.subscribe(r.client("frozen"))
		publishing := func(n int, id string) time.Duration {
			start := time.Now()
			r.publish(n, id)
			return time.Since(start).Round(time.Second)
		}
		got := []time.Duration{publishing(0, "slow"), publishing(1, "slow")}
		check(t, r.authority.Rotate(t.Context()))
		var reader sync.WaitGroup
		reader.Go(func() {
			time.Sleep(2 * time.Second)
			expectJobs(t, sub, 0, 1, 2, 3, 4)
		})
		got = append(got, publishing(2, "slow"), publishing(3, "slow"), publishing(4, "slow"))
		got = append(got, publishing(5, "frozen"), publishing(6, "frozen"), publishing(7, "frozen"))
		if reader.Wait(); !slices.Equal(got, []time.Duration{0, 0, 0, 3 * time.Second, 0, 0, 5 * time.Second, 0}) {
			t.Errorf("the publishes waited %v", got)
		}
	})
}

func TestAFailedSignInForAQuietTCPLinkEndsTheSubscription(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t, tcp.Protocol(), nil)
		c := r.client("m")
		sub := r.subscribe(c)
		r.intercept(func([]byte, func([]byte) ([]byte, error)) ([]byte, error) { return payload.Text(badLoad), nil })
		if _, err := sub.Next(t.Context()); !errors.Is(err, auth.ErrMalformed) {
			t.Fatalf("got %v", err)
		}
		r.meddle.Store(nil)
		check(t, sub.Close())
		sub = r.subscribe(c)
		r.publish(1, "m")
		expectJobs(t, sub, 1)
	})
}
