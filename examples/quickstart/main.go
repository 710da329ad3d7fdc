// Quickstart runs a master, three minions and a client in one process, on free
// loopback ports. It needs no Salt, and writes no files.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
)

type deployArgs struct {
	Version string `json:"version" salt:"required"`
}

type deployed struct {
	Host    string `json:"host"`
	Version string `json:"version"`
}

func main() {
	version := flag.Bool("version", false, "print the version")
	flag.Parse()
	if info, ok := debug.ReadBuildInfo(); ok && *version {
		fmt.Println("saltwire quickstart", info.Main.Version)
		return
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run() error {
	var daemons sync.WaitGroup
	defer daemons.Wait()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	m, err := master.New(master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}})
	if err != nil {
		return err
	}
	daemons.Go(func() { _ = m.Run(ctx) })
	fmt.Println("master listens on", m.Addr())

	for _, id := range []string{"web1", "web2", "db1"} {
		n, err := minion.New(minion.Config{ID: id, Masters: []string{m.Addr()}, Ephemeral: true})
		if err != nil {
			return err
		}
		minion.Handle(n, "app.deploy", func(_ context.Context, a deployArgs) (deployed, error) {
			return deployed{Host: id, Version: a.Version}, nil
		})
		if err := m.Keys().Seed(ctx, id, n.PublicKey()); err != nil {
			return err
		}
		daemons.Go(func() { _ = n.Run(ctx) })
		if err := n.Ready(ctx); err != nil {
			return err
		}
		fmt.Println("minion", id, "has signed in")
	}

	c, err := client.New(m, client.Config{})
	if err != nil {
		return err
	}
	deploy, err := c.Start(ctx, job.Request{Target: target.Glob("web*"), Fun: "app.deploy", Kwargs: deployArgs{Version: "1.4.2"}})
	if err != nil {
		return err
	}
	fmt.Println("job", deploy.JID, "went to", deploy.Minions)
	for r, err := range client.Results[deployed](ctx, deploy) {
		if err != nil {
			return err
		} else if r.Err != nil {
			return r.Err
		}
		fmt.Printf("%s returned %+v\n", r.Minion, r.Value)
	}
	return nil
}
