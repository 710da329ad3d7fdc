package client_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
)

func TestALocalClientAttachesToAJobThatIsNotOnDisk(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rig := ct.NewRig(t, func(cfg *master.Config) { cfg.Stores.Jobs, cfg.Events.MaxEventSize = store.NewMemoryJobs(0), 1<<20 })
		c := ct.Must(client.New(rig.Local(func(cfg *client.LocalConfig) { cfg.JobsElsewhere = true }), client.Config{}))
		finished := func(value any) string {
			jid := ct.Must(c.Publish(t.Context(), ct.Request("web1,web2", "test.echo", value))).JID
			synctest.Wait()
			return jid
		}
		jid := finished("hello")
		ct.Expect(t, `web1="hello" web2="hello"`)(c.Attach(t.Context(), jid))
		if record := ct.Must(c.Backend().Lookup(t.Context(), jid)); len(record.Returns) != 2 {
			t.Errorf("the record is %+v", record)
		}
		_, err := c.Attach(t.Context(), "20270102030405060708")
		ct.Is(t, "an unknown jid", err, job.ErrNotFound)

		// What the bus trims or hides comes whole, by way of the master's disk.
		large := strings.Repeat("x", 1<<20)
		if got := ct.Must(client.Collect[string](t.Context(), ct.Must(c.Attach(t.Context(), finished(large))))); got["web2"] != large {
			t.Errorf("got %d bytes", len(got["web2"]))
		}
		jid = finished(map[string]string{"password": "sesame"})
		ct.Expect(t, `web1={"password":"sesame"} web2={"password":"sesame"}`)(c.Attach(t.Context(), jid))
		if r := ct.Must(c.Runner(t.Context(), job.Command{Fun: "jobs.lookup_jid", Args: []any{jid}})); r.Value.Get("web1").String() != `{"password":"sesame"}` {
			t.Errorf("the runner gives %s", r.Value)
		}
	})
}

func TestLoadConfigSeesWhereJobsAreKept(t *testing.T) {
	for text, want := range map[string]bool{
		"master_job_cache: local_cache":                                     false,
		"master_job_cache: pgjsonb":                                         true,
		"master_job_cache: pgjsonb\nsaltwire: {ignore: [master_job_cache]}": false,
		"saltwire: {nats: 'nats://127.0.0.1:4222'}":                         true,
	} {
		dir := t.TempDir()
		ct.Check(t, os.WriteFile(filepath.Join(dir, "master"), []byte(text), 0o600))
		if got := ct.Must(client.LoadConfig(dir, nil)).JobsElsewhere; got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
