package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
)

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, err := client.New(masterWithMinion(ctx, "web1"), client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	run, err := c.Start(ctx, job.Request{Target: target.List("web1", "web2"), Fun: "test.echo", Args: []any{"hello"}})
	if err != nil {
		log.Fatal(err)
	}
	for r, err := range client.Results[string](ctx, run) {
		switch {
		case err != nil:
			log.Fatal(err)
		case errors.Is(r.Err, client.ErrSilent):
			fmt.Println(r.Minion, "may be down")
		case r.Err != nil:
			fmt.Println(r.Err)
		default:
			fmt.Println(r.Minion, "says", r.Value)
		}
	}
	// Output:
	// minion "web2": no such key on the master
	// web1 says hello
}

func ExampleCollect() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, err := client.New(masterWithMinion(ctx, "web1"), client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	run, err := c.Start(ctx, job.Request{Target: target.Glob("*"), Fun: "test.ping"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(client.Collect[bool](ctx, run))
	// Output: map[web1:true] <nil>
}

// This is how to reach the Salt master on this host.
func ExampleOpen() {
	cfg, err := client.LoadConfig("/etc/salt", nil)
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Open(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	fmt.Println(c.ListKeys(context.Background()))
}

func masterWithMinion(ctx context.Context, id string) *master.Master {
	m, err := master.New(master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}})
	if err != nil {
		log.Fatal(err)
	}
	n, err := minion.New(minion.Config{ID: id, Masters: []string{m.Addr()}, Ephemeral: true})
	if err != nil {
		log.Fatal(err)
	}
	seeded := m.Keys().Seed(ctx, id, n.PublicKey())
	go func() { _ = m.Run(ctx) }()
	go func() { _ = n.Run(ctx) }()
	if err := errors.Join(seeded, n.Ready(ctx)); err != nil {
		log.Fatal(err)
	}
	return m
}
