// Exporter turns a master's events into Prometheus metrics, at /metrics.
//
//	exporter -c /etc/salt -listen 127.0.0.1:2112
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/retry"
)

func main() {
	dir := flag.String("c", "/etc/salt", "Salt's configuration `folder`")
	addr := flag.String("listen", "127.0.0.1:2112", "the `address` to serve /metrics on")
	version := flag.Bool("version", false, "print the version")
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("saltwire exporter", info.Main.Version)
		return
	}
	if err := run(*dir, *addr, slog.New(slog.NewTextHandler(os.Stderr, nil))); err != nil {
		fmt.Fprintln(os.Stderr, "exporter:", err)
		os.Exit(1)
	}
}

func run(dir, addr string, logger *slog.Logger) error {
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
	ln, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	m := newMetrics(registry, bus.Connected)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 30 * time.Second}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(ln); stop() }()
	logger.Info("serving metrics", "addr", ln.Addr())
	var sub *event.Subscription // the master may start after the exporter; salt_bus_up says 0 until then
	if err := retry.DoIdempotent(ctx, retry.Policy{}, func(ctx context.Context) (err error) {
		sub, err = bus.Subscribe(ctx, "salt/*")
		return err
	}); err != nil && ctx.Err() == nil {
		return err
	} else if err != nil {
		return nil
	}
	for e, err := range sub.Events(ctx) {
		switch {
		case err == nil:
			m.observe(e)
		case errors.Is(err, event.ErrGap):
			m.gaps.Inc()
		case len(failed) > 0:
			return <-failed
		case ctx.Err() == nil:
			return err
		}
	}
	return nil
}
