package saltapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/loopback"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/textfile"
)

// Config configures a [Handler].
type Config struct {
	// Clients lists the kinds of command that may run, out of [Clients] (Salt's
	// netapi_enable_clients). As in Salt, none may by default.
	Clients []string
	// Client has the waits for minions. Its MaxOutage defaults to 15 s here.
	Client client.Config

	// MaxCalls bounds the calls that are served at once; more get 429. Calls with a
	// session and those without each have this many places. The default is 256.
	MaxCalls int
	// MaxStreams bounds the open event streams. The default is 256.
	MaxStreams int
	// MaxBody is the size of the largest request. The default is 1 MiB.
	MaxBody int64

	// Addresses, if there are any, are the only ones that are served.
	Addresses []netip.Prefix
	// UserAddresses, unless it is nil, says from where each user may send a password.
	// "*" stands for those who are not named.
	UserAddresses map[string][]netip.Prefix
	// Origins may send cookies from a browser. Any origin may send a token.
	Origins []string
	// NoSessions leaves out /login, /logout, /minions and /jobs.
	NoSessions bool
	// WebhookPath is the route of web hooks (Salt's webhook_url). The default is "hook".
	WebhookPath string
	// InsecureOpenWebhook lets anyone fire events under salt/netapi/hook.
	InsecureOpenWebhook bool
	// InsecureEventsForAll gives the event stream also to users without @events.
	InsecureEventsForAll bool

	// App is the file of a web page, which is served under AppPath, and to a browser in place of any other route's answer.
	App, AppPath string
	// Static has files that are served under StaticPath. Neither needs a login. The paths default to "app" and "static".
	Static     fs.FS
	StaticPath string
	// Site is where to serve the handler, if you have no server of your own. See [Site.Serve].
	Site Site
	// Logger is silent if nil. Calls are logged at the debug level, by route and never by URL.
	Logger *slog.Logger
}

// Clients returns the kinds of command that a [Handler] can run.
func Clients() []string {
	return []string{"local", "local_async", "local_batch", "local_subset", "runner", "runner_async", "wheel", "wheel_async"}
}

func (c Config) checked() (Config, error) {
	for _, name := range c.Clients {
		if !slices.Contains(Clients(), name) {
			return c, fmt.Errorf("saltapi: the client %q is none of %s", name, strings.Join(Clients(), ", "))
		}
	}
	if c.MaxCalls < 0 || c.MaxStreams < 0 || c.MaxBody < 0 {
		return c, errors.New("saltapi: a limit is negative")
	}
	for path, usual := range map[*string]string{&c.WebhookPath: "hook", &c.AppPath: "app", &c.StaticPath: "static"} {
		if *path = cmp.Or(strings.Trim(*path, "/"), usual); strings.ContainsAny(*path, "{}%./ \t\r\n") {
			return c, fmt.Errorf("saltapi: the path %q in place of %s is not one plain word", *path, usual)
		}
	}
	c.MaxCalls, c.MaxStreams, c.MaxBody = cmp.Or(c.MaxCalls, 256), cmp.Or(c.MaxStreams, 256), cmp.Or(c.MaxBody, 1<<20)
	c.Client.MaxOutage, c.Client.Logger = cmp.Or(c.Client.MaxOutage, 15*time.Second), cmp.Or(c.Client.Logger, c.Logger)
	return c, nil
}

// Site says where a handler is served.
type Site struct {
	// Addr is a host and a port. It has no default.
	Addr string
	// TLS may be nil only on a loopback address, or with InsecurePlainHTTP.
	TLS *tls.Config
	// InsecurePlainHTTP lets a site without TLS show passwords and tokens to the network (Salt's disable_ssl).
	InsecurePlainHTTP bool
	// Prefix is the path that all routes are under.
	Prefix string
	// OnListen, if set, is called once the port is open.
	OnListen func(net.Addr)
	// Logger is silent if nil.
	Logger *slog.Logger
}

