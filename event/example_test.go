package event_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/saltwire/saltwire/event"
)

func ExampleClient() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	// This stands in for a master. A real one is at event.MasterAddress("").
	listeners, err := event.Listen(event.TCPAddress("", 0, 0), 0)
	if err != nil {
		log.Fatal(err)
	}
	server, err := event.NewServer(event.NewBus(event.BusConfig{}), event.ServerConfig{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(ctx, listeners) }()

	client, err := event.NewClient(event.ClientConfig{Address: listeners.Address()})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	sub, err := client.Subscribe(ctx, "deploy/*")
	if err != nil {
		log.Fatal(err)
	}

	done, err := event.New("deploy/shop/done", map[string]string{"version": "1.4.2"})
	if err != nil {
		log.Fatal(err)
	}
	if err := client.Fire(ctx, done); err != nil {
		log.Fatal(err)
	}
	e, err := sub.Next(ctx)
	fmt.Println(e.Tag, e.Data.Get("version"), err)
	// Output: deploy/shop/done "1.4.2" <nil>
}

func ExampleSubscription_Events() {
	ctx := context.Background()
	bus := event.NewBus(event.BusConfig{QueueBytes: 150})
	sub, err := bus.Subscribe(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for i := range 5 {
		if err := bus.Fire(ctx, event.Event{Tag: fmt.Sprint("tick/", i)}); err != nil {
			log.Fatal(err)
		}
	}
	bus.Close()

	for e, err := range sub.Events(ctx) {
		switch {
		case errors.Is(err, event.ErrGap):
			fmt.Println("gap:", err)
		case err != nil:
			fmt.Println("end:", err)
		default:
			fmt.Println(e.Tag)
		}
	}
	// Output:
	// tick/0
	// tick/1
	// gap: 3 events were missed: the subscriber is too slow
	// end: event stream is closed
}

func ExampleParse() {
	e, err := event.New("salt/job/20270101120000000000/ret/web1", map[string]any{
		"jid": "20270101120000000000", "id": "web1", "fun": "test.ping", "return": true,
	})
	if err != nil {
		log.Fatal(err)
	}
	typed, err := event.Parse(e)
	if err != nil {
		log.Fatal(err)
	}
	switch t := typed.(type) {
	case event.JobReturn:
		fmt.Println(t.Return.Minion, "answered", t.Return.Fun, "with", t.Return.Value)
	case event.Start:
		fmt.Println(t.Minion, "started")
	}
	// Output: web1 answered test.ping with true
}

func ExampleRedact() {
	refused, err := event.New("salt/job/error", struct {
		Fun string `json:"fun"`
		Key string `json:"key"`
	}{"cmd.run", "the root key"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(event.Redact(refused).Data)
	// Output: {"fun":"cmd.run","key":"REDACTED"}
}

func ExampleLoadConfig() {
	dir, err := os.MkdirTemp("", "salt")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	_ = os.WriteFile(filepath.Join(dir, "master"), []byte("ipc_mode: tcp\ntcp_master_pub_port: 5512\n"), 0o600)

	cfg, err := event.LoadConfig(dir, nil) // then event.NewClient(cfg)
	fmt.Println(cfg.Address.Pub, cfg.Address.Pull, err)
	// Output: 127.0.0.1:5512 127.0.0.1:4513 <nil>
}
