// Master stands in for salt-master. It reads Salt's configuration and uses Salt's folders.
//
//	master -c /etc/salt
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/admin"
	"github.com/saltwire/saltwire/master/cluster"
	"github.com/saltwire/saltwire/master/plugins"
	"github.com/saltwire/saltwire/master/reactor"
	"github.com/saltwire/saltwire/tracing"
)

func main() {
	dir := flag.String("c", "/etc/salt", "Salt's configuration `folder`")
	version := flag.Bool("version", false, "print the version")
	var level slog.Level
	flag.TextVar(&level, "l", slog.LevelInfo, "log `level`: debug, info, warn or error")
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("saltwire master", info.Main.Version)
		return
	}
	if err := run(*dir, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))); err != nil {
		fmt.Fprintln(os.Stderr, "master:", err)
		os.Exit(1)
	}
}

func run(dir string, logger *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Most of a master's memory is connections that stay, so collecting early costs little and saves a third.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	cfg, err := master.LoadConfig(dir, logger, tracing.Master(nil), admin.Module(), reactor.Module(), plugins.Module())
	if err != nil {
		return err
	}
	if err := become(cfg.Operators.Owner); err != nil {
		return fmt.Errorf("run as the user %s: %w", cfg.Operators.Owner, err)
	}
	if shared, err := cluster.LoadConfig(dir); err != nil {
		return err
	} else if shared.URL != "" {
		member, err := cluster.Join(ctx, shared, &cfg)
		if err != nil {
			return err
		}
		defer member.Close()
	}
	m, err := master.New(cfg)
	if err != nil {
		return err
	}
	return m.Run(ctx)
}
