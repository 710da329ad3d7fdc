package saltapi

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/saltwire/saltwire/job"
)

// rules is the part of a handler's configuration that can be replaced. Its life ends when it is.
type rules struct {
	Config
	life context.Context
	end  context.CancelFunc
}

func newRules(cfg Config) *rules {
	r := &rules{Config: cfg}
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// Reload takes the Clients, Addresses, UserAddresses, Origins and InsecureEventsForAll of cfg, and the certificate
// of its Site. Sessions stay, and each open stream checks its rights again. It returns Salt's names for the
// other settings that differ from those at the start: those need a new handler. After an error nothing has changed.
func (h *Handler) Reload(cfg Config) (restart []string, err error) {
	if cfg, err = cfg.checked(); err != nil {
		return nil, err
	}
	old := h.cfg
	differs := map[string]bool{
		"saltwire.api_max_calls": cfg.MaxCalls != old.MaxCalls, "saltwire.api_max_streams": cfg.MaxStreams != old.MaxStreams,
		"timeout": cfg.Client.Timeout != old.Client.Timeout, "gather_job_timeout": cfg.Client.GatherTimeout != old.Client.GatherTimeout,
		"syndic_wait": cfg.Client.SyndicWait != old.Client.SyndicWait,
	}
	for name, different := range map[string]bool{
		"max_request_body_size": cfg.MaxBody != old.MaxBody, "enable_sessions": cfg.NoSessions != old.NoSessions,
		"webhook_url": cfg.WebhookPath != old.WebhookPath, "webhook_disable_auth": cfg.InsecureOpenWebhook != old.InsecureOpenWebhook,
		"app": cfg.App != old.App, "app_path": cfg.AppPath != old.AppPath, "static": !reflect.DeepEqual(cfg.Static, old.Static), "static_path": cfg.StaticPath != old.StaticPath,
		"host or port": cfg.Site.Addr != old.Site.Addr, "root_prefix": cfg.Site.Prefix != old.Site.Prefix, "disable_ssl": (cfg.Site.TLS == nil) != (old.Site.TLS == nil),
	} {
		differs["rest_cherrypy."+name] = different
	}
	maps.DeleteFunc(differs, func(_ string, different bool) bool { return !different })
	if cfg.Site.TLS == nil {
		cfg.Site.TLS = h.rules.Load().Site.TLS
	}
	h.rules.Swap(newRules(cfg)).end()
	return slices.Sorted(maps.Keys(differs)), nil
}

// reloadable returns a copy of a TLS configuration whose one certificate follows [Handler.Reload].
func (h *Handler) reloadable(base *tls.Config) *tls.Config {
	following, first := base.Clone(), h.cfg.Site.TLS
	following.Certificates = nil
	following.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if now := h.rules.Load().Site.TLS; now != first && now != nil && len(now.Certificates) > 0 {
			return &now.Certificates[0], nil
		}
		return &base.Certificates[0], nil
	}
	return following
}

// Ready returns nil if the master answers, and its events can be read.
func (h *Handler) Ready(ctx context.Context) error {
	if _, err := h.backend.Token(ctx, "0"); !errors.Is(err, job.ErrUnauthenticated) { // no token has that form
		return err
	}
	sub, err := h.backend.Subscribe(ctx, "saltwire/ready")
	if err != nil {
		return err
	}
	return sub.Close()
}
