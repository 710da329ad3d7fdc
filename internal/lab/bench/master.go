//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

const fleetSize = 1000

func suites() []suite {
	return []suite{
		{name: "jobs", run: measureJobs},
		{name: "events", run: func(l *lab) { measureEvents(l, work{"Events to four bus readers", rate, 25}, 100) }},
		{name: "events-single", wide: true, run: func(l *lab) {
			measureEvents(l, work{"Events to four bus readers, each in a write of its own", rate, 0}, 1)
		}},
		{name: "signin-rsa", run: func(l *lab) { measureSignIn(l, work{"Sign-in, RSA", cpu, 1}, crypt.Suite{}, nil) }},
		{name: "signin-ed25519", only: []string{saltlab.V3008, ours}, run: func(l *lab) {
			measureSignIn(l, work{"Sign-in, Ed25519 with X25519", cpu, 10}, crypt.Suite{Key: crypt.Ed25519}, saltlab.Options{
				"key_type": crypt.Ed25519, "encryption_algorithm": crypt.X25519, "signing_algorithm": crypt.PureEd25519, "publish_signing_algorithm": crypt.PureEd25519,
			})
		}},
		{name: "pillar-plain", run: func(l *lab) { measurePillar(l, work{"Pillar, plain YAML", cpu, 20}, "Debian") }},
		{name: "pillar-jinja", run: func(l *lab) { measurePillar(l, work{"Pillar, Jinja", cpu, 20}, "{{ grains['os'] }}") }},
		{name: "file", run: measureFile},
		{name: "site-reactor", run: measureReactions},
		{name: "site-postgres", run: measurePostgres},
		{name: "site-git-small", run: func(l *lab) { measureGit(l, "200", 200) }},
		{name: "site-git-large", run: func(l *lab) { measureGit(l, "2,000", 2000) }},
		{name: "minion", run: measureMinion},
		{name: "states", only: []string{saltlab.V3008, ours}, run: measureStates},
		{name: "gateway", run: func(l *lab) { measureGateway(l, work{"Gateway calls, each before its own master", rate, 30}, false) }},
		{name: "gateway-salt", only: []string{saltlab.V3008, ours}, run: func(l *lab) {
			measureGateway(l, work{"Gateway calls, both before Salt's master", rate, 3}, true)
		}},
		{name: "syndic-small", wide: true, run: func(l *lab) { measureSyndic(l, 20) }},
		{name: "syndic-large", wide: true, run: func(l *lab) { measureSyndic(l, 200) }},
		{name: "sizes", run: measureSizes},
		{name: "tcp-small", wide: true, run: func(l *lab) { measureTransport(l, "tcp", false, 200, 1<<10, 0) }},
		{name: "tcp-large", run: func(l *lab) { measureTransport(l, "tcp", false, 10, 2<<20, 4) }},
		{name: "tls-small", wide: true, run: func(l *lab) { measureTransport(l, "tcp", true, 200, 1<<10, 0) }},
		{name: "tls-large", run: func(l *lab) { measureTransport(l, "tcp", true, 10, 2<<20, 4) }},
		{name: "ws-small", wide: true, only: []string{saltlab.V3008, ours}, run: func(l *lab) { measureTransport(l, "ws", false, 200, 1<<10, 0) }},
		// With returns of 2 MiB on ws, Salt 3008.7 stalls for minutes.
		{name: "ws-large", wide: true, only: []string{saltlab.V3008, ours}, run: func(l *lab) { measureTransport(l, "ws", false, 50, 100<<10, 0) }},
		{name: "decoding", run: measureDecoding},
		{name: "targets-small", wide: true, run: func(l *lab) { measureTargets(l, 300) }},
		{name: "targets-large", wide: true, run: func(l *lab) { measureTargets(l, 10_000) }},
		{name: "lists-small", wide: true, run: func(l *lab) { measureLists(l, 1000) }},
		{name: "features-small", wide: true, only: []string{saltlab.V3008, ours}, run: func(l *lab) { measureFeatures(l, 100) }},
		{name: "features-large", wide: true, only: []string{saltlab.V3008, ours}, run: func(l *lab) { measureFeatures(l, fleetSize) }},
		{name: "rotation-small", wide: true, run: func(l *lab) { measureRotation(l, 50) }},
		{name: "rotation-large", run: func(l *lab) { measureRotation(l, fleetSize) }},
		{name: "churn", wide: true, only: []string{ours}, run: measureChurn},
		{name: "peak-mine-1", wide: true, only: []string{ours}, run: func(l *lab) { peakMine(l, 2<<10) }},
		{name: "peak-mine-10", wide: true, only: []string{ours}, run: func(l *lab) { peakMine(l, 20<<10) }},
		{name: "peak-returns-1", wide: true, only: []string{ours}, run: func(l *lab) { peakReturns(l, 200) }},
		{name: "peak-returns-10", wide: true, only: []string{ours}, run: func(l *lab) { peakReturns(l, 2000) }},
		{name: "peak-syndic-1", wide: true, only: []string{ours}, run: func(l *lab) { peakSyndic(l, 1) }},
		{name: "peak-syndic-10", wide: true, only: []string{ours}, run: func(l *lab) { peakSyndic(l, 10) }},
		{name: "peak-gateway", wide: true, only: []string{ours}, run: peakGateway},
		{name: "scale", only: []string{ours}, run: measureScale},
		{name: "cluster-1", wide: true, only: []string{ours}, run: func(l *lab) { measureCluster(l, 1) }},
		{name: "cluster-2", wide: true, only: []string{ours}, run: func(l *lab) { measureCluster(l, 2) }},
		{name: "cluster-3", wide: true, only: []string{ours}, run: func(l *lab) { measureCluster(l, 3) }},
		{name: "lists-large", only: []string{saltlab.V3008, ours}, run: func(l *lab) { measureLists(l, 100_000) }},
	}
}

