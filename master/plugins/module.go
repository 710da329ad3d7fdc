package plugins

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/periodic"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/internal/eventlog"
	"github.com/saltwire/saltwire/master/internal/salthost"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Config configures the module for a master that is not read from Salt's files.
// That master needs a Dir, or a CacheDir and a SockDir, since Salt's code reaches it through those.
type Config struct {
	// Options are those of Salt's master, by their names there, such as runner_dirs, engines and
	// master_job_cache. The master's folders and port are added. A login needs no option: name it
	// in the master's Operators.Backends, without an Authenticator.
	Options payload.Map
	// Python is the interpreter that has Salt. The default is that of Salt's own
	// packages, else that of the salt-call on the PATH, else python3.
	Python string
	// Retry paces the restarts of engines and of the schedule, and the writes of event_return.
	Retry retry.Policy
}

// Module returns the module for [master.LoadConfig].
func Module() master.Module { return Config{}.Module() }

// Module returns a module with these settings.
func (c Config) Module() master.Module { return &first{cfg: c} }

// first only adds the module itself at the end of the list, where it sees what the others have claimed.
type first struct{ cfg Config }

func (*first) Run(context.Context, *master.Master) error { return nil }

func (f *first) Configure(_ *config.Section, cfg *master.Config) error {
	p := &module{cfg: f.cfg, log: logs.Limited(cfg.Logger)}
	p.Door = private.Hide(salthost.Call(p.callForReactor))
	cfg.Modules = append(cfg.Modules, p)
	return nil
}

type module struct {
	salthost.Door
	cfg Config
	log *slog.Logger
	workers
	callbacks *callbacks
	// services are the requests for what runs as long as the master: engines and the schedule.
	services []service
	filter   eventlog.Filter
	events   map[string]*eventlog.Log // by returner
	ownStore bool
}

func (p *module) Configure(options *config.Section, cfg *master.Config) error {
	own, file := options, ""
	if options.All() != nil {
		file = private.Open(options).File()
	} else {
		var err error
		if own, err = config.FromMap(p.cfg.Options); err != nil {
			return err
		}
	}
	p.open(cmp.Or(p.cfg.Python, own.Sub("saltwire").String("salt_python", "")), own.All(), file, p.log)
	needs := slices.Concat(p.logins(own, cfg), p.returners(own, cfg), p.tops(own, cfg), p.background(own))
	if own.Raw("runner_dirs").Truthy() {
		needs = append(needs, need{section: own, option: "runner_dirs"})
	}
	cfg.Middleware = append(cfg.Middleware, master.Middleware{Command: p.command})
	if p.check(needs); own != options {
		return own.Err()
	}
	return nil
}

// A need is an option that only Salt can honour, with the plug-in's function that it names, if any.
type need struct {
	section   *config.Section
	option    string
	kind, fun string
	// take puts the option to work. It is told which functions the plug-in has.
	take func(has func(fun string) bool)
}

// check asks a worker of its own, as the program may yet become another user.
func (p *module) check(needs []need) {
	needs = slices.DeleteFunc(needs, func(n need) bool { return n.section.Ignored(n.option) })
	if len(needs) == 0 {
		return
	}
	var asked []payload.Raw
	for _, n := range needs {
		asked = append(asked, payload.Texts([]string{n.kind, n.fun}))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	found, err := p.call(ctx, p.commands, "find", new(payload.Builder).Raw("needs", payload.List(asked...)))
	p.forks.Trim(0, 0)
	for _, n := range needs {
		has := func(fun string) bool { return slices.Contains(found.Get(n.kind).Strings(), fun) }
		switch {
		case err != nil:
			n.section.Refuse(n.option, "it needs Salt on this host: "+err.Error())
		case n.fun != "" && !has(n.fun):
			n.section.Refuse(n.option, fmt.Sprintf("Salt cannot load %s from its %s", n.fun, n.kind))
		case n.take != nil:
			n.take(has)
		}
	}
}

func (p *module) Attach(m *master.Master) (err error) {
	cfg := m.Config()
	if p.ownStore && cfg.Peers != nil {
		return errors.New("a cluster keeps its jobs in NATS, so it cannot honour master_job_cache")
	}
	if p.callbacks, err = listen(m, p.log); err != nil {
		return err
	}
	p.attach(m, p.callbacks.path)
	for returner := range p.events {
		if p.events[returner], err = eventlog.Open(m, p.filter); err != nil {
			return err
		}
	}
	return nil
}

// Reload has Salt's code see the roots and nodegroups that the master itself takes anew.
func (p *module) Reload(options *config.Section) (apply func(), _ error) {
	names, now := []string{"file_roots", "pillar_roots", "nodegroups"}, options.All()
	renew := func(old payload.Raw) payload.Raw {
		if !slices.ContainsFunc(names, func(name string) bool { return !bytes.Equal(old.Get(name), now.Get(name)) }) {
			return old
		}
		next := new(payload.Builder).Copy(old, names...)
		for _, name := range names {
			next.Optional(name, now.Get(name))
		}
		return next.Build()
	}
	return func() { p.forks.Change(renew); p.residents.Change(renew) }, nil
}

func (p *module) Run(ctx context.Context, _ *master.Master) error {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { p.callbacks.serve(ctx) })
	for _, s := range p.services {
		group.Go(func() { p.keepRunning(ctx, s) })
	}
	for returner, log := range p.events {
		group.Go(func() { log.Run(ctx, p.cfg.Retry, p.eventWriter(returner)) })
	}
	periodic.Every(ctx, time.Minute, func() { p.forks.Trim(5*time.Minute, 1); p.residents.Trim(5*time.Minute, 1) })
	return nil
}

func (p *module) Close() error {
	p.forks.Trim(0, 0)
	p.residents.Trim(0, 0)
	if p.callbacks == nil {
		return nil
	}
	_ = p.callbacks.listener.Close() // it is closed already if the master has run
	return os.RemoveAll(filepath.Dir(p.callbacks.path))
}
