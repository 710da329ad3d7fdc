package saltapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// RemoteConfig configures a [Remote].
type RemoteConfig struct {
	// URL is that of salt-api, such as https://salt.example.com:8000.
	URL string
	// Auth is a password, a session's id or a master's token. With a password the
	// Remote logs in again when it has to. To follow jobs the user needs @events,
	// and to catch up after a gap, @jobs.
	Auth job.Credentials
	// OrderMasters says that the master has syndics. A [Handler] tells so itself; Salt's does not.
	OrderMasters bool
	// WebhookPath is the route of web hooks (Salt's webhook_url). The default is "hook".
	WebhookPath string

	// TLS and Dial configure the connections.
	TLS  *tls.Config
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// MaxRequests bounds the requests that are under way at once; more wait their turn.
	// Logins have as many places of their own, and so have runners and wheel functions. The default is 32.
	MaxRequests int
	// RequestTimeout bounds each request but those for runners. The default is a minute.
	RequestTimeout time.Duration
	// MaxAnswer is the size of the largest answer or event. The default is 256 MiB.
	MaxAnswer int
	// Retry paces the reconnects of the event stream.
	Retry retry.Policy
	// Logger is silent if nil.
	Logger *slog.Logger
}

// Remote is the [client.Backend] for a master behind salt-api. All jobs share one
// event stream. It is safe for concurrent use.
//
// Values travel as JSON, so bytes arrive as base64, times as text, and keys as strings.
type Remote struct {
	cfg       RemoteConfig
	log       *slog.Logger
	transport *http.Transport
	// Logins and the master's functions can take long, so each kind has its own places.
	requests, logins, functions gate.Gate
	bus                         *event.Bus

	life  context.Context
	end   context.CancelFunc
	group sync.WaitGroup

	loggingIn, connecting gate.Gate // locks that a context can give up on
	session               string
	streaming             bool
}

// NewRemote returns a back end that connects when it is first used.
func NewRemote(cfg RemoteConfig) (*Remote, error) {
	base, err := url.Parse(cfg.URL)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil || base.RawQuery != "" {
		return nil, errors.New("saltapi: the URL must have the form https://host:port/path")
	} else if cfg.MaxRequests < 0 || cfg.MaxAnswer < 0 || cfg.RequestTimeout < 0 {
		return nil, errors.New("saltapi: a limit is negative")
	}
	cfg.URL, cfg.WebhookPath = strings.TrimSuffix(cfg.URL, "/"), cmp.Or(strings.Trim(cfg.WebhookPath, "/"), "hook")
	cfg.MaxRequests, cfg.MaxAnswer = cmp.Or(cfg.MaxRequests, 32), cmp.Or(cfg.MaxAnswer, 256<<20)
	cfg.RequestTimeout = cmp.Or(cfg.RequestTimeout, time.Minute)
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	r := &Remote{
		cfg: cfg, log: logs.Limited(cfg.Logger), bus: event.NewBus(event.BusConfig{}),
		requests: make(gate.Gate, cfg.MaxRequests), logins: make(gate.Gate, cfg.MaxRequests), functions: make(gate.Gate, cfg.MaxRequests),
		loggingIn: make(gate.Gate, 1), connecting: make(gate.Gate, 1),
		// A bare Transport follows no redirect, which would take the token elsewhere. CherryPy closes
		// a connection after ten idle seconds, and a request that meets that has an unknown outcome.
		transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: cfg.Dial, TLSClientConfig: cfg.TLS, TLSHandshakeTimeout: ioTimeout,
			MaxIdleConnsPerHost: cfg.MaxRequests, IdleConnTimeout: 5 * time.Second, DisableCompression: true,
		},
	}
	r.life, r.end = context.WithCancel(context.Background())
	return r, nil
}

