//go:build linux

package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

const stormSize = 10_000

// measureScale grows a fleet from 1,000 to 10,000 minions, or to as many as the limit on open files allows.
func measureScale(l *lab) {
	var files syscall.Rlimit
	l.check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	size := int(min(10_000, (uint64(files.Cur)-200)/2)) //nolint:unconvert // the field's type differs by platform
	m := l.newMaster(nil)
	f := l.newFleet(m, size, crypt.Suite{})
	m.Start()
	c := l.connect(m)

	// The job goes to the minions that are online, whose ids sort first.
	measure := func(n int, glob string) (memory float64) {
		f.follow(n)
		took := l.measure(m.Node, n, func() { f.run(c, target.Glob(glob), n, 1<<10) })
		l.report(work{fmt.Sprintf("1 KiB return with %d connected", n), cpu, 0}, ms(took.cpu))
		memory = mebibytes(m.Node)
		l.report(work{fmt.Sprintf("Master's memory, %d connected", n), mib, 0}, memory)
		return memory
	}
	small := measure(fleetSize, "minion00*")
	l.report(work{fmt.Sprintf("99th percentile of returns during %d sign-ins at once", stormSize), wall, 0}, ms(f.storm(size)))
	large := measure(size, "*")
	l.report(work{"Master's memory for each further minion", kib, 0}, (large-small)*1024/float64(size-fleetSize))
}

// storm has the minions that are not online sign in all at once, some of them twice to make up the number,
// while one that is online sends a return every 10 ms.
func (f *fleet) storm(size int) time.Duration {
	creds, err := f.minions[0].SignIn(f.ctx)
	f.check(err)
	var took []time.Duration
	var jids job.IDSource
	var prober errgroup.Group
	storming, stop := context.WithCancel(f.ctx)
	defer stop()
	prober.Go(func() error {
		for storming.Err() == nil {
			start := time.Now()
			if _, err := f.minions[0].Do(f.ctx, "_return", new(payload.Builder).Text("jid", jids.Next()).Raw("return", blob(1<<10)).Build()); err != nil {
				return err
			}
			took = append(took, time.Since(start))
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	})
	f.each(stormSize, stormSize, func(ctx context.Context, i int) error {
		requests, err := transport.NewRequestClient(f.minions[0].Addr(), f.wire)
		if err != nil {
			return err
		}
		defer requests.Close()
		finish, err := f.signIn(ctx, f.following+i%(size-f.following), requests, creds.Master)
		if err != nil {
			return err
		}
		return finish()
	})
	stop()
	f.check(prober.Wait())
	return quantile(took, 0.99)
}
