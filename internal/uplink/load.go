package uplink

import (
	"math/rand/v2"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/saltconfig/links"
)

const defaultPublishPort = 4505

// Load reads the settings, apart from the masters, from a minion's file.
func (s Settings) Load(c *saltconfig.Config) {
	*s.ID, *s.PKIDir, *s.Suite, *s.MinVersion = c.ID(), c.PKIDir(), links.Suite(c), c.Int("minimum_auth_version", auth.Version)
	*s.RequestTimeout = c.Seconds("request_channel_timeout", time.Minute)
	*s.SignRequests, *s.InsecureUnsignedPublishes = c.Bool("minion_sign_messages", false), !c.Bool("sign_pub_messages", true)
	if port := c.Int("publish_port", defaultPublishPort); port != defaultPublishPort {
		*s.PublishPort = port
	}
	s.Transport.Limits.Silence = max(0, c.Seconds("master_alive_interval", 0))
	if s.Transport.Protocol = links.Protocol(c, links.Name(c)); s.Transport.Protocol.Traits().TLS {
		s.Transport.TLS = c.ClientTLS()
	}
	*s.Trust = auth.Trust{Fingerprint: c.String("master_finger", ""), InsecureAnyKey: c.Bool("open_mode", false)}
	if c.Bool("verify_master_pubkey_sign", false) {
		var err error
		if s.Trust.SigningKey, err = auth.ReadPublicKey(filepath.Join(c.PKIDir(), c.String("master_sign_key_name", "master_sign")+".pub")); err != nil {
			c.Errorf("verify_master_pubkey_sign", "%w", err)
		}
		s.Trust.AlwaysVerify = c.Bool("always_verify_signature", false)
	}
}

// LoadMasters reads the addresses in an option such as master, whose port is in <option>_port.
func LoadMasters(c *saltconfig.Config, option, fallback string) []string {
	var masters []string
	for _, master := range c.Strings(option, fallback) {
		masters = append(masters, withPort(strings.TrimSpace(master), c.Int(option+"_port", defaultPort)))
	}
	if c.Bool("random_master", false) || c.Bool("master_shuffle", false) {
		rand.Shuffle(len(masters), func(i, j int) { masters[i], masters[j] = masters[j], masters[i] })
	}
	return masters
}

// CheckUser refuses to let root run a daemon that the option user gives to someone else.
func CheckUser(c *saltconfig.Config) {
	name := c.String("user", "root")
	if name == "root" || os.Geteuid() != 0 {
		return
	}
	if account, err := user.Lookup(name); err != nil || account.Uid != "0" {
		c.Unsupported("user", "the program does not change its user; start it as "+name)
	}
}