func measureJobs(l *lab) {
	m := l.newMaster(nil)
	f := l.newFleet(m, fleetSize, crypt.Suite{})
	m.Start()
	c, all := l.connect(m), target.Glob("*")
	f.follow(1)
	one := l.measure(m.Node, 1, func() { f.run(c, target.List(minionID(0)), 1, 0) })
	f.follow(fleetSize)
	ping := l.measure(m.Node, 1, func() { f.run(c, all, fleetSize, 0) })
	returns := l.measure(m.Node, fleetSize, func() { f.run(c, all, fleetSize, 1<<10) })
	l.report(work{"1 KiB return, stored and emitted", cpu, 20}, ms(returns.cpu))
	l.report(work{"test.ping to all 1,000", wall, 15}, ms(ping.wall))
	l.report(work{"test.ping to one", wall, 7}, ms(one.wall))
	l.report(work{"Master's memory, 1,000 connected", mib, 10}, mebibytes(m.Node))
}

func measureSizes(l *lab) {
	const size = 200
	m := l.newMaster(nil)
	f := l.newFleet(m, size, crypt.Suite{})
	m.Start()
	c, all := l.connect(m), target.Glob("*")
	f.follow(size)
	l.report(work{"100-byte return", cpu, 0}, ms(l.measure(m.Node, size, func() { f.run(c, all, size, 100) }).cpu))
	l.report(work{"100 KiB highstate return", cpu, 0}, ms(l.measure(m.Node, size, func() { f.run(c, all, size, 100<<10) }).cpu))
	large := l.measure(m.Node, 1, func() { f.run(c, target.List(minionID(0)), 1, 24e6) })
	l.report(work{"24 MB return", cpu, 4}, ms(large.cpu))
}

// measureEvents fires some events at a time.
func measureEvents(l *lab, w work, together int) {
	// A burst stays below the 10,000 events by which Salt 3008 lets a reader lag.
	const readers, burst = 4, 5000
	m := l.newMaster(nil)
	m.Start()
	var subs []*event.Subscription
	var bus *event.Client
	for range readers + 1 {
		var err error
		bus, err = event.NewClient(event.ClientConfig{Address: event.MasterAddress(m.SockDir)})
		l.check(err)
		defer bus.Close()
		if len(subs) < readers {
			sub, err := bus.Subscribe(l.ctx, "bench/*")
			l.check(err)
			subs = append(subs, sub)
		}
	}
	// By the time that this has found the framing, the daemon has accepted the readers.
	l.check(bus.Fire(l.ctx, event.Event{Tag: "ready"}))
	took := l.measure(m.Node, burst, func() {
		l.each(readers+1, readers+1, func(ctx context.Context, i int) error {
			var waiting []event.Event
			for n := range int64(burst) {
				if i == readers {
					data := new(payload.Builder).Int("n", n).Text("id", "minion00001").Text("text", strings.Repeat("x", 100)).Build()
					if waiting = append(waiting, event.Event{Tag: "bench/event", Data: data}); len(waiting) == together {
						if err := bus.FireAll(ctx, waiting...); err != nil {
							return err
						}
						waiting = waiting[:0]
					}
					continue
				}
				e, err := subs[i].Next(ctx)
				if got, _ := e.Data.Get("n").Int(); err != nil || got != n {
					return fmt.Errorf("event %d in place of %d: %w", got, n, err)
				}
			}
			return nil
		})
	})
	l.report(w, 1/took.wall.Seconds())
}

