package tracing

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// exporter writes OTLP's JSON form. The library's own exporter links gRPC and protobuf, which would double a minion's size.
type exporter struct {
	log  *slog.Logger
	send func(ctx context.Context, batch []byte) error
}

type field struct {
	Key   string `json:"key"`
	Value struct {
		Text string `json:"stringValue"`
	} `json:"value"`
}

type wireSpan struct {
	Trace      string  `json:"traceId"`
	ID         string  `json:"spanId"`
	Parent     string  `json:"parentSpanId,omitempty"`
	State      string  `json:"traceState,omitempty"`
	Name       string  `json:"name"`
	Kind       int     `json:"kind"`
	Start      int64   `json:"startTimeUnixNano,string"`
	End        int64   `json:"endTimeUnixNano,string"`
	Attributes []field `json:"attributes"`
	Status     struct {
		Code    int    `json:"code,omitempty"`
		Message string `json:"message,omitempty"`
	} `json:"status"`
}

// statusError is OTLP's number, which is not that of package codes.
const statusError = 2

func fieldsOf(attributes []attribute.KeyValue) []field {
	fields := make([]field, len(attributes))
	for i, a := range attributes {
		fields[i].Key, fields[i].Value.Text = string(a.Key), a.Value.AsString()
	}
	return fields
}

// ExportSpans logs its own failures, as the library would print them past the role's logger.
func (e exporter) ExportSpans(ctx context.Context, ended []sdk.ReadOnlySpan) error {
	if len(ended) == 0 {
		return nil
	}
	spans := make([]wireSpan, len(ended))
	for i, s := range ended {
		place := s.SpanContext()
		spans[i] = wireSpan{
			Trace: place.TraceID().String(), ID: place.SpanID().String(), State: place.TraceState().String(), Name: s.Name(), Kind: int(s.SpanKind()),
			Start: s.StartTime().UnixNano(), End: s.EndTime().UnixNano(), Attributes: fieldsOf(s.Attributes()),
		}
		if s.Parent().IsValid() {
			spans[i].Parent = s.Parent().SpanID().String()
		}
		if s.Status().Code == codes.Error {
			spans[i].Status.Code, spans[i].Status.Message = statusError, s.Status().Description
		}
	}
	type object = map[string]any
	batch, err := json.Marshal(object{"resourceSpans": []object{{
		"resource":   object{"attributes": fieldsOf(ended[0].Resource().Attributes())},
		"scopeSpans": []object{{"scope": object{"name": scope}, "spans": spans}},
	}}})
	if err == nil {
		err = e.send(ctx, batch)
	}
	if err != nil {
		e.log.WarnContext(ctx, "spans are lost", "spans", len(spans), "error", err)
	}
	return nil
}

func (exporter) Shutdown(context.Context) error { return nil }

func poster(endpoint string, headers map[string]string) func(context.Context, []byte) error {
	// A bare Transport follows no redirect, which would take the headers elsewhere.
	web := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return func(ctx context.Context, batch []byte) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(batch))
		if err != nil {
			return err
		}
		for name, value := range headers {
			request.Header.Set(name, value)
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := web.RoundTrip(request)
		if err != nil {
			return err
		}
		if _ = response.Body.Close(); response.StatusCode/100 != 2 {
			return fmt.Errorf("the collector answered %s", response.Status)
		}
		return nil
	}
}