// Close ends the event stream and the requests under way, and waits for the Remote's goroutine. It always returns nil.
func (r *Remote) Close() error {
	r.end()
	r.connecting <- struct{}{}
	r.group.Wait()
	r.connecting.Leave()
	r.transport.CloseIdleConnections()
	return r.bus.Close()
}

// answer is a successful response.
type answer struct {
	body   payload.Raw
	header http.Header
}

// send makes one request, and returns the response if its status is a success.
func (r *Remote) send(ctx context.Context, method, path, token string, body []byte) (*http.Response, error) {
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(traced, method, r.cfg.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", typeJSON)
	if token != "" {
		request.Header.Set(headerToken, token)
	}
	if t := message.TraceOf(ctx); t.Parent != "" {
		request.Header.Set(headerTraceParent, t.Parent)
		request.Header.Set(headerTraceState, t.State)
	}
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		err = fmt.Errorf("%s %s%s: %w", method, r.cfg.URL, path, err)
		if connected.Load() && method == http.MethodPost && path != "/login" {
			return nil, retry.Mark(err, retry.Unknown)
		} else if errors.Is(ctx.Err(), context.Canceled) {
			return nil, err
		}
		return nil, fmt.Errorf("%w: %w", client.ErrUnreachable, err)
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // the status alone will do
	return nil, fmt.Errorf("%s %s%s: %w", method, r.cfg.URL, path, parseFailure(response.StatusCode, text))
}

// errRefused is Salt's 401, which stands both for bad credentials and for an ACL's refusal.
var errRefused = fmt.Errorf("%w", job.ErrUnauthenticated)

func parseFailure(status int, text []byte) error {
	body, _ := payload.FromJSON(text) // Salt's errors are web pages
	message := cmp.Or(word(body, "return"), fmt.Sprint(status, " ", http.StatusText(status)))
	reason := word(body, "reason")
	switch cause := refusal.Err(reason); {
	case cause != nil:
		return refusal.Explain(cause, message)
	case reason == reasonNoFunction:
		return &job.CommandError{Fun: strings.Split(message+"''", "'")[1], Value: payload.Text(message)}
	case status == http.StatusUnauthorized:
		return errRefused
	case status == http.StatusForbidden:
		return refusal.Explain(job.ErrDenied, message)
	case status == http.StatusTooManyRequests:
		return refusal.Explain(job.ErrOverloaded, message)
	case status == http.StatusServiceUnavailable && reason != reasonUnknown:
		return refusal.Explain(client.ErrUnreachable, message)
	case status < http.StatusInternalServerError:
		return refusal.Explain(job.ErrInvalid, message+" (are the URL and netapi_enable_clients right?)")
	}
	return retry.Mark(fmt.Errorf("salt-api answered %.300q", message), retry.Unknown)
}

func (r *Remote) do(ctx context.Context, method, path, token string, value payload.Raw) (answer, error) {
	var body []byte
	if value != nil {
		body, _ = value.MarshalJSON()
		if back, _ := payload.FromJSON(body); !bytes.Equal(payload.Normalize(back), payload.Normalize(value)) {
			return answer{}, invalid("salt-api takes JSON, which has no bytes, no times and no keys but strings")
		}
	}
	if r.life.Err() != nil {
		return answer{}, event.ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()
	places := r.requests
	if path == "/login" {
		places = r.logins
	}
	for command := range value.Items() {
		if kind := word(command, "client"); kind == "runner" || kind == "wheel" {
			places = r.functions
		}
	}
	if err := places.Enter(ctx); err != nil {
		return answer{}, err
	}
	defer places.Leave()
	response, err := r.send(ctx, method, path, token, body)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	a := answer{header: response.Header}
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, int64(r.cfg.MaxAnswer)))
	if err == nil {
		a.body, err = payload.FromJSON(text)
	}
	if err != nil {
		return a, retry.Mark(fmt.Errorf("read the answer of %s%s: %w", r.cfg.URL, path, err), retry.Unknown)
	}
	return a, nil
}
