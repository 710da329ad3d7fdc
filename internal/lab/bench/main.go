//go:build linux

// Bench measures Salt's master, minion, command and API beside ours, one after
// another under the same load, and checks every answer. It prints Markdown tables.
//
//	go run ./internal/lab/bench [-wide] [-only regexp] [-chart file.svg]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/gitfs"
	"github.com/saltwire/saltwire/master/reactor"
	"github.com/saltwire/saltwire/master/store/postgres"
)

const (
	ours = "saltwire"
	// profileVariable names the file for the CPU profile of a master that this program stands in for.
	profileVariable = "SALTWIRE_BENCH_PROFILE"
)

// A suite is measurements that share daemons.
type suite struct {
	name string
	run  func(*lab)
	// only limits the subjects.
	only []string
	// wide marks one that has no goal of its own.
	wide bool
}

// measure gives each subject its turns. A release of Salt that another has beaten in every row gets no more of them.
func (s suite) measure(results *table, rounds int, built programs) (failures []error) {
	first := len(results.rows)
	for round := range rounds {
		for _, subject := range results.subjects {
			if s.only != nil && !slices.Contains(s.only, subject) || round > 0 && results.beaten(subject, first) {
				continue
			}
			fmt.Fprintf(os.Stderr, "%s: %s\n", s.name, subject)
			start := time.Now()
			if err := saltlab.Within(func(t saltlab.TB) { s.run(newLab(t, subject, results, built)) }); err != nil {
				failures = append(failures, fmt.Errorf("%s, %s: %w", s.name, subject, err))
				fmt.Fprintln(os.Stderr, "  failed:", err)
			}
			fmt.Fprintf(os.Stderr, "  (%v)\n", time.Since(start).Round(time.Second))
			debug.FreeOSMemory()
		}
	}
	return failures
}

func main() {
	only := flag.String("only", "", "run the suites whose name matches this `regexp`")
	wide := flag.Bool("wide", false, "run the suites that have no goals, in place of those that have")
	subjects := flag.String("subjects", strings.Join([]string{saltlab.V3006, saltlab.V3008, ours}, ","), "what to measure")
	rounds := flag.Int("rounds", 3, "how often each subject has its turn; the median counts")
	chart := flag.String("chart", "", "draw the ratios into this SVG `file`")
	profile := flag.String("profile", "", "write our master's CPU profile to this `file`, and its heap beside it")
	config := flag.String("c", "", "serve as the master that -profile measures")
	flag.Parse()
	if *config != "" {
		exitOn(serveProfiled(*config))
		return
	}
	wanted, err := regexp.Compile(*only)
	exitOn(err)
	exitOn(os.Setenv(profileVariable, *profile))
	// The load shares the cores with what it measures, so it trades memory for time.
	debug.SetGCPercent(400)

	results := &table{subjects: strings.Split(*subjects, ",")}
	var failures []error
	exitOn(saltlab.Within(func(t saltlab.TB) {
		built := programs{t, map[string]string{}}
		for _, s := range suites() {
			if *only == "" && s.wide == *wide || *only != "" && wanted.MatchString(s.name) {
				failures = append(failures, s.measure(results, *rounds, built)...)
			}
		}
	}))
	fmt.Printf("%d cores, %s\n\n%s", runtime.NumCPU(), runtime.Version(), results.markdown())
	for _, err := range failures {
		fmt.Fprintln(os.Stderr, "failed:", err)
	}
	if *chart != "" {
		exitOn(os.WriteFile(*chart, []byte(results.svg()), 0o644))
	}
	if len(failures) > 0 {
		os.Exit(1)
	}
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func serveProfiled(dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	debug.SetGCPercent(25) // as the starter does
	cfg, err := master.LoadConfig(dir, nil, reactor.Module(), gitfs.Module(), postgres.Module())
	if err != nil {
		return err
	}
	m, err := master.New(cfg)
	if err != nil {
		return err
	}
	cpu, err := os.Create(os.Getenv(profileVariable))
	if err != nil {
		return err
	}
	defer cpu.Close()
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return err
	}
	running, end := context.WithCancel(context.Background())
	defer end()
	context.AfterFunc(ctx, func() {
		defer end()
		pprof.StopCPUProfile()
		if heap, err := os.Create(cpu.Name() + ".heap"); err == nil {
			runtime.GC()
			_ = pprof.WriteHeapProfile(heap)
			_ = heap.Close()
		}
	})
	return m.Run(running)
}
