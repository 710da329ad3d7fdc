package client

import (
	"log/slog"
	"net"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/links"
	"github.com/saltwire/saltwire/transport"
)

// LoadConfig reads the file "master" in Salt's configuration folder, as the salt
// command does. The result is for [Open] or [NewLocal]. The logger may be nil.
func LoadConfig(dir string, logger *slog.Logger) (LocalConfig, error) {
	c, err := saltconfig.Load(dir, saltconfig.Master)
	if err != nil {
		return LocalConfig{}, err
	}
	events, err := event.LoadConfig(dir, logger)
	if err != nil {
		return LocalConfig{}, err
	}
	host := strings.Trim(c.String("interface", "0.0.0.0"), "[]")
	switch host {
	case "0.0.0.0":
		host = "127.0.0.1"
	case "::":
		host = "::1"
	}
	local := LocalConfig{
		Addr:      net.JoinHostPort(host, strconv.Itoa(c.Int("ret_port", 4506))),
		Transport: transport.ClientConfig{Protocol: links.Protocol(c, links.Name(c)), Logger: logger},
		Events:    events,
		CacheDir:  c.CacheDir(), HashType: c.HashType(), Owner: c.String("user", ""),
		OrderMasters: c.Bool("order_masters", false) || c.Saltwire().Has("syndics"),
		Nodegroups:   c.Nodegroups(), ExternalAuth: c.Raw("external_auth"),
	}
	local.JobsElsewhere = c.Saltwire().Has("nats") || !c.Ignored("master_job_cache") && c.String("master_job_cache", "local_cache") != "local_cache"
	if local.Transport.Protocol.Traits().TLS {
		local.Transport.TLS = c.ClientTLS()
	}
	local.Client = Config{
		Timeout: c.Seconds("timeout", 0), GatherTimeout: c.Seconds("gather_job_timeout", 0), SyndicWait: c.Seconds("syndic_wait", 0),
		Logger: logger,
	}
	return local, c.Err()
}
