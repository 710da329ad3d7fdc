package client_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/event"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/retry"
)

func TestAfterALateOrLostReplyEachJobGetsItsOwnReceipt(t *testing.T) {
	on(t, overEveryTransport, func(t *testing.T, rig *ct.Rig, s ct.Subject) {
		for name, fault := range map[string]func(){
			"late": func() { rig.Requests.Delay(relay.Down, 6*time.Second) },
			"lost": func() { rig.Requests.Discard(relay.Both) },
		} {
			ct.Must(s.Publish(t.Context(), ct.Request("web1", "test.ping")))
			fault()
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			_, err := s.Publish(ctx, ct.Request("web1", "test.ping"))
			if cancel(); retry.Classify(err) != retry.Unknown {
				t.Errorf("%s: %v", name, err)
			}
			synctest.Wait()
			rig.Requests.Heal()
			if name == "lost" {
				time.Sleep(2 * time.Minute)
			}
			for _, id := range []string{"web2", "web3"} {
				ct.Expect(t, id+"=true")(s.Start(t.Context(), ct.Request(id, "test.ping")))
			}
		}
	})
}

func TestAClientOutlivesEachRestart(t *testing.T) {
	on(t, overEveryTransport, func(t *testing.T, rig *ct.Rig, s ct.Subject) {
		for range 3 {
			ct.Expect(t, "web1=true")(s.Start(t.Context(), ct.Request("web1", "test.ping")))
			rig.StopMaster()
			rig.StartMaster(event.Bare)
			time.Sleep(time.Minute)
		}
	})
}
