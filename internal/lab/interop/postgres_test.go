//go:build salt

package interop

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/master/store/postgres"
	"github.com/saltwire/saltwire/master/store/storetest"
	"github.com/saltwire/saltwire/payload"
)

func openPostgres(t *testing.T, url string) *postgres.Store {
	s, err := postgres.Open(url)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func returnOf(t *testing.T, jid, minion string, value any) job.Return {
	raw, err := payload.Marshal(value)
	check(t, err)
	return job.Return{JID: jid, Minion: minion, Fun: "test.echo", Value: raw, Success: true}
}

func TestPostgresStore(t *testing.T) {
	t.Parallel()
	db := saltlab.StartPostgres(t)
	link, err := relay.Listen(saltlab.Addr(db.Port))
	check(t, err)
	defer link.Close()
	db.NewDatabase(t, saltlab.Latest, "salt")
	relayed := strings.Replace(db.URL("salt"), saltlab.Addr(db.Port), link.Addr(), 1)
	empty := func(t *testing.T) *postgres.Store {
		db.SQL(t, "salt", "TRUNCATE jids, salt_returns, salt_events")
		return openPostgres(t, relayed)
	}
	suite := storetest.Suite{Stall: func(*testing.T) func() { link.Stall(relay.Both); return link.Heal }}
	suite.Jobs(t, func(t *testing.T) store.Jobs { return empty(t) })

	t.Run("a commit whose answer is lost makes its repeat a repeat", func(t *testing.T) {
		s, r := empty(t), returnOf(t, "1", "a", 1)
		_, err := s.SaveReturn(t.Context(), returnOf(t, "1", "first", 1))
		check(t, err)
		link.Discard(relay.Down)
		ctx, cancel := context.WithCancel(t.Context())
		var lost sync.WaitGroup
		lost.Go(func() { _, err = s.SaveReturn(ctx, r) })
		saltlab.Await(t, "the commit", func() bool { return db.SQL(t, "salt", "SELECT count(*) FROM salt_returns") == "2" })
		cancel()
		lost.Wait()
		link.Heal()
		if fresh, again := s.SaveReturn(withPatience(t), r); err == nil || fresh || again != nil {
			t.Errorf("the first try gives %v, and the second %v, %v", err, fresh, again)
		}
		link.Cut() // or closing the store waits for pgx to drain the old connection
	})
	t.Run("two stores keep one of two copies", func(t *testing.T) {
		var fresh atomic.Int64
		var group sync.WaitGroup
		for _, s := range []*postgres.Store{empty(t), openPostgres(t, db.URL("salt"))} {
			group.Go(func() {
				for i := range 200 {
					if ok, _ := s.SaveReturn(t.Context(), returnOf(t, "1", fmt.Sprint("m", i), i)); ok {
						fresh.Add(1)
					}
				}
			})
		}
		if group.Wait(); fresh.Load() != 200 || db.SQL(t, "salt", "SELECT count(*) FROM salt_returns") != "200" {
			t.Errorf("%d were fresh", fresh.Load())
		}
	})
	t.Run("a return that a site's rule refuses costs no other", func(t *testing.T) {
		s := empty(t)
		db.SQL(t, "salt", "ALTER TABLE salt_returns ADD CONSTRAINT own CHECK (id <> 'm7')")
		defer db.SQL(t, "salt", "ALTER TABLE salt_returns DROP CONSTRAINT own")
		var group sync.WaitGroup
		for i := range 50 {
			group.Go(func() {
				if fresh, err := s.SaveReturn(t.Context(), returnOf(t, "1", fmt.Sprint("m", i), i)); fresh == (i == 7) || (err != nil) != (i == 7) {
					t.Errorf("m%d: %v, %v", i, fresh, err)
				}
			})
		}
		group.Wait()
	})
	t.Run("old rows are archived", func(t *testing.T) {
		s := empty(t)
		s.Archive = true
		db.SQL(t, "salt", `INSERT INTO jids VALUES ('20200101000000000000', '{"fun": "a.b"}'), ('20200101000000000001', '{"fun": "a.b"}');
			INSERT INTO salt_returns SELECT 'a.b', jid, '1', 'a', 'true', '{"return": 1}', '2020-01-01' FROM jids;
			INSERT INTO salt_events (tag, data, master_id, alter_time) VALUES ('a', '{}', 'm', '2020-01-01'), ('b', '{}', 'm', now())`)
		_, err := s.SaveReturn(t.Context(), returnOf(t, "20200101000000000001", "late", 1))
		check(t, errors.Join(err, s.Expire(t.Context(), time.Now().Add(-time.Hour))))
		var counts []string
		for table := range strings.FieldsSeq("jids jids_archive salt_returns salt_returns_archive salt_events salt_events_archive") {
			counts = append(counts, "(SELECT count(*) FROM "+table+")")
		}
		if got := db.SQL(t, "salt", "SELECT "+strings.Join(counts, ",")); got != "1|1|2|1|1|1" {
			t.Errorf("the tables have %s rows", got)
		}
	})
	t.Run("odd values", func(t *testing.T) { oddValuesInPostgres(t, db) })
	t.Run("Salt", func(t *testing.T) { saltSharesTheTables(t, db) })
}

func oddValuesInPostgres(t *testing.T, db *saltlab.Postgres) {
	for _, encoding := range []string{"UTF8", "LATIN1"} {
		name := strings.ToLower(encoding)
		db.SQL(t, "postgres", "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING "+encoding)
		s := openPostgres(t, db.URL(name))
		if _, err := s.SaveReturn(t.Context(), returnOf(t, "1", "a", 1)); !strings.Contains(fmt.Sprint(err), "create the tables") {
			t.Errorf("without tables: %v", err)
		}
		check(t, s.CreateTables(t.Context()))
		for i, value := range []any{
			math.NaN(), math.Inf(-1), math.Copysign(0, -1), 1e300, 5e-324, 1e20, "雪\x00", `\u0000`, time.Unix(1, 0).UTC(),
			payload.Map{{Key: "a\x00", Value: []byte{0xed, 0xa0, 0x80}}}, payload.Map{{Key: "long", Value: payload.Map{{Key: "é", Value: 1}, {Key: "ab", Value: 2}}}, {Key: "b", Value: 2}},
		} {
			r := returnOf(t, fmt.Sprint("j", i), "a", value)
			r.Fun = strings.Repeat("long.name_é", 9)
			_, err := s.SaveReturn(t.Context(), r)
			record, lookupErr := s.Lookup(t.Context(), r.JID)
			if check(t, errors.Join(err, lookupErr)); string(record.Returns[0].Value) != string(r.Value) || record.Returns[0].Fun != r.Fun {
				t.Errorf("%s: %s came back as %s", encoding, r.Value, record.Returns[0].Raw)
			}
		}
	}
}

func saltSharesTheTables(t *testing.T, db *saltlab.Postgres) {
	lab := saltlab.NewMaster(t, saltlab.Latest, db.NewDatabase(t, saltlab.Latest, "shared"))
	lab.Configure(saltlab.Options{"master_job_cache": "pgjsonb"})
	s := openPostgres(t, db.URL("shared"))
	const ours, salts = "20270101000000000001", "20270101000000000002"
	j := job.Job{JID: ours, Calls: []job.Call{{Fun: "test.echo"}}, User: "ann"}
	j.Target.Expr = "web*"
	j.Raw = j.Load()
	_, saveErr := s.Save(t.Context(), j, []string{"web2", "web1"})
	_, err := s.SaveReturn(t.Context(), returnOf(t, ours, "web1", payload.Map{{Key: "text", Value: "a\x00"}, {Key: "n", Value: 1.5}}))
	check(t, errors.Join(saveErr, err))
	saltlab.WriteFiles(t, lab.CacheDir, map[string]string{"proc/made": ""})
	var read any
	lab.RunJSON(&read, "salt-run", "jobs.lookup_jid", ours, "missing=True")
	if got := fmt.Sprint(read); got != "map[web1:map[n:1.5 text:a\ufffd] web2:Minion did not return]" {
		t.Errorf("Salt reads %s", got)
	}

	lab.Python(`
import salt.config, salt.minion, sys
r = salt.minion.MasterMinion(salt.config.master_config(sys.argv[1] + "/master"), states=False, rend=False).returners
r["pgjsonb.save_load"](sys.argv[2], {"jid": sys.argv[2], "fun": "test.arg", "arg": [1], "tgt": "db*", "tgt_type": "glob", "user": "root"})
for value in "first", "second":
    r["pgjsonb.returner"]({"jid": sys.argv[2], "id": "db1", "fun": "test.arg", "return": value, "retcode": 3, "success": False})
`, salts)
	fresh, saveErr := s.SaveReturn(t.Context(), returnOf(t, salts, "db1", "third"))
	record, err := s.Lookup(t.Context(), salts)
	if check(t, errors.Join(saveErr, err)); fresh || len(record.Returns) != 1 || record.Job.Target.Expr != "db*" || record.Returns[0].Value.String() != `"first"` || record.Returns[0].Retcode != 3 {
		t.Errorf("of Salt's rows we read %+v, and a repeat is fresh: %v", record, fresh)
	}
}
