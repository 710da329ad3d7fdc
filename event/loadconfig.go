package event

import (
	"log/slog"
	"strings"

	"github.com/saltwire/saltwire/internal/saltconfig"
)

// LoadConfig finds a master's bus from the file "master" in Salt's configuration
// folder. The result is for [NewClient]. The logger may be nil.
func LoadConfig(dir string, logger *slog.Logger) (ClientConfig, error) {
	c, err := saltconfig.Load(dir, saltconfig.Master)
	if err != nil {
		return ClientConfig{}, err
	}
	cfg := ClientConfig{Address: MasterAddress(c.SockDir()), Logger: logger}
	if strings.EqualFold(c.String("ipc_mode", "ipc"), "tcp") {
		host := "127.0.0.1"
		if c.Bool("ipv6", false) {
			host = "::1"
		}
		cfg.Address = TCPAddress(host, c.Int("tcp_master_pub_port", MasterPubPort), c.Int("tcp_master_pull_port", MasterPullPort))
	}
	return cfg, c.Err()
}
