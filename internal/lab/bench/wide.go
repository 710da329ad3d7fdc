//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// measureTransport has n minions return a value of some size.
func measureTransport(l *lab, name string, secure bool, n, size int, goal float64) {
	options, label := saltlab.Options{"transport": name}, name
	if secure {
		options["ssl"], options["worker_pools_enabled"], label = saltlab.MutualTLS(l.t), false, name+" with TLS"
	}
	m := l.newMaster(options)
	f := l.newFleet(m, n, crypt.Suite{})
	m.Start()
	c := l.connect(m)
	f.follow(n)
	took := l.measure(m.Node, n, func() { f.run(c, target.Glob("*"), n, size) })
	l.report(work{fmt.Sprintf("%d KiB return on %s", size>>10, label), cpu, goal}, ms(took.cpu))
}

// measureTargets publishes to a fleet that is known but absent.
func measureTargets(l *lab, size int) {
	layout := store.Layout3008
	if l.subject == saltlab.V3006 {
		layout = store.Layout3006
	}
	m := l.newMaster(nil)
	f := l.newFleet(m, size, crypt.Suite{})
	data := store.NewDiskMinions(m.CacheDir, layout)
	l.each(size, 2, func(ctx context.Context, i int) error {
		return data.SaveData(ctx, minionID(i), grains(i), new(payload.Builder).Int("shard", int64(i%10)).Build())
	})
	l.report(work{fmt.Sprintf("Start with %d keys, to the first sign-in", size), wall, 0}, ms(timed(func() {
		m.Launch()
		for _, err := f.minions[0].SignIn(l.ctx); err != nil; _, err = f.minions[0].SignIn(l.ctx) {
			l.check(l.ctx.Err())
			time.Sleep(5 * time.Millisecond)
		}
	})))
	m.AwaitReady()
	backend := l.backend(m)
	for _, c := range []struct {
		name string
		tgt  target.Target
		want int
	}{
		{"Glob", target.Glob("minion*7"), size / 10},
		{"Grain", target.Grain("role:web"), size / 2},
		{"Pillar", target.Pillar("shard:3"), size / 10},
		{"Compound", target.Compound("G@role:db and I@shard:3 and not minion000*"), size/10 - 10},
	} {
		l.report(work{fmt.Sprintf("%s target over %d minions", c.name, size), wall, 0}, ms(l.measure(m.Node, 1, func() {
			receipt, err := backend.Publish(l.ctx, job.Request{Target: c.tgt, Fun: "test.ping", Timeout: 5 * time.Minute})
			if l.check(err); len(receipt.Minions) != c.want {
				l.t.Fatalf("%v expects %d minions, not %d", c.tgt, len(receipt.Minions), c.want)
			}
		}).wall))
	}
}

