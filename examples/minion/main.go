// Minion stands in for salt-minion. It reads Salt's configuration and uses Salt's keys.
//
//	minion -c /etc/salt
//
// It has the built-in functions, those of the host, schedules, beacons and an event bus. With
// saltwire: {salt_call: true} in its configuration it hands all others, such as state.apply, to Salt's salt-call.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/beacon"
	"github.com/saltwire/saltwire/minion/bus"
	"github.com/saltwire/saltwire/minion/host"
	"github.com/saltwire/saltwire/minion/schedule"
)

func main() {
	dir := flag.String("c", "/etc/salt", "Salt's configuration `folder`")
	version := flag.Bool("version", false, "print the version")
	var level slog.Level
	flag.TextVar(&level, "l", slog.LevelInfo, "log `level`: debug, info, warn or error")
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("saltwire minion", info.Main.Version)
		return
	}
	// A minion mostly waits, so it trades speed for memory.
	debug.SetGCPercent(10)
	runtime.GOMAXPROCS(1)
	if err := run(*dir, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))); err != nil {
		fmt.Fprintln(os.Stderr, "minion:", err)
		os.Exit(1)
	}
}

func run(dir string, logger *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := minion.LoadConfig(dir, logger, host.Module(), schedule.Module(), beacon.Module(), bus.Module())
	if err != nil {
		return err
	}
	cfg.HostAccess = true
	idle := time.AfterFunc(time.Second, debug.FreeOSMemory)
	cfg.Hooks.OnReturn = func(context.Context, job.Return, error) { idle.Reset(200 * time.Millisecond) }
	started := sync.OnceFunc(pageOut)
	cfg.Hooks.OnConnect = func(context.Context, string) { started() }
	m, err := minion.New(cfg)
	if err != nil {
		return err
	}
	return m.Run(ctx)
}
