package tracing

import (
	"cmp"
	"context"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/logs"
)

// source is the caller's provider, or else one that is made from Salt's option.
type source struct {
	provider trace.TracerProvider
	own      *sdk.TracerProvider
}

// open returns nil if nothing is to be traced.
func (s *source) open(all *config.Section, service string, log *slog.Logger) trace.Tracer {
	all.Claim("tracing")
	options := all.Sub("tracing")
	if s.provider != nil {
		return s.provider.Tracer(scope)
	} else if !options.Bool("enabled", false) || all.Ignored("tracing") {
		return nil
	}
	attributes, more := []attribute.KeyValue{attribute.String("service.name", cmp.Or(options.String("service_name", ""), service))}, options.Sub("resource_attributes")
	for _, name := range more.Names() {
		text, isText := more.Raw(name).Text()
		if !isText {
			text = more.Raw(name).String()
		}
		attributes = append(attributes, attribute.String(name, text))
	}
	export, sample := loadExporter(options, logs.Limited(log)), loadSampler(options)
	if export == nil || options.Err() != nil {
		return nil
	}
	s.own = sdk.NewTracerProvider(sdk.WithResource(resource.NewSchemaless(attributes...)), sdk.WithSampler(sample), sdk.WithBatcher(export))
	return s.own.Tracer(scope)
}

// Close sends the last spans.
func (s *source) Close() error {
	if s.own != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		_ = s.own.Shutdown(ctx) // a collector that is away does not fail the role
	}
	return nil
}

func loadSampler(options *config.Section) sdk.Sampler {
	share := sdk.TraceIDRatioBased(options.Float("sampler_arg", 1))
	switch name := strings.ToLower(options.String("sampler", "")); name {
	case "always_on":
		return sdk.AlwaysSample()
	case "always_off":
		return sdk.NeverSample()
	case "trace_id_ratio":
		return share
	case "parent_based", "":
	default:
		options.Errorf("sampler", "%q is none of parent_based, trace_id_ratio, always_on and always_off", name)
	}
	return sdk.ParentBased(share)
}

func loadExporter(options *config.Section, log *slog.Logger) sdk.SpanExporter {
	switch name := strings.ToLower(options.String("exporter", "")); name {
	case "console":
		return exporter{log: log, send: func(_ context.Context, batch []byte) error {
			_, err := os.Stdout.Write(append(batch, '\n'))
			return err
		}}
	case "otlp-http", "":
	default:
		options.Refuse("exporter", "only otlp-http and console are built in")
		return nil
	}
	base := strings.TrimSuffix(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), "http://localhost:4318"), "/")
	endpoint := cmp.Or(options.String("endpoint", ""), os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), base+"/v1/traces")
	if parsed, err := url.Parse(endpoint); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		options.Errorf("endpoint", "it must have the form http://host:4318/v1/traces")
	}
	var headers map[string]string
	options.Decode("headers", &headers)
	return exporter{log: log, send: poster(endpoint, headers)}
}
