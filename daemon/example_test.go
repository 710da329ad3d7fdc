package daemon_test

import (
	"context"

	"github.com/saltwire/saltwire/daemon"
	"github.com/saltwire/saltwire/master"
)

// This is a whole master with log files, health checks, metrics and reloads.
func ExampleMain() {
	daemon.Main(daemon.Master, func(ctx context.Context, p *daemon.Process) error {
		cfg, err := master.LoadConfig(p.Dir, p.Logger)
		if err != nil {
			return err
		}
		if err := p.Become(cfg.Operators.Owner); err != nil {
			return err
		}
		m, err := master.New(cfg)
		if err != nil {
			return err
		}
		p.Started(daemon.Service{Stats: func() any { return m.Stats() }, Ready: m.Ready, Reload: m.Reload})
		return m.Run(ctx)
	})
}
