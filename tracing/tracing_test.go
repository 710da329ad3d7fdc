package tracing_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/salttest"
	"github.com/saltwire/saltwire/tracing"
)

// ancestry names the last span of a name, and its parents.
func ancestry(spans []sdk.ReadOnlySpan, name string) (line string) {
	var last sdk.ReadOnlySpan
	for _, s := range spans {
		if s.Name() == name {
			last = s
		}
	}
	for last != nil {
		child := last
		line, last = child.Name()+" "+line, nil
		for _, s := range spans {
			if s.SpanContext().SpanID() == child.Parent().SpanID() {
				last = s
			}
		}
	}
	return strings.TrimSpace(line)
}

func TestOneTraceCrossesTheThreeRoles(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		spans := tracetest.NewSpanRecorder()
		provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
		fleet := salttest.Config{
			Master: func(cfg *master.Config) { cfg.Modules = []master.Module{tracing.Master(provider)} },
			Minion: func(cfg *minion.Config) { cfg.Modules = []minion.Module{tracing.Minion(provider)} },
		}.New(t, "web")
		c := ct.Must(client.New(tracing.Client(fleet.Master, provider), client.Config{}))
		ct.Expect(t, `web="hunter2"`)(c.Start(t.Context(), ct.Request("web", "test.echo", "hunter2")))
		_, err := c.Wheel(t.Context(), job.Command{Fun: "hunter2", Auth: &job.Credentials{Token: "hunter2"}})
		synctest.Wait()
		if got := ancestry(spans.Ended(), "salt.req.recv._return"); got != "salt.client.publish salt.pub.send salt.minion.exec.test.echo salt.req.recv._return" {
			t.Errorf("got %s", got)
		}
		for _, s := range spans.Ended() {
			if s.Name() == "salt.client.wheel" && s.Status().Description != "unauthenticated" || s.Name() != "salt.client.wheel" && strings.Contains(fmt.Sprint(s.Attributes()), "hunter2") {
				t.Errorf("%s has %v and %v, after %v", s.Name(), s.Attributes(), s.Status(), err)
			}
		}
	})
}

func TestATraceCrossesTheGateway(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		spans := tracetest.NewSpanRecorder()
		provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
		rig := ct.NewRig(t, func(cfg *master.Config) { cfg.Modules = []master.Module{tracing.Master(provider)} })
		rig.Serve(ct.Must(saltapi.NewHandler(rig.Local(), saltapi.Config{Clients: saltapi.Clients()})))
		ct.Must(ct.Must(client.New(tracing.Client(rig.Remote(), provider), client.Config{})).Runner(t.Context(), job.Command{Fun: "jobs.list_jobs"}))
		if got := ancestry(spans.Ended(), "salt.runner.jobs.list_jobs"); got != "salt.client.runner salt.req.recv.runner salt.runner.jobs.list_jobs" {
			t.Errorf("got %s", got)
		}
	})
}
