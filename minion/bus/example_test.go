package bus_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/bus"
	"github.com/saltwire/saltwire/retry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Another program on the minion's host sends an event to the master, as salt-call event.send does.
func ExampleModule() {
	dir := must(os.MkdirTemp("", "bus"))
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(context.Background())
	hq := must(master.New(master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}}))
	events := must(hq.Subscribe(ctx, "app/*"))
	go func() { _ = hq.Run(ctx) }()
	m := must(minion.New(minion.Config{
		ID: "web1", Masters: []string{hq.Addr()}, Dir: dir, GrainSources: minion.GrainSources{NoCore: true}, Modules: []minion.Module{bus.Module()},
	}))
	must(0, hq.Keys().Seed(ctx, m.ID(), m.PublicKey()))
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(ctx) })
	defer running.Wait()
	defer stop()

	local := must(event.NewClient(event.ClientConfig{Address: must(event.MinionAddress(filepath.Join(dir, "sock"), "web1", ""))}))
	defer local.Close()
	request := must(event.New("fire_master", map[string]any{"tag": "app/deployed", "data": map[string]string{"version": "1.4"}}))
	// The first tries may come before the minion has opened its sockets.
	must(0, retry.Do(ctx, retry.Policy{}, func(ctx context.Context) error { return local.Fire(ctx, request) }))

	e := must(events.Next(ctx))
	fmt.Println(e.Tag, e.Data.Get("id"), e.Data.Get("data"))
	// Output: app/deployed "web1" {"version":"1.4"}
}
