package reactor_test

import (
	"context"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/reactor"
	"github.com/saltwire/saltwire/payload"
)

func ExampleOn() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	r := reactor.Module()
	reactor.On(r, "ci/release", func(_ context.Context, _ *master.Master, release struct{ Version string }) error {
		fmt.Println("rolling out", release.Version)
		stop()
		return nil
	})
	m, err := master.New(master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}, Modules: []master.Module{r}})
	if err != nil {
		log.Fatal(err)
	}
	_ = m.Fire(ctx, event.Event{Tag: "ci/release", Data: new(payload.Builder).Text("version", "1.4.2").Build()})
	_ = m.Run(ctx)
	// Output: rolling out 1.4.2
}
