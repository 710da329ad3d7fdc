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
	"testing/fstest"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/state"
)

type deployArgs struct {
	Version string `json:"version" salt:"required"`
}

type deployed struct {
	Host    string `json:"host"`
	Version string `json:"version"`
}

// shop is an SLS file. It says how a host should be, and Salt's requisites and Jinja work in it.
const shop = `
shop:
  app.serving:
    - port: {{ pillar.port }}
`

type servingArgs struct {
	Name string
	Port int `salt:"required"`
}

// serving is a state: it changes only what is not yet as the file says.
func serving() state.State {
	ports := map[string]int{}
	return state.Handle("app.serving", func(_ context.Context, a servingArgs, dryRun bool) (state.Result, error) {
		if ports[a.Name] == a.Port {
			return state.Result{Comment: "Nothing to do"}, nil
		} else if !dryRun {
			ports[a.Name] = a.Port
		}
		return state.Result{Comment: "The port is new", Changes: map[string]int{"port": a.Port}}, nil
	})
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

	files := fileserver.FS(fstest.MapFS{"shop.sls": {Data: []byte(shop)}})
	m, err := master.New(master.Config{Ephemeral: true, Files: files, Endpoints: []master.Endpoint{master.Loopback(nil)}})
	if err != nil {
		return err
	}
	daemons.Go(func() { _ = m.Run(ctx) })
	fmt.Println("master listens on", m.Addr())

	for _, id := range []string{"web1", "web2", "db1"} {
		n, err := minion.New(minion.Config{ID: id, Masters: []string{m.Addr()}, Ephemeral: true, Modules: []minion.Module{state.Module(serving())}})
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
	return applyTwice(ctx, c)
}

// applyTwice shows that a second run has nothing left to change.
func applyTwice(ctx context.Context, c *client.Client) error {
	type result struct {
		Comment string
		Changes map[string]int
	}
	for range 2 {
		apply, err := c.Start(ctx, job.Request{
			Target: target.Glob("web1"), Fun: "state.apply", Args: []any{"shop"}, Kwargs: map[string]any{"pillar": map[string]int{"port": 8080}},
		})
		if err != nil {
			return err
		}
		results, err := client.Collect[map[string]result](ctx, apply)
		if err != nil {
			return err
		}
		for _, r := range results["web1"] {
			fmt.Printf("web1 applied the state shop: %+v\n", r)
		}
	}
	return nil
}
