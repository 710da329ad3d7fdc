// Master stands in for salt-master. It reads Salt's configuration and uses Salt's folders.
//
//	master -c /etc/salt
package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/saltwire/saltwire/auth/eauth/ldap"
	"github.com/saltwire/saltwire/daemon"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/admin"
	"github.com/saltwire/saltwire/master/cluster"
	"github.com/saltwire/saltwire/master/gitfs"
	"github.com/saltwire/saltwire/master/plugins"
	"github.com/saltwire/saltwire/master/reactor"
	"github.com/saltwire/saltwire/master/store/postgres"
	"github.com/saltwire/saltwire/tracing"
)

func main() { daemon.Main(daemon.Master, run) }

func run(ctx context.Context, p *daemon.Process) error {
	// Most of a master's memory is connections that stay, so collecting early costs little and saves a third.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	cfg, err := master.LoadConfig(p.Dir, p.Logger,
		tracing.Master(nil), admin.Module(), reactor.Module(), gitfs.Module(), postgres.Module(), ldap.Module(), plugins.Module())
	if err != nil {
		return err
	}
	if err := p.Become(cfg.Operators.Owner); err != nil {
		return err
	}
	if shared, err := cluster.LoadConfig(p.Dir); err != nil {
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
	p.Started(daemon.Service{Stats: func() any { return m.Stats() }, Ready: m.Ready, Reload: m.Reload})
	return m.Run(ctx)
}
