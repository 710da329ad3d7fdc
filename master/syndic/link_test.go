package syndic_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/syndic"
	"github.com/saltwire/saltwire/retry"
)

// pingWeb publishes above, at a time of its own so that no other job has its jid.
func (s *tiers) pingWeb(above *master.Master) (jid string) {
	time.Sleep(30 * time.Millisecond)
	return must(above.Publish(s.Context(), ping(target.List("web")))).JID
}

func (s *tiers) ran() int {
	synctest.Wait()
	return len(s.lower.Minion("web").Calls("test.ping"))
}

func TestRotationsAboveLoseNoJobAndNoReturn(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		s.start(s.lower.Master)
		s.requests.Delay(relay.Both, 40*time.Millisecond)
		for i := range 20 {
			if i%5 == 0 {
				s.expect(s.a.Rotate(s.Context()), "<nil>")
			}
			s.pingWeb(s.a)
		}
		time.Sleep(time.Minute)
		s.expect([]any{s.ran(), s.a.Stats().Returns, s.a.Stats().Repeats}, "[20 20 0]")
	})
}

func TestASilentPortAboveIsNoticed(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		s.start(s.lower.Master)
		for _, link := range []*relay.Link{&s.publishes, &s.requests} {
			link.Discard(relay.Both)
			s.pingWeb(s.a)
			time.Sleep(20 * time.Second)
			link.Heal()
			time.Sleep(2 * time.Minute)
			s.expect(len(s.returns(s.a, s.pingWeb(s.a))), "1")
		}
	})
}

func TestAnUpperMasterThatIsDownHoldsUpNoOtherAndGetsItsReturnLater(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		running := s.start(s.lower.Master)
		s.lower.Minion("web").Delay(time.Second)
		for range 3 {
			held := s.pingWeb(s.a)
			synctest.Wait()
			s.stop["a"]()
			time.Sleep(5 * time.Minute)
			other := s.pingWeb(s.b)
			time.Sleep(time.Second)
			s.expect([]int{running.Stats().Connected, len(s.returns(s.b, other))}, "[1 1]")
			s.a = s.upper("a")
			time.Sleep(2 * time.Minute)
			s.expect([]int{running.Stats().Connected, len(s.returns(s.a, held))}, "[2 1]")
		}
	})
}

func TestOneJIDFromTwoUpperMastersRunsOnce(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		s.start(s.lower.Master)
		s.lower.Minion("web").Delay(time.Second)
		request := ping(target.List("web"))
		request.JID = must(s.a.Publish(s.Context(), request)).JID
		must(s.b.Publish(s.Context(), request))
		time.Sleep(time.Minute)
		s.expect([]int{s.ran(), len(s.returns(s.a, request.JID)), len(s.returns(s.b, request.JID))}, "[1 1 1]")
	})
}

func TestALostAcknowledgementFromAboveStoresOneReturn(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		running := s.start(s.lower.Master)
		s.lower.Minion("web").Delay(time.Second)
		s.pingWeb(s.a)
		synctest.Wait()
		s.requests.Discard(relay.Down)
		time.Sleep(2 * time.Second)
		s.requests.Heal()
		time.Sleep(3 * time.Minute)
		s.expect([]uint64{running.Stats().Returns, s.a.Stats().Returns, s.a.Stats().Repeats}, "[1 1 1]")
	})
}

func TestARemovedSyndicPassesNoJobDown(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		s.start(s.lower.Master)
		s.expect(s.a.Keys().Delete(s.Context(), "east"), "<nil>")
		s.pingWeb(s.a)
		time.Sleep(time.Minute)
		s.expect([]int{s.ran(), len(s.returns(s.b, s.pingWeb(s.b)))}, "[0 1]")
	})
}

func TestASyndicKeepsItsPinAndBacksOff(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		var attempts, untrusted atomic.Int64
		s.cfg.Masters, s.cfg.Trust.Key = []string{"a"}, s.cfg.Key.Public()
		s.cfg.Retry.OnRetry = func(err error, _ retry.Class, _ time.Duration) {
			if attempts.Add(1); errors.Is(err, auth.ErrUntrusted) {
				untrusted.Add(1)
			}
		}
		running := must(syndic.New(s.lower.Master, s.cfg))
		s.background(s.Context(), running.Run)
		if time.Sleep(10 * time.Minute); untrusted.Load() == 0 || attempts.Load() > 150 || running.Stats().Connected > 0 {
			s.Errorf("%d attempts, of which %d were refused for the key; %+v", attempts.Load(), untrusted.Load(), running.Stats())
		}
	})
}

func TestOneJIDGoesDownInSlices(t *testing.T) {
	onEveryTransport(t, func(s *tiers) {
		s.start(s.lower.Master)
		request := ping(target.List("db"))
		request.JID = s.pingWeb(s.a)
		s.expect(len(s.returns(s.a, request.JID)), "1")
		must(s.a.Publish(s.Context(), request))
		s.expect([]any{len(s.returns(s.a, request.JID)), s.ran(), must(s.a.Lookup(s.Context(), request.JID)).Minions}, "[2 1 [db web]]")
	})
}
