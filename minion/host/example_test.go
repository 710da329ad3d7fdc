package host_test

import (
	"context"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/host"
	"github.com/saltwire/saltwire/payload"
)

func ExampleModule() {
	m, err := minion.New(minion.Config{
		ID: "web1", Masters: []string{"127.0.0.1"}, Ephemeral: true, GrainSources: minion.GrainSources{NoCore: true}, Modules: []minion.Module{host.Module()},
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := m.Invoke(context.Background(), job.Call{Fun: "network.calc_net", Args: payload.Texts([]string{"10.1.2.3", "255.255.0.0"})})
	fmt.Println(result.Value, err)
	// Output: "10.1.0.0/16" <nil>
}
