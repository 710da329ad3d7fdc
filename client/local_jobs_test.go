package client_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/saltwire/saltwire/client"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
)

func TestALocalClientAttachesToAJobThatIsNotOnDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := ct.NewRig(t, func(cfg *master.Config) { cfg.Stores.Jobs = store.NewMemoryJobs(0) })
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

		_, err = c.Attach(t.Context(), finished(strings.Repeat("x", 1<<20)))
		ct.Is(t, "a job that is too large for the bus", err, client.ErrTrimmed)
		// A value that the bus has changed is not passed off as the minion's.
		ct.Expect(t, "web1=silent web2=silent")(c.Attach(t.Context(), finished(map[string]string{"password": "sesame"})))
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
