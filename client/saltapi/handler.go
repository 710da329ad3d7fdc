package saltapi

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/guess"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
)

// ioTimeout is how long a caller may take to send a request, or to take one answer or event.
const ioTimeout = 30 * time.Second

// Handler serves salt-api's routes. It has no goroutines of its own. Every command
// goes to the master with the caller's credentials, so the master's ACLs decide.
type Handler struct {
	cfg      Config
	rules    atomic.Pointer[rules]
	backend  client.Backend
	client   *client.Client
	log      *slog.Logger
	mux      *http.ServeMux
	sessions sessions
	guesses  *guess.Limiter

	members, strangers, streams, pages gate.Gate
	yaml                               gate.Gate // aliases can make a small body large
	served, shed                       atomic.Uint64
}

// Stats counts a [Handler]'s work.
type Stats struct {
	// Calls and Streams are those under way.
	Calls   int `json:"calls"`
	Streams int `json:"streams"`
	// Sessions is the number of logins that the gateway remembers.
	Sessions int `json:"sessions"`
	// Served counts all requests, and Shed those that got 429.
	Served uint64 `json:"served"`
	Shed   uint64 `json:"shed"`
}

// A route answers one method. It says what a caller needs, and which places it takes.
type route struct {
	serve func(*call) error
	kind  routeKind
}

type routeKind uint8

const (
	forAnyone routeKind = iota
	forMembers
	forStreams
	forPages
)

type methods map[string]route

// NewHandler returns a gateway to a back end, which stays the caller's to close.
func NewHandler(backend client.Backend, cfg Config) (*Handler, error) {
	cfg, err := cfg.checked()
	if err != nil {
		return nil, err
	}
	c, err := client.New(backend, cfg.Client)
	if err != nil {
		return nil, err
	}
	h := &Handler{
		cfg: cfg, backend: backend, client: c, log: logs.Limited(cfg.Logger), mux: http.NewServeMux(), guesses: guess.New(),
		members: make(gate.Gate, cfg.MaxCalls), strangers: make(gate.Gate, cfg.MaxCalls), streams: make(gate.Gate, cfg.MaxStreams),
		pages: make(gate.Gate, cfg.MaxCalls), yaml: make(gate.Gate, 1),
	}
	h.rules.Store(newRules(cfg))
	routes, err := h.routes()
	if err != nil {
		return nil, err
	}
	for pattern, m := range routes {
		h.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, m) })
	}
	return h, nil
}

func (h *Handler) routes() (map[string]methods, error) {
	const get, post = http.MethodGet, http.MethodPost
	routes := map[string]methods{"/": nil, "/{$}": {get: {h.welcome, forAnyone}, post: {h.run, forMembers}}}
	add := func(name, below string, m methods) { routes["/"+name], routes["/"+name+"/"+below] = m, m }
	add("run", "{$}", methods{post: {h.run, forAnyone}})
	add("token", "{$}", methods{post: {h.token, forAnyone}})
	add("keys", "{id...}", methods{get: {h.keys, forMembers}, post: {h.generateKey, forAnyone}})
	add("events", "{$}", methods{get: {h.events, forStreams}})
	add("ws", "{token...}", methods{get: {h.websocket, forStreams}})
	add("stats", "{$}", methods{get: {h.stats, forMembers}})
	if !h.cfg.NoSessions {
		add("login", "{$}", methods{get: {h.loginPrompt, forAnyone}, post: {h.login, forAnyone}})
		add("logout", "{$}", methods{post: {h.logout, forMembers}})
		add("minions", "{id...}", methods{get: {h.minions, forMembers}, post: {h.startJobs, forMembers}})
		add("jobs", "{jid...}", methods{get: {h.jobs, forMembers}})
	}
	hook := route{h.hook, forMembers}
	if h.cfg.InsecureOpenWebhook {
		hook.kind = forAnyone
	}
	var err error
	addOwn := func(name, below string, m methods) {
		if routes["/"+name] != nil {
			err = fmt.Errorf("saltapi: the path %q is that of two routes", name)
		}
		add(name, below, m)
	}
	addOwn(h.cfg.WebhookPath, "{tag...}", methods{post: hook})
	if app := (route{h.app, forPages}); h.cfg.App != "" {
		addOwn(h.cfg.AppPath, "{rest...}", methods{get: app, http.MethodHead: app})
	}
	if static := (route{h.static, forPages}); h.cfg.Static != nil {
		addOwn(h.cfg.StaticPath, "{name...}", methods{get: static, http.MethodHead: static})
	}
	return routes, err
}

