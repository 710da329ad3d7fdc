//go:build linux

package main

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

const examples = "github.com/saltwire/saltwire/examples/"

// lab is one suite's run for one subject. Its methods fail the run, so only the suite's own goroutine may call them.
type lab struct {
	t        saltlab.TB
	ctx      context.Context
	subject  string
	results  *table
	programs programs
}

// programs has the starters, which are built once for all suites.
type programs struct {
	t     saltlab.TB
	built map[string]string
}

func newLab(t saltlab.TB, subject string, results *table, built programs) *lab {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
	t.Cleanup(cancel)
	return &lab{t, ctx, subject, results, built}
}

func (l *lab) check(err error) {
	if err != nil {
		l.t.Fatalf("%v", err)
	}
}

func (l *lab) report(w work, value float64) { l.results.add(w, l.subject, value) }

// release is the Salt that the subject is, or whose files ours runs on.
func (l *lab) release() string {
	if l.subject == ours {
		return saltlab.Latest
	}
	return l.subject
}

// program is our starter with a name, or empty for Salt's own.
func (l *lab) program(name string) string {
	if l.subject != ours {
		return ""
	}
	return l.starter(name)
}

func (l *lab) starter(name string) string {
	if l.programs.built[name] == "" {
		l.programs.built[name] = saltlab.Build(l.programs.t, examples+name)
		syscall.Sync() // as after an installation, so that the system can drop its pages
	}
	return l.programs.built[name]
}

// newMaster configures the subject's master with Salt's defaults: five workers, the job cache on disk, and signed publishes.
func (l *lab) newMaster(options saltlab.Options) *saltlab.Master {
	m := saltlab.NewMaster(l.t, l.release(), saltlab.Options{"worker_threads": nil, "auto_accept": nil, "max_event_size": 40 << 20})
	m.Configure(options)
	if m.Program = l.program("master"); m.Program != "" && os.Getenv(profileVariable) != "" {
		self, err := os.Executable()
		l.check(err)
		m.Program = self
		l.t.Cleanup(func() { m.Stop() })
	}
	return m
}

// backend connects to a running master.
func (l *lab) backend(m *saltlab.Master) *client.Local {
	cfg, err := client.LoadConfig(m.Dir, nil)
	l.check(err)
	cfg.RequestTimeout, cfg.Events.QueueBytes = 10*time.Minute, 512<<20
	backend, err := client.NewLocal(cfg)
	l.check(err)
	l.t.Cleanup(func() { _ = backend.Close() })
	return backend
}

// connect returns our client of a running master. It is the bus reader of every measurement.
func (l *lab) connect(m *saltlab.Master) *client.Client {
	c, err := client.New(l.backend(m), client.Config{})
	l.check(err)
	return c
}

// each calls f for 0 to n-1, at most parallel at a time.
func (l *lab) each(n, parallel int, f func(ctx context.Context, i int) error) {
	group, ctx := errgroup.WithContext(l.ctx)
	var next atomic.Int64
	for range min(n, parallel) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := f(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	l.check(group.Wait())
}

// cost is what one operation took.
type cost struct {
	// cpu is the mean over the daemon's whole process tree, and wall the median of the rounds.
	cpu, wall time.Duration
}

// measure runs a round of ops operations once to warm up, and then again until three seconds are over.
func (l *lab) measure(daemon *saltlab.Node, ops int, round func()) cost {
	round()
	var took []time.Duration
	before := daemon.Usage().CPU
	for start := time.Now(); time.Since(start) < 3*time.Second; {
		took = append(took, timed(round))
	}
	return cost{(daemon.Usage().CPU - before) / time.Duration(len(took)*ops), quantile(took, 0.5) / time.Duration(ops)}
}

func (l *lab) ownCPU() time.Duration {
	var usage syscall.Rusage
	l.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// ownCost returns this process's CPU for one call of f, over two seconds.
func (l *lab) ownCost(f func() error) time.Duration {
	calls, before := 0, l.ownCPU()
	for start := time.Now(); time.Since(start) < 2*time.Second; {
		for range 100 {
			l.check(f())
			calls++
		}
	}
	return (l.ownCPU() - before) / time.Duration(calls)
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

func quantile(took []time.Duration, q float64) time.Duration {
	slices.Sort(took)
	return took[int(q*float64(len(took)))]
}

func mebibytes(daemon *saltlab.Node) float64 { return float64(daemon.Usage().Memory) / (1 << 20) }
