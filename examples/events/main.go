// Events stands in for salt-run state.event. It prints a master's events, one JSON
// object a line and without Salt's secrets. Arguments are globs for the tags.
//
//	events -c /etc/salt 'salt/job/*/ret/*'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/saltwire/saltwire/client/output"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/payload"
)

func main() {
	dir := flag.String("c", "/etc/salt", "Salt's configuration `folder`")
	version := flag.Bool("version", false, "print the version")
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("saltwire events", info.Main.Version)
		return
	}
	if err := run(*dir, flag.Args(), slog.New(slog.NewTextHandler(os.Stderr, nil))); err != nil {
		fmt.Fprintln(os.Stderr, "events:", err)
		os.Exit(1)
	}
}

func run(dir string, globs []string, logger *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := event.LoadConfig(dir, logger)
	if err != nil {
		return err
	}
	bus, err := event.NewClient(cfg)
	if err != nil {
		return err
	}
	defer bus.Close()
	sub, err := bus.Subscribe(ctx, globs...)
	if err != nil {
		return err
	}
	logger.Info("listening", "bus", cfg.Address.Pub)
	for e, err := range sub.Events(ctx) {
		if errors.Is(err, event.ErrGap) {
			logger.Warn(err.Error())
			continue
		} else if err == nil {
			_, err = os.Stdout.Write(output.JSONLine(new(payload.Builder).Text("tag", e.Tag).Raw("data", event.Redact(e).Data).Build()))
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}