// Serve runs h until ctx ends, and then returns nil. Calls under way get 503 with their job's jid.
func (s Site) Serve(ctx context.Context, h http.Handler) error {
	if s.Addr == "" { // the system would pick any port, on every address
		return errors.New("saltapi: Site.Addr is empty")
	} else if host, _, _ := net.SplitHostPort(s.Addr); s.TLS == nil && !s.InsecurePlainHTTP && !loopback.Is(host) {
		return fmt.Errorf("saltapi: passwords would reach %s in clear: set Site.TLS, or Site.InsecurePlainHTTP", s.Addr)
	}
	ln, err := net.Listen("tcp", s.Addr)
	if err != nil {
		return err
	}
	if own, ok := h.(*Handler); ok && s.TLS != nil && s.TLS.GetCertificate == nil && len(s.TLS.Certificates) == 1 {
		s.TLS = own.reloadable(s.TLS)
	}
	if s.OnListen != nil {
		s.OnListen(ln.Addr())
	}
	if prefix := strings.Trim(s.Prefix, "/"); prefix != "" {
		h = http.StripPrefix("/"+prefix, h)
	}
	log := logs.Limited(s.Logger)
	server := &http.Server{
		Handler: h, TLSConfig: s.TLS, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: ioTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	log.InfoContext(ctx, "serving salt-api", "addr", ln.Addr(), "tls", s.TLS != nil)
	failed := make(chan error, 1)
	go func() {
		if s.TLS != nil {
			failed <- server.ServeTLS(ln, "", "")
		} else {
			failed <- server.Serve(ln)
		}
	}()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = server.Shutdown(grace) // Close takes the rest
	_ = server.Close()
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// LoadConfig reads rest_cherrypy, netapi_enable_clients and the client's timeouts from
// the master's configuration in dir. The logger may be nil.
func LoadConfig(dir string, logger *slog.Logger) (Config, error) {
	c, err := saltconfig.Load(dir, saltconfig.Master)
	if err != nil {
		return Config{}, err
	}
	if !c.Has("rest_cherrypy") {
		return Config{}, fmt.Errorf("%s has no section rest_cherrypy", c.File())
	}
	rest, own := c.Sub("rest_cherrypy"), c.Saltwire()
	cfg := Config{
		Clients:  c.Strings("netapi_enable_clients"),
		MaxCalls: own.Int("api_max_calls", 0), MaxStreams: own.Int("api_max_streams", 0), MaxBody: int64(rest.Int("max_request_body_size", 0)),
		Addresses: loadAddresses(rest, "authorized_ips"), Origins: rest.Strings("cors_origin"), NoSessions: !rest.Bool("enable_sessions", true),
		WebhookPath: rest.String("webhook_url", ""), InsecureOpenWebhook: rest.Bool("webhook_disable_auth", false),
		InsecureEventsForAll: c.Bool("events_insecure_auth", false), Logger: logger,
	}
	// A command for the client ssh is refused when it comes.
	cfg.Clients = slices.DeleteFunc(cfg.Clients, func(name string) bool { return name == "ssh" })
	cfg.App, cfg.AppPath, cfg.StaticPath = rest.String("app", ""), rest.String("app_path", ""), rest.String("static_path", "")
	if dir := rest.String("static", ""); dir != "" {
		cfg.Static = os.DirFS(dir)
	}
	if users := rest.Sub("api_acl").Sub("users"); len(users.Names()) > 0 {
		cfg.UserAddresses = map[string][]netip.Prefix{}
		for _, name := range users.Names() {
			cfg.UserAddresses[name] = loadAddresses(users, name)
		}
	}
	cfg.Site = Site{
		Addr:   net.JoinHostPort(strings.Trim(rest.String("host", "0.0.0.0"), "[]"), strconv.Itoa(rest.Int("port", 8000))),
		Prefix: rest.String("root_prefix", ""), Logger: logger,
	}
	if cfg.Site.InsecurePlainHTTP = rest.Bool("disable_ssl", false); !cfg.Site.InsecurePlainHTTP {
		cfg.Site.TLS = loadTLS(rest)
	}
	if err := c.Err(); err != nil {
		return Config{}, err
	}
	local, err := client.LoadConfig(dir, logger)
	cfg.Client = local.Client
	return cfg, err
}

func loadAddresses(c *saltconfig.Config, option string) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, text := range c.Strings(option) {
		if text == "*" {
			prefixes = append(prefixes, netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0"))
		} else if addr, err := netip.ParseAddr(text); err == nil {
			prefixes = append(prefixes, netip.PrefixFrom(addr, addr.BitLen()))
		} else if prefix, err := netip.ParsePrefix(text); err == nil {
			prefixes = append(prefixes, prefix)
		} else {
			c.Errorf(option, "%q is neither an address nor a network", text)
		}
	}
	return prefixes
}

func loadTLS(rest *saltconfig.Config) *tls.Config {
	if !rest.Has("ssl_crt") || !rest.Has("ssl_key") {
		rest.Errorf("ssl_crt", "set it and ssl_key, or else disable_ssl")
		return nil
	}
	read := func(option string) []byte {
		if !rest.Has(option) {
			return nil
		}
		pem, err := os.ReadFile(rest.String(option, ""))
		if pem, _ = textfile.Decode(pem); err != nil {
			rest.Errorf(option, "%w", err)
		}
		return append(pem, '\n')
	}
	pair, err := tls.X509KeyPair(append(read("ssl_crt"), read("ssl_chain")...), read("ssl_key"))
	if err != nil {
		rest.Errorf("ssl_crt", "%w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}
}
