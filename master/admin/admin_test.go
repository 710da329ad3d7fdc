package admin_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/admin"
	"github.com/saltwire/saltwire/salttest"
)

func start(t *testing.T, cfg admin.Config, ids ...string) *salttest.Fleet {
	return salttest.Config{Master: func(c *master.Config) { c.Modules = []master.Module{cfg.Module()} }}.New(t, ids...)
}

func TestVersionsAreComparedAsSaltDoes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		fleet := start(t, admin.Config{}, "away", "candidate", "later", "old", "patched", "same")
		for id, version := range map[string]string{"candidate": "3008.7rc1", "later": "3008.10", "old": "2019.2.8", "patched": "3008.7+4.gabcdef"} {
			fleet.Minion(id).Reply("test.version", version)
		}
		fleet.Minion("away").Stop()
		const want = `{"Minion newer than master":{"later":"3008.10","patched":"3008.7+4.gabcdef"},"Minion offline":{"away":false},` +
			`"Minion requires update":{"candidate":"3008.7rc1","old":"2019.2.8"},"Up to date":{"same":"3008.7"},"Master":"3008.7"}`
		if r, err := fleet.Client.Runner(t.Context(), job.Command{Fun: "manage.versions"}); r.Value.String() != want {
			t.Errorf("got %s, %v", r.Value, err)
		}
	})
}

func TestMinionsArePingedAfterARotationOnlyIfThatIsOn(t *testing.T) {
	for on, want := range map[bool]int{false: 0, true: 1} {
		bubble.Test(t, func(t *testing.T) {
			fleet := start(t, admin.Config{PingOnRotate: on}, "web")
			fleet.Rotate()
			if time.Sleep(time.Minute); len(fleet.Minion("web").Calls("test.ping")) != want {
				t.Errorf("with %v: %v", on, fleet.Minion("web").Calls("test.ping"))
			}
		})
	}
}

func TestTheOptionsStayOffTheBus(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		fleet := start(t, admin.Config{})
		sub, _ := fleet.Master.Subscribe(t.Context(), "salt/wheel/*/ret")
		r, err := fleet.Client.Wheel(t.Context(), job.Command{Fun: "config.values"})
		if e, _ := sub.Next(t.Context()); err != nil || r.Value.Get("id") == nil || e.Data.Get("return").String() != fmt.Sprintf("%q", event.Redacted) {
			t.Errorf("got %s and the event %s: %v", r.Value, e.Data, err)
		}
	})
}
