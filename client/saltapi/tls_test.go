package saltapi_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
)

// serveTLS serves a gateway over HTTPS, and returns its address and what trusts it.
func serveTLS(t *testing.T) (addr string, trusting *tls.Config) {
	lender := httptest.NewTLSServer(nil) // of a certificate
	defer lender.Close()
	bound := make(chan string, 1)
	logger := slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == "addr" {
			bound <- a.Value.String()
		}
		return a
	}}))
	site := saltapi.Site{Addr: "127.0.0.1:0", TLS: &tls.Config{Certificates: lender.TLS.Certificates}, Logger: logger}
	handler := ct.Must(saltapi.NewHandler(ct.NewRig(t).Backend("master"), saltapi.Config{}))
	ended := make(chan error)
	go func() { ended <- site.Serve(t.Context(), handler) }()
	t.Cleanup(func() { ct.Check(t, <-ended) })
	return <-bound, lender.Client().Transport.(*http.Transport).TLSClientConfig
}

func TestABadTLSHandshakeCostsOnlyItsOwnCall(t *testing.T) {
	addr, trusting := serveTLS(t)
	login := func(cfg saltapi.RemoteConfig) error {
		cfg.URL = "https://" + addr
		remote := ct.Must(saltapi.NewRemote(cfg))
		defer remote.Close()
		_, err := remote.Login(t.Context(), ct.User("alice"))
		return err
	}
	for _, sent := range []string{"", "\x16\x03\x01\x02\x00half a hello", "GET / HTTP/1.1\r\n\r\n"} {
		conn := ct.Must(net.Dial("tcp", addr))
		defer conn.Close()
		ct.Must(io.WriteString(conn, sent))
	}
	pipe := func(farEnd func(net.Conn)) func(context.Context, string, string) (net.Conn, error) {
		return func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			farEnd(far)
			return near, nil
		}
	}
	for name, cfg := range map[string]saltapi.RemoteConfig{
		"uncertified": {},
		"aborted":     {TLS: trusting, Dial: pipe(func(c net.Conn) { _ = c.Close() })},
		"stalled":     {TLS: trusting, RequestTimeout: 50 * time.Millisecond, Dial: pipe(func(c net.Conn) { t.Cleanup(func() { _ = c.Close() }) })},
	} {
		err := login(cfg)
		_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if !errors.Is(err, client.ErrUnreachable) || distrusted != (name == "uncertified") {
			t.Errorf("%s: %v", name, err)
		}
	}
	ct.Check(t, login(saltapi.RemoteConfig{TLS: trusting}))
}