func measureSignIn(l *lab, w work, suite crypt.Suite, options saltlab.Options) {
	const round = 200
	m := l.newMaster(options)
	f := l.newFleet(m, fleetSize, suite)
	m.Start()
	creds, err := f.minions[0].SignIn(l.ctx)
	l.check(err)
	requests, err := transport.NewRequestClient(saltlab.Addr(m.RetPort), transport.ClientConfig{Protocol: f.wire.Protocol})
	l.check(err)
	defer requests.Close()
	took := l.measure(m.Node, round, func() {
		// Replies are checked afterwards. That costs more than making them, and real minions have their own cores.
		var finish [round]func() error
		l.each(round, 8, func(ctx context.Context, i int) (err error) {
			finish[i], err = f.signIn(ctx, rand.IntN(fleetSize), requests, creds.Master)
			return err
		})
		for _, check := range finish {
			l.check(check())
		}
	})
	l.report(w, ms(took.cpu))
	if key := f.identities[0].Key(); l.subject == ours && key.Public().Type() == crypt.RSA {
		token, err := key.Public().Encrypt(crypt.OAEPSHA1, []byte("token"))
		l.check(err)
		floor := l.ownCost(func() error {
			_, decryptErr := key.Decrypt(crypt.OAEPSHA1, token)
			_, signErr := key.Sign(crypt.PKCS1SHA1, token)
			return errors.Join(decryptErr, signErr)
		})
		l.report(work{"The two RSA operations of a sign-in, alone", cpu, 0}, ms(floor))
	}
}

// measurePillar uses a tree of five files with 100 entries in all. The text of one value in each is os.
func measurePillar(l *lab, w work, os string) {
	const round = 40
	m := l.newMaster(nil)
	files := map[string]string{"top.sls": "base:\n  '*': [part0, part1, part2]\n  'G@os:Debian': [part3]\n  'minion*': [part4]\n"}
	for part := range 5 {
		text := fmt.Appendf(nil, "part%d:\n  os: %s\n", part, os)
		for n := range 20 {
			text = fmt.Appendf(text, "  service%d: {port: %d, enabled: yes, hosts: [a.example, b.example]}\n", n, 8000+n)
		}
		files[fmt.Sprintf("part%d.sls", part)] = string(text)
	}
	saltlab.WriteFiles(l.t, m.PillarDir, files)
	f := l.newFleet(m, round, crypt.Suite{})
	m.Start()
	l.report(w, ms(l.measure(m.Node, round, func() {
		l.each(round, 8, func(ctx context.Context, i int) error {
			pillar, err := f.pillar(ctx, i)
			if err == nil && (pillar.Len() != 5 || pillar.Get("part3").Get("os").String() != `"Debian"` || pillar.Get("part4").Len() != 21) {
				return fmt.Errorf("pillar %.300s", pillar)
			}
			return err
		})
	}).cpu))
}

func measureFile(l *lab) {
	m, content := l.newMaster(nil), make([]byte, 10<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	saltlab.WriteFiles(l.t, m.StatesDir, map[string]string{"image.bin": string(content)})
	f := l.newFleet(m, 1, crypt.Suite{})
	m.Start()
	file := new(payload.Builder).Text("path", "image.bin").Text("saltenv", "base").Build()
	l.report(work{"10 MiB file", cpu, 3}, ms(l.measure(m.Node, 1, func() {
		hash, err := f.minions[0].Do(l.ctx, "_file_hash", file)
		l.check(err)
		for offset, done := 0, false; !done; {
			reply, err := f.minions[0].Do(l.ctx, "_serve_file", new(payload.Builder).Copy(file).Int("loc", int64(offset)).Build())
			l.check(err)
			chunk, _ := reply.Get("data").Bytes()
			if done = len(chunk) == 0; !bytes.HasPrefix(content[offset:], chunk) || done && offset != len(content) || hash.Get("hsum").Len() != 64 {
				l.t.Fatalf("the file is wrong at byte %d", offset)
			}
			offset += len(chunk)
		}
	}).cpu))
}
