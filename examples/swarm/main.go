// Swarm runs thousands of minions in one process, to load a master of your own.
//
//	swarm -c ./conf -n 5000 -rate 200
//
// The folder has a minion's configuration, whose id is the prefix of theirs and whose
// key they share. Swarm reports how long they took to connect, and how long the master
// took to acknowledge their returns: after as many as there are minions, and when it ends.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
)

func main() {
	dir := flag.String("c", "", "`folder` with a minion's configuration (required)")
	count := flag.Int("n", 100, "number of minions")
	perSecond := flag.Float64("rate", 100, "minions started each second")
	version := flag.Bool("version", false, "print the version")
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("saltwire swarm", info.Main.Version)
		return
	}
	if err := run(*dir, *count, *perSecond); err != nil {
		fmt.Fprintln(os.Stderr, "swarm:", err)
		os.Exit(1)
	}
}

func run(dir string, count int, perSecond float64) error {
	if dir == "" || count < 1 || perSecond <= 0 {
		return errors.New("give a folder with -c, and -n and -rate above zero")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := shared(ctx, dir)
	if err != nil {
		return err
	}
	s := swarm{count: count, bar: progressbar.Default(int64(count), "connected")}
	all, ctx := errgroup.WithContext(ctx)
	ramp := rate.NewLimiter(rate.Limit(perSecond), 1)
	for i := 0; i < count && ramp.Wait(ctx) == nil; i++ {
		all.Go(func() error { return s.run(ctx, cfg, i) })
	}
	err = all.Wait()
	fmt.Println("from job to acknowledgement:", &s.returns)
	return err
}

// shared does once what each minion would otherwise do for itself.
func shared(ctx context.Context, dir string) (minion.Config, error) {
	cfg, err := minion.LoadConfig(dir, nil)
	if err != nil {
		return cfg, err
	}
	grains := minion.CoreGrains(ctx)
	maps.Copy(grains, cfg.Grains)
	cfg.Grains, cfg.GrainSources, cfg.Fallback = grains, minion.GrainSources{NoCore: true}, nil
	cfg.Key, err = auth.LoadKeyPair(filepath.Join(cfg.PKIDir, "minion.pem"), cfg.Suite, "")
	return cfg, err
}

type swarm struct {
	count             int
	bar               *progressbar.ProgressBar
	connects, returns latencies
}

func (s *swarm) run(ctx context.Context, cfg minion.Config, i int) error {
	cfg.ID = fmt.Sprintf("%s-%05d", cfg.ID, i)
	if i == 0 { // One voice is enough to say what they wait for.
		cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	started := time.Now()
	var first sync.Once
	var arrivals sync.Map
	cfg.Hooks = minion.Hooks{
		OnConnect: func(context.Context, string) { first.Do(func() { s.connected(time.Since(started)) }) },
		OnJob:     func(_ context.Context, j job.Job) { arrivals.Store(j.JID, time.Now()) },
		OnReturn: func(_ context.Context, r job.Return, err error) {
			if arrived, ok := arrivals.LoadAndDelete(r.JID); ok && err == nil {
				s.acknowledged(time.Since(arrived.(time.Time)))
			}
		},
	}
	m, err := minion.New(cfg)
	if err != nil {
		return err
	}
	return m.Run(ctx)
}

func (s *swarm) connected(took time.Duration) {
	_ = s.bar.Add(1)
	if s.connects.add(took) == s.count {
		fmt.Println("from start to connected:", &s.connects)
	}
}

func (s *swarm) acknowledged(took time.Duration) {
	if s.returns.add(took) == s.count {
		fmt.Println("so far, from job to acknowledgement:", &s.returns)
	}
}
