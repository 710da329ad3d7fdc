//go:build salt

package interop

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

// tiers are two masters with a syndic between them, and two of our minions below.
type tiers struct {
	upper, lower *saltlab.Master
	syndic       *saltlab.Node
}

func newTiers(t *testing.T, upperRelease string) tiers {
	users := saltlab.TempDir(t)
	saltlab.WriteFiles(t, users, map[string]string{"users": "alice:secret\n"})
	upper := saltlab.NewMaster(t, upperRelease, saltlab.Options{
		"order_masters": true, "syndic_wait": 2, "saltwire": saltlab.Options{"syndics": []string{"east"}},
		"external_auth": saltlab.Options{"file": saltlab.Options{
			"^filename": filepath.Join(users, "users"), "alice": []any{saltlab.Options{"web*": []string{"test.*"}}},
		}},
	})
	lower := saltlab.NewMaster(t, saltlab.Latest, nil)
	return tiers{upper, lower, lower.NewSyndic("east", upper, nil)}
}

// check starts the syndic and the minions, and runs jobs from above.
func (s tiers) check(t *testing.T) console {
	options := saltlab.Options{"grains": saltlab.Options{"a:b": "c"}}
	web, db := runMinion(t, s.lower.NewMinion(saltlab.Latest, "web", options)), runMinion(t, s.lower.NewMinion(saltlab.Latest, "db", options))
	s.syndic.Start()
	web.await(t)
	db.await(t)
	c := openConsole(t, s.upper)
	saltlab.Await(t, "a job to come down", func() bool {
		_, _ = c.Client.Publish(t.Context(), job.Request{Target: target.Glob("web"), Fun: "test.ping"})
		time.Sleep(time.Second)
		return web.Stats().Returns > 0
	})
	s.upper.AwaitMinions("web", "db")
	events, err := c.Subscribe(t.Context(), "syndic/east/app/*")
	if err != nil {
		t.Fatal(err)
	}
	if err := web.Fire(t.Context(), "app/ready", 7); err != nil {
		t.Fatal(err)
	}
	if e, err := events.Next(withPatience(t)); err != nil || e.Data.Get("data").String() != "7" || e.Data.Get("id").String() != `"web"` {
		t.Errorf("an event from below: %v, %v", e, err)
	}
	below := openConsole(t, s.lower).gather(t, job.Request{Target: target.List("db"), Fun: "test.echo", Args: []any{"local"}}, "db")["db"]
	saltlab.Await(t, "a job from below in the upper cache", func() bool {
		record, _ := c.Lookup(t.Context(), below.JID)
		return len(record.Returns) == 1 && record.Job.Calls[0].Fun == "test.echo"
	})
	return c
}

func TestOurSyndicBetweenRealMasters(t *testing.T) {
	t.Parallel()
	s := newTiers(t, saltlab.V3006)
	s.syndic.Program = saltlab.Build(t, "github.com/saltwire/saltwire/examples/syndic")
	startAll(s.upper.Node, s.lower.Node)
	c := s.check(t)

	request := job.Request{Target: target.Target{Type: target.TypeGrain, Expr: "a:b|c", Delimiter: "|"}, Fun: "test.ping", Metadata: map[string]int{"ticket": 7}}
	if r := c.gather(t, request, "web", "db")["db"]; r.Raw.Get("metadata").String() != `{"ticket":7}` {
		t.Errorf("with a delimiter and metadata: %s", r.Raw)
	}
	request = job.Request{Target: target.Glob("web"), Fun: "test.ping", Auth: &job.Credentials{Eauth: "file", User: "alice", Password: "secret"}}
	if r := c.gather(t, request, "web")["web"]; !strings.Contains(r.Raw.Get("user").String(), "alice") {
		t.Errorf("as alice: %s", r.Raw)
	}
	// The upper master knows neither minion, so it lets this through.
	s.upper.Run("salt", "-a", "file", "--username=alice", "--password=secret", "db", "test.ping", "--async")
	s.syndic.AwaitLog("not allowed")
}

func TestRealSyndicBelowOurMaster(t *testing.T) {
	t.Parallel()
	s := newTiers(t, saltlab.Latest)
	serveMaster(t, s.upper)
	s.lower.Start()
	s.check(t).gather(t, job.Request{Target: target.Glob("*"), Fun: "test.ping"}, "web", "db")
}

func TestRealSyndicAboveOurMaster(t *testing.T) {
	t.Parallel()
	s := newTiers(t, saltlab.Latest)
	serveMaster(t, s.lower)
	s.upper.Start()
	s.check(t)
}