func measureLists(l *lab, size int) {
	m := l.newMaster(nil)
	f := l.newFleet(m, 1, crypt.Suite{})
	jobs, err := store.NewDiskJobs(m.CacheDir, "")
	l.check(err)
	var jids job.IDSource
	key := []byte(f.identities[0].Key().Public().PEM())
	l.each(size, 2, func(ctx context.Context, i int) error {
		dir := filepath.Join(m.StatesDir, fmt.Sprint("dir", i/200))
		j := message.Job{Target: target.Glob("*"), Calls: []job.Call{{Fun: "test.ping"}}, JID: jids.Next()}
		_, err := jobs.Save(ctx, j.Record(), []string{minionID(0)})
		if err == nil && i > 0 {
			err = os.WriteFile(filepath.Join(m.PKIDir, "minions", minionID(i)), key, 0o644)
		}
		if err == nil && i%2 == 0 {
			if err = os.MkdirAll(dir, 0o755); err == nil {
				err = os.WriteFile(filepath.Join(dir, fmt.Sprint("file", i)), nil, 0o644)
			}
		}
		return err
	})
	m.Start()
	backend, c := l.backend(m), l.connect(m)
	goals := map[string]float64{"List 100000 jobs": 20, "Expire 100000 jobs": 4}
	list := func(name string, want int, get func() (payload.Raw, error)) {
		name = fmt.Sprintf(name, want)
		once := func() {
			got, err := get()
			if l.check(err); got.Len() != want {
				l.t.Fatalf("%s: %.200s", name, got)
			}
		}
		if goals[name] > 0 { // ours remembers what it has read
			l.report(work{name + ", the first time", wall, 0}, ms(timed(once)))
		}
		l.report(work{name, wall, goals[name]}, ms(l.measure(m.Node, 1, once).wall))
	}
	list("List %d files", size/2, func() (payload.Raw, error) {
		return f.minions[0].Do(l.ctx, "_file_list", new(payload.Builder).Text("saltenv", "base").Build())
	})
	list("List %d keys", size, func() (payload.Raw, error) {
		all, err := backend.Wheel(l.ctx, job.Command{Fun: "key.list_all"})
		return all.Value.Get("minions"), err
	})
	list("List %d jobs", size, func() (payload.Raw, error) {
		r, err := c.Runner(l.ctx, job.Command{Fun: "jobs.list_jobs", Kwargs: map[string]string{"search_function": "test.ping"}})
		return r.Value, err
	})
	m.Stop()

	took := timed(func() {
		if l.subject == ours {
			l.check(jobs.Expire(l.ctx, time.Now()))
			return
		}
		// This can outlast the lab's patience.
		python := exec.CommandContext(l.ctx, filepath.Join(saltlab.Bin(l.t, l.subject), "python"), "-c", `import sys, salt.config, salt.loader
opts = salt.config.master_config(sys.argv[1] + "/master")
opts["keep_jobs_seconds"] = 1
salt.loader.returners(opts, {})["local_cache.clean_old_jobs"]()`, m.Dir)
		python.Stderr = os.Stderr
		l.check(python.Run())
	})
	for j, err := range jobs.List(l.ctx) {
		if l.check(err); j.Calls[0].Fun == "test.ping" {
			l.t.Fatalf("job %s has not expired", j.JID)
		}
	}
	name := fmt.Sprintf("Expire %d jobs", size)
	l.report(work{name, wall, goals[name]}, ms(took))
}

// measureRotation removes a key between two jobs, so that every minion must sign in to read the second.
func measureRotation(l *lab, size int) {
	m := l.newMaster(saltlab.Options{"loop_interval": 1})
	f := l.newFleet(m, size+1, crypt.Suite{})
	m.Start()
	c, all := l.connect(m), target.Glob("*")
	f.follow(size)
	var online []string
	for i := range size {
		online = append(online, minionID(i))
	}
	f.run(c, target.List(online...), size, 0) // in its first request each minion also makes its token, which outlasts rotations
	_, err := f.minions[size].SignIn(l.ctx)
	l.check(err)
	rotations, err := l.backend(m).Subscribe(l.ctx, "key")
	l.check(err)
	m.Run("salt-key", "-y", "-d", minionID(size))
	if l.subject != ours { // ours rotates within the next publish
		_, err = rotations.Next(l.ctx)
		l.check(err)
	}
	var signIns uint64
	before := m.Usage().CPU + l.ownCPU()
	took := timed(func() { f.run(c, all, size, 0) })
	used := m.Usage().CPU + l.ownCPU() - before
	for _, minion := range f.minions[:size] {
		signIns += minion.Stats().SignIns
	}
	if signIns < 2*uint64(size) {
		l.t.Fatalf("only %d sign-ins, so the keys did not rotate", signIns)
	}
	l.report(work{fmt.Sprintf("test.ping to all %d just after a rotation", size), wall, map[int]float64{fleetSize: 2}[size]}, ms(took))
	l.report(work{fmt.Sprintf("Master and load together, for that ping to %d", size), cpu, 0}, ms(used))
}
