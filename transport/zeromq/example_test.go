package zeromq_test

import (
	"fmt"

	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/transport/zeromq"
)

// A protocol goes into a master's endpoint, or into the Transport of a minion or a client.
func ExampleProtocol() {
	m, err := master.New(master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(zeromq.Protocol())}})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer m.Close()
	fmt.Println("listening on", m.Endpoints()[0].Protocol.Name())
	// Output: listening on zeromq
}
