package transport_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"sync"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
	"github.com/saltwire/saltwire/transport/zeromq"
)

// serve runs a server on a free loopback port until stop is called.
func serve(run func(context.Context, net.Listener) error) (addr string, stop func()) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx, ln); err != nil {
			log.Fatal(err)
		}
	})
	return ln.Addr().String(), func() { cancel(); running.Wait() }
}

func ExampleRequestClient() {
	greet := func(_ context.Context, _ *transport.Peer, msg []byte) ([]byte, error) {
		name, _ := payload.Raw(msg).Text()
		return payload.Text("hello, " + name), nil
	}
	for _, protocol := range []transport.Protocol{zeromq.Protocol(), tcp.Protocol(), ws.Protocol()} {
		server, err := transport.NewRequestServer(greet, transport.ServerConfig{Protocol: protocol})
		if err != nil {
			log.Fatal(err)
		}
		addr, stop := serve(server.Serve)

		client, err := transport.NewRequestClient(addr, transport.ClientConfig{Protocol: protocol})
		if err != nil {
			log.Fatal(err)
		}
		reply, err := client.Do(context.Background(), payload.Text(protocol.Name()))
		fmt.Println(payload.Raw(reply), err)
		client.Close()
		stop()
	}
	// Output:
	// "hello, zeromq" <nil>
	// "hello, tcp" <nil>
	// "hello, ws" <nil>
}

func ExampleSubscribe() {
	ctx := context.Background()
	for _, protocol := range []transport.Protocol{zeromq.Filtered(), tcp.Protocol(), ws.Protocol()} {
		server, err := transport.NewPublishServer(transport.PublishConfig{
			ServerConfig: transport.ServerConfig{Protocol: protocol},
			Identify:     func(hello []byte) (string, bool) { return payload.Raw(hello).Text() },
		})
		if err != nil {
			log.Fatal(err)
		}
		addr, stop := serve(server.Serve)

		sub, err := transport.Subscribe(ctx, addr, transport.SubscribeConfig{
			ClientConfig: transport.ClientConfig{Protocol: protocol},
			ID:           "web1",
			Hello:        func(context.Context) ([]byte, error) { return payload.Text("web1"), nil },
		})
		if err != nil {
			log.Fatal(err)
		}
		for _, id := range []string{"db1", "web1"} {
			if err := server.Publish([]byte("for "+id), []string{id}); err != nil {
				log.Fatal(err)
			}
		}
		for first, err := range sub.Publishes(ctx) {
			fmt.Printf("%s: %s %v\n", protocol.Name(), first, err)
			break
		}
		sub.Close()
		stop()
	}
	// Output:
	// zeromq: for web1 <nil>
	// tcp: for web1 <nil>
	// ws: for db1 <nil>
}
