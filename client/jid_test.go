package client_test

import (
	"testing"
	"testing/synctest"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/salttest"
)

func TestEqualJobsOfTwoClientsInOneMicrosecondBothRun(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		fleet := salttest.New(t, "web")
		for range 2 {
			c, err := client.New(fleet.Master, client.Config{})
			if err != nil {
				t.Fatal(err)
			}
			receipt, err := c.Publish(t.Context(), job.Request{Target: target.List("web"), Fun: "test.ping"})
			if _, dated := job.IDTime(receipt.JID); err != nil || !dated {
				t.Fatalf("the jid is %q, and the error %v", receipt.JID, err)
			}
		}
		synctest.Wait()
		if calls := fleet.Minion("web").Calls("test.ping"); len(calls) != 2 {
			t.Errorf("%d jobs ran", len(calls))
		}
	})
}
