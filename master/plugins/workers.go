package plugins

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/saltworker"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

//go:embed worker.py
var script string

// workers has the processes. Each kind of work has its own number of them, so that none can use up another's.
type workers struct {
	// Those in forks start each call afresh. Residents keep their state, such as a returner's connection.
	forks, residents                                                             saltworker.Pool
	commands, passwords, rights, topFiles, reactions, returns, jobs, eventWrites lane
	errors                                                                       *slog.Logger
}

type lane struct {
	pool   *saltworker.Pool
	places gate.Gate // nil for no bound
}

func (w *workers) open(python string, options payload.Raw, file string, log *slog.Logger) {
	all := new(payload.Builder).Copy(options)
	if file != "" {
		all.Text("conf_file", file)
	} else if options.Get("root_dir") == nil {
		all.Text("root_dir", "/")
	}
	w.errors, w.forks.Options = log, all.Build()
	w.forks.Python, w.forks.Script = python, script+"serve(warm_up, answer)\n"
	w.residents.Python, w.residents.Script = python, script+"serve(warm_up, stay)\n"
	forks := func(n int) lane { return lane{&w.forks, make(gate.Gate, n)} }
	residents := func(n int) lane { return lane{&w.residents, make(gate.Gate, n)} }
	w.commands, w.passwords, w.rights, w.topFiles, w.reactions = forks(32), forks(4), forks(4), forks(4), forks(4)
	w.returns, w.jobs, w.eventWrites = residents(4), residents(2), residents(2)
}

// attach tells Salt's code where the master is, unless that can read it from the master's own file.
func (w *workers) attach(m *master.Master, callbacks string) {
	cfg, e := m.Config(), m.Endpoints()[0]
	all := new(payload.Builder).Text("saltwire_callbacks", callbacks)
	if w.forks.Options.Get("conf_file") == nil {
		host, text, _ := net.SplitHostPort(e.RequestAddr)
		if port, _ := strconv.Atoi(text); net.ParseIP(host).IsUnspecified() {
			all.Int("ret_port", int64(port))
		} else {
			all.Int("ret_port", int64(port)).Text("interface", host)
		}
		all.Text("id", cfg.ID).Text("transport", e.Protocol.Name()).Bool("order_masters", cfg.OrderMasters).
			Text("cachedir", absolute(cfg.CacheDir)).Text("pki_dir", absolute(cfg.PKIDir)).Text("sock_dir", absolute(cfg.SockDir))
	}
	w.forks.Options = payload.Overlay(w.forks.Options, all.Build())
	w.residents.Options = w.forks.Options
}

func absolute(dir string) string {
	path, _ := filepath.Abs(dir)
	return path
}

// errRaised is wrapped by the error of a plug-in's own code.
var errRaised = errors.New("Salt's plug-in failed") //nolint:staticcheck // a name

// call has a worker do one of the operations in worker.py.
func (w *workers) call(ctx context.Context, l lane, op string, request *payload.Builder) (payload.Raw, error) {
	if l.places != nil {
		if err := l.places.Enter(ctx); err != nil {
			return nil, err
		}
		defer l.places.Leave()
	}
	reply, err := l.pool.Call(ctx, request.Text("op", op).Build(), nil)
	if err != nil && !errors.Is(err, saltworker.ErrNoSalt) && ctx.Err() == nil {
		return nil, retry.Mark(err, retry.Unknown)
	} else if err != nil {
		return nil, err
	}
	for _, line := range reply.Get("log").Strings() {
		w.errors.ErrorContext(ctx, "Salt reports an error", "in", op, "error", line)
	}
	if cause, failed := reply.Get("error").Text(); failed && reply.Get("lasts").Truthy() {
		return nil, retry.Mark(fmt.Errorf("%w: %s", errRaised, cause), retry.Permanent)
	} else if failed {
		return nil, fmt.Errorf("%w: %s", errRaised, cause)
	}
	return reply.Get("result"), nil
}

func (p *module) callForReactor(ctx context.Context, op string, request *payload.Builder) (payload.Raw, error) {
	return p.call(ctx, p.reactions, op, request)
}
