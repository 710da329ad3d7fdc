package minion_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync/atomic"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/config"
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

// audit is a module with an option of its own. It counts the calls, and adds a function that tells how many there were.
type audit struct{ calls atomic.Int64 }

func (a *audit) Configure(options *config.Section, cfg *minion.Config) error {
	skip := options.Sub("audit").Strings("skip", "audit.count")
	cfg.Middleware = append(cfg.Middleware, func(next minion.Handler) minion.Handler {
		return func(ctx context.Context, call job.Call) (any, error) {
			if !slices.Contains(skip, call.Fun) {
				a.calls.Add(1)
			}
			return next(ctx, call)
		}
	})
	return nil
}

func (a *audit) Attach(m *minion.Minion) error {
	minion.Handle(m, "audit.count", func(context.Context, struct{}) (int64, error) { return a.calls.Load(), nil })
	return nil
}

func (*audit) Run(context.Context, *minion.Minion) error { return nil }

func ExampleModule() {
	m := must(minion.New(minion.Config{
		ID: "web1", Masters: []string{"127.0.0.1"}, Ephemeral: true, GrainSources: minion.GrainSources{NoCore: true}, Modules: []minion.Module{new(audit)},
	}))
	for _, fun := range []string{"test.ping", "audit.count"} {
		fmt.Println(must(m.Invoke(context.Background(), job.Call{Fun: fun})).Value)
	}
	// Output:
	// true
	// 1
}
