package beacon_test

import (
	"context"
	"fmt"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/beacon"
)

func waitingOrders() int { return 120 }

func ExampleDefine() {
	type limits struct {
		Max int `default:"100"`
	}
	backlog := beacon.Define("backlog", func(_ context.Context, l limits) (beacon.Check, error) {
		return func(context.Context) ([]beacon.Event, error) {
			if n := waitingOrders(); n > l.Max {
				return []beacon.Event{{Tag: "orders", Data: map[string]int{"waiting": n}}}, nil
			}
			return nil, nil
		}, nil
	})
	// Without Always it would wait for the file or the pillar to say: beacons: {backlog: [{max: 50}]}
	watchers := beacon.Module(backlog.Always(limits{Max: 50}, 0))

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	hq := must(master.New(master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}}))
	events := must(hq.Subscribe(ctx, "salt/beacon/*"))
	go func() { _ = hq.Run(ctx) }()
	m := must(minion.New(minion.Config{
		ID: "web1", Masters: []string{hq.Addr()}, Ephemeral: true, GrainSources: minion.GrainSources{NoCore: true}, Modules: []minion.Module{watchers},
	}))
	must(0, hq.Keys().Seed(ctx, m.ID(), m.PublicKey()))
	go func() { _ = m.Run(ctx) }()

	e := must(events.Next(ctx))
	fmt.Println(e.Tag, e.Data.Get("waiting"))
	// Output: salt/beacon/web1/backlog/orders 120
}
