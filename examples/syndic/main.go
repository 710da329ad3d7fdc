// Syndic stands in for salt-syndic, beside a master of Salt's or ours on this host.
// It reads the files "master" and "minion" of Salt's configuration.
//
//	syndic -c /etc/salt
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

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/master/syndic"
)

func main() {
	dir := flag.String("c", "/etc/salt", "Salt's configuration `folder`")
	version := flag.Bool("version", false, "print the version")
	var level slog.Level
	flag.TextVar(&level, "l", slog.LevelInfo, "log `level`: debug, info, warn or error")
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("saltwire syndic", info.Main.Version)
		return
	}
	if err := run(*dir, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))); err != nil {
		fmt.Fprintln(os.Stderr, "syndic:", err)
		os.Exit(1)
	}
}

func run(dir string, logger *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := syndic.LoadConfig(dir, logger)
	if err != nil {
		return err
	}
	local, err := client.LoadConfig(dir, logger)
	if err != nil {
		return err
	}
	lower, err := client.NewLocal(local)
	if err != nil {
		return err
	}
	defer lower.Close()
	s, err := syndic.New(lower, cfg)
	if err != nil {
		return err
	}
	return s.Run(ctx)
}
