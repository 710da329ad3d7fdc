//go:build linux

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// measureReactions has minions send events. For each a template publishes a job to its sender, which
// costs a signature, or else has a wheel function look up the sender's key.
func measureReactions(l *lab) {
	const senders, round = 50, 200
	m := l.newMaster(nil)
	saltlab.WriteFiles(l.t, m.Dir, map[string]string{"react.sls": `{% if tag.endswith('/alarm') %}
answer:
  local.test.echo:
    - tgt: {{ data['id'] }}
    - arg: [{{ data['id'] }}-{{ data['data']['n'] }}]
{% else %}
look:
  wheel.key.finger:
    - args: [match: {{ data['id'] }}]
{% endif %}`})
	m.Configure(saltlab.Options{"reactor": []saltlab.Options{{"bench/*": filepath.Join(m.Dir, "react.sls")}}})
	f := l.newFleet(m, senders, crypt.Suite{})
	m.Start()
	if l.subject != ours {
		m.Run("salt-run", "test.sleep", "3") // its reactor misses the events that come while it starts
	}
	// Want describes the outcome of the event n, and got that which an event with this glob shows.
	measure := func(what, tag, glob string, want func(n int) string, got func(payload.Raw) string) {
		outcomes, err := l.backend(m).Subscribe(l.ctx, glob)
		l.check(err)
		defer outcomes.Close()
		took := l.measure(m.Node, round, func() {
			awaited := map[string]int{}
			for n := range round {
				awaited[want(n)]++
			}
			l.each(round, 8, func(ctx context.Context, n int) error {
				data := new(payload.Builder).Int("n", int64(n)).Build()
				_, err := f.minions[n%senders].Do(ctx, "_minion_event", new(payload.Builder).Text("tag", tag).Raw("data", data).Raw("pretag", nil).Build())
				return err
			})
			for range round {
				e, err := outcomes.Next(l.ctx)
				l.check(err)
				if awaited[got(e.Data)]--; awaited[got(e.Data)] < 0 {
					l.t.Fatalf("no event has asked for %s", e.Data)
				}
			}
		})
		l.report(work{"Reactions that " + what, rate, 20}, 1/took.wall.Seconds())
		l.report(work{"One of the reactions that " + what, cpu, 0}, ms(took.cpu))
	}
	measure("publish a job", "bench/alarm", "salt/job/*/new",
		func(n int) string { return fmt.Sprintf(`%q ["%[1]s-%d"]`, minionID(n%senders), n) },
		func(data payload.Raw) string { return fmt.Sprint(data.Get("tgt"), " ", data.Get("arg")) })
	measure("call a wheel function", "bench/look", "salt/wheel/*/ret",
		func(n int) string { return strconv.Quote(minionID(n % senders)) },
		func(data payload.Raw) (ids string) {
			for id := range data.Get("return").Get("minions").Fields() {
				ids += id.String()
			}
			return ids
		})
}

// measurePostgres uses the tables and indexes of Salt's manual, on a server with its defaults that shares the cores.
func measurePostgres(l *lab) {
	db := saltlab.StartPostgres(l.t)
	m := l.newMaster(db.NewDatabase(l.t, l.release(), "salt"))
	m.Configure(saltlab.Options{"master_job_cache": "pgjsonb"})
	f := l.newFleet(m, fleetSize, crypt.Suite{})
	m.Start()
	c, rounds := l.connect(m), 0
	f.follow(fleetSize)
	took := l.measure(m.Node, fleetSize, func() { f.run(c, target.Glob("*"), fleetSize, 1<<10); rounds++ })
	saltlab.Await(l.t, "each return to have its row", func() bool { // Salt fires the event first
		return db.SQL(l.t, "salt", "SELECT count(*) FROM salt_returns WHERE fun = 'blob.of' AND length(return #>> '{}') = 1024") == strconv.Itoa(rounds*fleetSize)
	})
	l.report(work{"1 KiB returns into PostgreSQL", rate, 20}, 1/took.wall.Seconds())
}

// measureGit lists an environment of some files from git, and one from file_roots.
func measureGit(l *lab, count string, size int) {
	const round = 100
	saltlab.NeedDrivers(l.t, l.release())
	repository, files := saltlab.NewRepository(l.t), map[string]string{}
	for i := range size {
		files[fmt.Sprintf("salt/formula%03d/files/part%04d.sls", i/20, i)] = strconv.Itoa(i)
	}
	repository.Commit("master", files)
	m := l.newMaster(saltlab.Options{"fileserver_backend": []string{"roots", "gitfs"}, "gitfs_remotes": []string{repository.URL()}, "gitfs_root": "salt"})
	saltlab.WriteFiles(l.t, m.StatesDir, map[string]string{"top.sls": ""})
	f := l.newFleet(m, 8, crypt.Suite{})
	if l.subject != ours { // or it would keep the list from before its first fetch
		saltlab.WriteFiles(l.t, m.CacheDir, map[string]string{"proc/made": ""})
		m.Run("salt-run", "fileserver.update")
	}
	m.Start()
	took := l.measure(m.Node, round, func() {
		l.each(round, 8, func(ctx context.Context, i int) error {
			list, err := f.minions[i%8].Do(ctx, "_file_list", new(payload.Builder).Text("saltenv", "base").Text("prefix", "").Build())
			if err == nil && list.Len() != size+1 {
				return fmt.Errorf("a list of %d files", list.Len())
			}
			return err
		})
	})
	l.report(work{"Lists of " + count + " files from git", rate, 10}, 1/took.wall.Seconds())
	l.report(work{"A list of " + count + " files from git", cpu, 0}, ms(took.cpu))
}
