package minion_test

import (
	"context"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	hq := must(master.New(master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}}))
	master.Handle(hq, "lease", func(_ context.Context, id, app string) (string, error) { return app + " is leased to " + id, nil })
	go func() { _ = hq.Run(ctx) }()

	m := must(minion.New(minion.Config{ID: "web1", Masters: []string{hq.Addr()}, Ephemeral: true, GrainSources: minion.GrainSources{NoCore: true}}))
	type DeployArgs struct {
		App  string `salt:"required"`
		Port int    `default:"8080"`
	}
	minion.Handle(m, "app.deploy", func(ctx context.Context, a DeployArgs) (string, error) {
		lease, err := minion.Call[string](ctx, m, "lease", a.App)
		return fmt.Sprint(lease, " on port ", a.Port), err
	})
	if err := hq.Keys().Seed(ctx, m.ID(), m.PublicKey()); err != nil {
		log.Fatal(err)
	}
	go func() { _ = m.Run(ctx) }()
	if err := m.Ready(ctx); err != nil {
		log.Fatal(err)
	}

	c := must(client.New(hq, client.Config{}))
	run := must(c.Start(ctx, job.Request{Target: target.Glob("web*"), Fun: "app.deploy", Args: []any{"shop"}}))
	fmt.Println(client.Collect[string](ctx, run))
	// Output: map[web1:shop is leased to web1 on port 8080] <nil>
}
