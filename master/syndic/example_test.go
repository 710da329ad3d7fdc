package syndic_test

import (
	"context"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/syndic"
	"github.com/saltwire/saltwire/minion"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	start := func(syndics ...string) *master.Master {
		m := must(master.New(master.Config{
			Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}, Syndics: syndics,
			Auth: auth.Policy{Decide: auth.InsecureAcceptAll},
		}))
		go func() { _ = m.Run(ctx) }()
		return m
	}
	upper, lower := start("east"), start()
	s := must(syndic.New(lower, syndic.Config{ID: "east", Masters: []string{upper.Addr()}, Ephemeral: true}))
	m := must(minion.New(minion.Config{ID: "web1", Masters: []string{lower.Addr()}, Ephemeral: true, GrainSources: minion.GrainSources{NoCore: true}}))
	go func() { _ = s.Run(ctx) }()
	go func() { _ = m.Run(ctx) }()
	if s.Ready(ctx) != nil || m.Ready(ctx) != nil {
		log.Fatal("not ready")
	}

	c := must(client.New(upper, client.Config{}))
	fmt.Println(client.Collect[bool](ctx, must(c.Start(ctx, job.Request{Target: target.List("web1"), Fun: "test.ping"}))))
	// Output: map[web1:true] <nil>
}
