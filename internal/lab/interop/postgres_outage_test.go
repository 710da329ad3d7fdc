//go:build salt

package interop

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store/postgres"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/salttest"
)

func TestNoAcknowledgedReturnIsLostWhilePostgresIsAway(t *testing.T) {
	t.Parallel()
	outage, size := 3*time.Second, 10
	if soak() {
		outage, size = time.Minute, 100
	}
	db := saltlab.StartPostgres(t)
	db.NewDatabase(t, saltlab.Latest, "salt")
	var ids []string
	for i := range size {
		ids = append(ids, fmt.Sprint("m", i))
	}
	var acknowledged, refused, jobs atomic.Int64
	_, logger := newLogBook(t)
	fleet := salttest.Config{Logger: logger, Minion: func(cfg *minion.Config) { cfg.RequestTimeout = time.Second }, Master: func(cfg *master.Config) {
		cfg.Modules = []master.Module{postgres.Config{URL: db.URL("salt"), Jobs: true, Events: true, OnlyEvents: []string{"salt/job/*/ret/*", "note/*"}}.Module()}
		cfg.Middleware = []master.Middleware{{Return: func(ctx context.Context, r job.Return, next func(context.Context, job.Return) error) error {
			err := next(ctx, r)
			if err == nil {
				acknowledged.Add(1)
			} else {
				refused.Add(1)
			}
			return err
		}}}
	}}.New(t, ids...)
	for _, id := range ids {
		fleet.Minion(id).Delay(200 * time.Millisecond) // so that jobs are under way at the crash
	}
	loading, stop := context.WithTimeout(t.Context(), outage+saltlab.Patience)
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for ; loading.Err() == nil; time.Sleep(40 * time.Millisecond) {
			if _, err := fleet.Master.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "test.ping"}); err == nil {
				jobs.Add(1)
			}
		}
	})
	saltlab.Await(t, "the load", func() bool { return acknowledged.Load() > int64(20*size) })
	db.Crash()
	check(t, fleet.Master.Fire(t.Context(), event.Event{Tag: "note/\x00" + strings.Repeat("é", 300), Data: new(payload.Builder).Text("a", "\x00").Build()}))
	time.Sleep(outage)
	db.Start()
	before := jobs.Load()
	saltlab.Await(t, "more jobs", func() bool { return jobs.Load() > before+5 })
	stop()
	load.Wait()

	// A minion forgets a return once that is acknowledged, so one that was lost would never come.
	all, got := jobs.Load()*int64(size), ""
	defer func() { t.Logf("of %d returns, %d tries were refused; the tables have %s", all, refused.Load(), got) }()
	saltlab.Await(t, "each return once, and its event", func() bool {
		time.Sleep(200 * time.Millisecond)
		got = db.SQL(t, "salt", `SELECT count(*), count(DISTINCT (jid, id)), (SELECT count(DISTINCT tag) FROM salt_events) FROM salt_returns`)
		return got == fmt.Sprintf("%d|%[1]d|%d", all, all+1)
	})
	if told := fleet.Master.Stats().Returns; refused.Load() == 0 || told != uint64(all) {
		t.Errorf("%d returns were told", told)
	}
}
