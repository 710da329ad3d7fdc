package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"runtime"
	"time"

	"github.com/saltwire/saltwire/internal/structs"
)

// patience is how long a check may take.
const patience = 3 * time.Second

func (p *Process) serveHealth(addr string) (stop func(), err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler: http.HandlerFunc(p.answer), ErrorLog: slog.NewLogLogger(p.Logger.Handler(), slog.LevelDebug),
		ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
	}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	p.Logger.Info("serving health and metrics", "addr", listener.Addr())
	return func() { _ = server.Close() }, nil
}

// ready lets callers who come together share one check.
func (p *Process) ready() error {
	s := p.service.Load()
	if s == nil {
		return errors.New("it is starting")
	} else if s.Ready == nil {
		return nil
	}
	_, err, _ := p.checking.Do("ready", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return nil, s.Ready(ctx)
	})
	return err
}

func (p *Process) answer(w http.ResponseWriter, r *http.Request) {
	stats, healthy := p.stats(r.Context(), patience)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	switch path := r.URL.Path; {
	case path != "/healthz" && path != "/readyz" && path != "/metrics":
		http.Error(w, "there are /healthz, /readyz and /metrics", http.StatusNotFound)
	case !healthy:
		http.Error(w, "the "+string(p.role)+" does not answer", http.StatusServiceUnavailable)
	case path == "/metrics":
		p.writeMetrics(w, stats)
	case path == "/readyz":
		if err := p.ready(); err != nil { // the cause may name paths and peers, and anyone may ask
			p.Logger.DebugContext(r.Context(), "not ready", "error", err)
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fallthrough
	default:
		_, _ = io.WriteString(w, "ok\n")
	}
}

func (p *Process) writeMetrics(w io.Writer, stats any) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	own := struct {
		Ready, Goroutines, MemoryBytes int
		Reloads, FailedReloads         uint64
	}{0, runtime.NumGoroutine(), int(memory.Sys - memory.HeapReleased), p.reloads.Load(), p.failedReloads.Load()}
	if p.ready() == nil {
		own.Ready = 1
	}
	writeFields(w, "saltwire_"+string(p.role), reflect.ValueOf(own))
	writeFields(w, "saltwire_"+string(p.role), reflect.ValueOf(stats))
}

func writeFields(w io.Writer, name string, value reflect.Value) {
	switch value.Kind() {
	case reflect.Uint64:
		_, _ = fmt.Fprintf(w, "# TYPE %s_total counter\n%[1]s_total %d\n", name, value.Uint())
	case reflect.Int, reflect.Int64:
		_, _ = fmt.Fprintf(w, "# TYPE %s gauge\n%[1]s %d\n", name, value.Int())
	case reflect.Struct:
		for _, field := range structs.Of(value.Type()) {
			if inner, err := value.FieldByIndexErr(field.Index); err == nil {
				writeFields(w, name+"_"+field.Key, inner)
			}
		}
	}
}
