package tracing_test

import (
	"context"
	"fmt"
	"log"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/tracing"
)

func Example() {
	spans := tracetest.NewSpanRecorder() // in place of your exporter
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	m, err := master.New(master.Config{
		Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}, Modules: []master.Module{tracing.Master(provider)},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	c, _ := client.New(tracing.Client(m, provider), client.Config{})
	if _, err := c.Wheel(context.Background(), job.Command{Fun: "key.list_all"}); err != nil {
		fmt.Println(err)
	}
	for _, span := range spans.Started() {
		fmt.Println(span.Name(), span.Parent().IsValid())
	}
	// Output:
	// salt.client.wheel false
	// salt.wheel.key.list_all true
}
