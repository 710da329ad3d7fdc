//go:build salt

package interop

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/tracing"
)

// collector keeps what is sent to it by OTLP.
type collector struct {
	mu      sync.Mutex
	batches []string
	options saltlab.Options
}

func newCollector(t *testing.T) *collector {
	c := new(collector)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.batches = append(c.batches, r.Header.Get("Content-Type")+" "+hex.EncodeToString(body))
	}))
	t.Cleanup(server.Close)
	c.options = saltlab.Options{"tracing": saltlab.Options{"enabled": true, "endpoint": server.URL + "/v1/traces"}}
	return c
}

// readSpans reads both of OTLP's forms with the protocol's own schema, and prints the trace, the service and the name of each span.
const readSpans = `import base64, sys
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
for line in sys.stdin:
    kind, body = line.split()
    batch, show = ExportTraceServiceRequest(), bytes.hex
    if kind == "application/json":  # OTLP has ids in hex where protobuf expects base64
        json_format.Parse(bytes.fromhex(body), batch)
        show = lambda id: base64.b64encode(id).decode()
    else:
        batch.ParseFromString(bytes.fromhex(body))
    for source in batch.resource_spans:
        service = [a.value.string_value for a in source.resource.attributes if a.key == "service.name"][0]
        for scope in source.scope_spans:
            for span in scope.spans:
                print(show(span.trace_id), service, span.name)`

// await waits for one trace, whose id starts with a prefix, to have all of some spans.
func (c *collector) await(t *testing.T, prefix string, spans ...string) {
	var seen string
	defer func() {
		if t.Failed() {
			t.Logf("spans:\n%.3000s", seen)
		}
	}()
	saltlab.Await(t, "one trace with "+strings.Join(spans, ", "), func() bool {
		c.mu.Lock()
		input := strings.Join(c.batches, "\n")
		c.mu.Unlock()
		seen = saltlab.Python(t, saltlab.Latest, readSpans, input)
		return slices.ContainsFunc(strings.Split(seen, "\n"), func(line string) bool {
			id, _, _ := strings.Cut(line, " ")
			return strings.HasPrefix(id, prefix) && !slices.ContainsFunc(spans, func(span string) bool { return !strings.Contains(seen, id+" "+span) })
		})
	})
}

func TestATraceOfOurClientGoesOnInSaltsDaemons(t *testing.T) {
	t.Parallel()
	spans := newCollector(t)
	lab := saltlab.NewMaster(t, saltlab.Latest, spans.options)
	lab.Start()
	lab.NewMinion(saltlab.Latest, "m", spans.options).Start()
	lab.AwaitMinions("m")
	cfg, err := client.LoadConfig(lab.Dir, nil)
	check(t, err)
	local, err := client.NewLocal(cfg)
	check(t, err)
	defer local.Close()
	provider := sdk.NewTracerProvider()
	ctx, span := provider.Tracer("test").Start(t.Context(), "deploy")
	_, err = tracing.Client(local, provider).Publish(ctx, job.Request{Target: target.List("m"), Fun: "test.version"})
	check(t, err)
	spans.await(t, span.SpanContext().TraceID().String(), "salt-master salt.req.recv.publish", "salt-minion-m salt.minion.recv.test.version")
}

func TestATraceOfSaltsClientGoesOnInOurDaemons(t *testing.T) {
	t.Parallel()
	spans := newCollector(t)
	lab := saltlab.NewMaster(t, saltlab.Latest, spans.options)
	lab.Program = saltlab.Build(t, modulePath+"/examples/master")
	lab.Start()
	cfg, err := minion.LoadConfig(lab.NewMinion(saltlab.Latest, "m", spans.options).Dir, nil, tracing.Minion(nil))
	check(t, err)
	m, err := minion.New(cfg)
	check(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = m.Run(t.Context()) })
	check(t, m.Ready(withPatience(t)))
	lab.Run("salt", "m", "test.version")
	spans.await(t, "", "salt salt.req.send.publish", "salt-master salt.pub.send", "salt-minion-m salt.minion.exec.test.version", "salt-master salt.req.recv._return")
}
