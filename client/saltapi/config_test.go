package saltapi_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/client/saltapi"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
)

func TestLoadConfig(t *testing.T) {
	load := func(text string) (saltapi.Config, error) {
		dir := t.TempDir()
		ct.Check(t, os.WriteFile(filepath.Join(dir, "master"), []byte(text), 0o600))
		return saltapi.LoadConfig(dir, nil)
	}
	cfg, err := load(`
timeout: 7
netapi_enable_clients: [local]
saltwire: {api_max_calls: 9}
rest_cherrypy:
  host: 127.0.0.1
  disable_ssl: true
  authorized_ips: [127.0.0.1, 192.0.2.0/24]
  api_acl: {users: {alice: ['*'], bob: []}}
`)
	if _, named := cfg.UserAddresses["bob"]; err != nil || cfg.Site.Addr != "127.0.0.1:8000" || cfg.Site.TLS != nil || !cfg.Site.InsecurePlainHTTP || cfg.MaxCalls != 9 ||
		len(cfg.Addresses) != 2 || len(cfg.UserAddresses["alice"]) != 2 || !named || cfg.Client.Timeout.Seconds() != 7 {
		t.Errorf("got %+v, %v", cfg, err)
	}
	for text, cause := range map[string]string{
		"timeout: 5":                  "no section rest_cherrypy",
		"rest_cherrypy: {port: 8000}": "disable_ssl",
		"rest_cherrypy: {ssl_crt: missing.crt, ssl_key: missing.key}":     "missing.crt",
		"rest_cherrypy: {disable_ssl: true, authorized_ips: [localhost]}": "localhost",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestASiteNeedsAnAddressAndOffLoopbackTLS(t *testing.T) {
	// The port is out of range, so nothing ever listens.
	for cause, site := range map[string]saltapi.Site{
		"Addr is empty": {}, ":-1 in clear": {Addr: ":-1"}, "192.0.2.1:-1 in clear": {Addr: "192.0.2.1:-1"},
		"listen tcp: address -1": {Addr: "127.0.0.1:-1"}, "listen tcp: address -2": {Addr: ":-2", InsecurePlainHTTP: true},
	} {
		if err := site.Serve(t.Context(), nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: got %v", site, err)
		}
	}
}
