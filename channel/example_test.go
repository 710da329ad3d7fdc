package channel_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// A typed command between the two ends of the request channel, without a master or a minion.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	suite := crypt.Suite{Key: crypt.Ed25519}

	server := must(channel.NewServer(channel.ServerConfig{
		Authority: must(auth.NewAuthority(auth.AuthorityConfig{
			Key: must(crypt.GenerateKey(suite)), Policy: auth.Policy{Decide: auth.InsecureAcceptAll},
		})),
		Sealed: map[string]channel.Route{
			"lease": channel.Handle(func(_ context.Context, minion string, hours int) (string, error) {
				return fmt.Sprintf("%s has it for %d hours", minion, hours), nil
			}),
		},
	}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	requests := must(transport.NewRequestServer(server.Handler(0), transport.ServerConfig{Protocol: zeromq.Protocol()}))
	go func() { _ = requests.Serve(ctx, listener) }()

	client := must(channel.NewClient(channel.ClientConfig{
		Addr:      listener.Addr().String(),
		Identity:  must(auth.NewIdentity(auth.IdentityConfig{ID: "web1", Key: must(crypt.GenerateKey(suite))})),
		Transport: transport.ClientConfig{Protocol: zeromq.Protocol()},
	}))
	defer client.Close()
	fmt.Println(channel.Call[string](ctx, client, "lease", 2))
	_, err := channel.Call[string](ctx, client, "lease", "long")
	fmt.Println(err)
	// Output:
	// web1 has it for 2 hours <nil>
	// lease on the master: argument: text does not fit int
}
