package minion_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

func TestRequestsThatGetNoReplyHoldUpOnlyTheirOwnKind(t *testing.T) {
	kinds := map[string]string{
		"_file_hash": "cp.hash_file salt://a", "_pillar": "pillar.items", "_mine_get": "mine.get * a",
		"_minion_event": "event.send a", "minion_runner": "publish.runner a.b",
	}
	for mute, stuck := range kinds {
		t.Run(mute, func(t *testing.T) {
			onEveryTransport(t, func(r *rig) {
				s, _ := r.scriptedMaster(), r.minion()
				s.answer("_file_hash", `""`)
				s.answer("_mine_get", `{}`)
				s.answer(mute, "")
				for range 20 {
					s.start("m", stuck)
				}
				time.Sleep(time.Second)
				s.locked(func() { s.session = freshCipher() }) // so that it has to sign in as well
				r.expect(s.result(time.Second, s.start("m", "test.ping")).Value, "true")
				for cmd, command := range kinds {
					if cmd != mute {
						r.expect(s.result(time.Second, s.start("m", command)).Success, "true")
					}
				}
			})
		})
	}
}

func TestEachFailureOfAReturnGoesThroughThePolicy(t *testing.T) {
	for name, policy := range map[string]retry.Policy{
		"classifier": {Classify: func(error) retry.Class { return retry.Permanent }},
		"backoff":    {Backoff: func() backoff.BackOff { return new(backoff.StopBackOff) }},
	} {
		t.Run(name, func(t *testing.T) {
			onZeroMQ(t, func(r *rig) {
				var fates atomic.Int64
				a, m := r.master("a"), r.minion(func(cfg *minion.Config) {
					cfg.Retry = policy
					cfg.Hooks.OnReturn = func(context.Context, job.Return, error) { fates.Add(1) }
				})
				link := r.links["a:4506"]
				link.Refuse()
				link.Cut()
				time.Sleep(time.Second)
				var dials atomic.Int64
				r.onDial.Store(new(func() { dials.Add(1) }))
				a.start("test.ping")
				time.Sleep(time.Second)
				r.expect([]any{dials.Load(), fates.Load(), m.Stats().Lost}, "[1 1 1]")
			})
		})
	}
}

func TestAReturnThatTheMasterRefusesIsReported(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s, m := r.scriptedMaster(), r.minion()
		s.locked(func() { s.onReturn = func() payload.Raw { return payload.Bool(false) } })
		s.script("test.ping => 0 true")
		r.expect([]any{m.Stats().Lost, len(r.log.with("set minion_sign_messages"))}, "[1 1]")
	})
}