// Stats returns the handler's counters.
func (h *Handler) Stats() Stats {
	return Stats{len(h.members) + len(h.strangers), len(h.streams), h.sessions.count(), h.served.Load(), h.shed.Load()}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "" { // the prefix was all of it
		r = r.Clone(r.Context())
		r.URL.Path = "/"
	}
	h.mux.ServeHTTP(w, r)
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request, m methods) {
	h.served.Add(1)
	c := &call{w: w, r: r, ctx: r.Context()}
	// The sizes are those of W3C Trace Context.
	if t := (message.Trace{Parent: r.Header.Get(headerTraceParent), State: r.Header.Get(headerTraceState)}); len(t.Parent) == 55 && len(t.State) <= 512 && utf8.ValidString(t.Parent+t.State) {
		c.ctx = message.WithTrace(c.ctx, t)
	}
	began := time.Now()
	h.allowOrigin(c)
	err := h.dispatch(c, m)
	if err != nil {
		c.fail(err)
	}
	level := slog.LevelDebug
	if c.status >= http.StatusInternalServerError && c.ctx.Err() == nil {
		level = slog.LevelWarn
	} else {
		err = nil // it may quote the request
	}
	if h.log.Enabled(c.ctx, level) {
		h.log.Log(c.ctx, level, "call", "method", r.Method, "route", r.Pattern, "peer", r.RemoteAddr,
			"status", c.status, "took", time.Since(began), "error", err)
	}
}

func (h *Handler) dispatch(c *call, m methods) error {
	route, known := m[c.r.Method]
	addresses := h.rules.Load().Addresses
	switch {
	case len(addresses) > 0 && !c.comesFrom(addresses):
		return httpError(http.StatusForbidden, "this address is not in authorized_ips")
	case route.kind == forPages:
	case h.cfg.App != "" && route.kind != forStreams && c.wantsPage():
		route.serve, route.kind = h.app, forPages
	case m == nil:
		return httpError(http.StatusNotFound, "no such route")
	case c.r.Method == http.MethodOptions:
		header := c.w.Header()
		header.Set("Access-Control-Allow-Methods", "GET, POST")
		header.Set("Access-Control-Allow-Headers", "Content-Type, X-Auth-Token, X-Requested-With")
		header.Set("Access-Control-Max-Age", "1400")
		return nil
	case !known:
		c.w.Header().Set("Allow", strings.Join(slices.Sorted(maps.Keys(m)), ", "))
		return httpError(http.StatusMethodNotAllowed, "the route does not take this method")
	}
	pool := h.strangers
	switch route.kind {
	case forMembers:
		if pool, c.session = h.members, h.sessions.get(c.token()); c.session == nil {
			return refusal.Reword(job.ErrUnauthenticated, "no session: log in, and send the header X-Auth-Token")
		}
	case forStreams:
		pool = h.streams
	case forPages:
		pool = h.pages
	}
	if !pool.TryEnter() {
		h.shed.Add(1)
		return refusal.Reword(job.ErrOverloaded, fmt.Sprintf("%d calls of this kind are under way; nothing was run", cap(pool)))
	}
	defer pool.Leave()
	return route.serve(c)
}

func (h *Handler) allowOrigin(c *call) {
	header := c.w.Header()
	if origin := c.r.Header.Get("Origin"); origin != "*" && slices.Contains(h.rules.Load().Origins, origin) {
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Allow-Credentials", "true")
	} else {
		header.Set("Access-Control-Allow-Origin", "*")
	}
	header.Set("Access-Control-Expose-Headers", exposedHeaders)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
}
