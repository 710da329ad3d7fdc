// Api stands in for salt-api with rest_cherrypy, beside Salt's master or ours.
//
//	api -c /etc/salt
package main

import (
	"context"
	"net"
	"os"
	"runtime/debug"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/daemon"
)

func main() { daemon.Main(daemon.API, run) }

func run(ctx context.Context, p *daemon.Process) error {
	// A large answer is held once. By default the collector would let the heap grow to twice that.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	cfg, err := saltapi.LoadConfig(p.Dir, p.Logger)
	if err != nil {
		return err
	}
	where, err := client.LoadConfig(p.Dir, p.Logger)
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
	reload := func() (restart []string, err error) {
		cfg, err := saltapi.LoadConfig(p.Dir, nil)
		if err != nil {
			return nil, err
		}
		where, err := client.LoadConfig(p.Dir, nil)
		if err != nil {
			return nil, err
		}
		if restart, err = handler.Reload(cfg); err == nil {
			local.Reload(where)
		}
		return restart, err
	}
	cfg.Site.OnListen = func(net.Addr) {
		p.Started(daemon.Service{Stats: func() any { return handler.Stats() }, Ready: handler.Ready, Reload: reload})
	}
	return cfg.Site.Serve(ctx, handler)
}
