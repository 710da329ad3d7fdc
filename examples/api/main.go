// Api stands in for salt-api with rest_cherrypy, beside Salt's master or ours.
//
//	api -c /etc/salt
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
	"github.com/saltwire/saltwire/client/saltapi"
)

func main() {
	dir := flag.String("c", "/etc/salt", "Salt's configuration `folder`")
	version := flag.Bool("version", false, "print the version")
	var level slog.Level
	flag.TextVar(&level, "l", slog.LevelInfo, "log `level`: debug, info, warn or error")
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("saltwire api", info.Main.Version)
		return
	}
	if err := run(*dir, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))); err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

func run(dir string, logger *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A large answer is held once. By default the collector would let the heap grow to twice that.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	cfg, err := saltapi.LoadConfig(dir, logger)
	if err != nil {
		return err
	}
	where, err := client.LoadConfig(dir, logger)
	if err != nil {
		return err
	}
	local, err := client.NewLocal(where)
	if err != nil {
		return err
	}
	defer local.Close()
	handler, err := saltapi.NewHandler(local, cfg)
	if err != nil {
		return err
	}
	return cfg.Site.Serve(ctx, handler)
}
