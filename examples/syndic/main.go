// Syndic stands in for salt-syndic, beside a master of Salt's or ours on this host.
// It reads the files "master" and "minion" of Salt's configuration.
//
//	syndic -c /etc/salt
package main

import (
	"context"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/daemon"
	"github.com/saltwire/saltwire/master/syndic"
)

func main() { daemon.Main(daemon.Syndic, run) }

func run(ctx context.Context, p *daemon.Process) error {
	cfg, err := syndic.LoadConfig(p.Dir, p.Logger)
	if err != nil {
		return err
	}
	local, err := client.LoadConfig(p.Dir, p.Logger)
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
	p.Started(daemon.Service{Stats: func() any { return s.Stats() }, Ready: daemon.Connected(func() int { return s.Stats().Connected })})
	return s.Run(ctx)
}
