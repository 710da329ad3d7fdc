package saltconfig

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/textfile"
)

const lookupTime = 5 * time.Second

// ID returns the id option, else the first line of the minion_id file, else the
// host's name. A master's id lacks the "_master" that Salt adds to the last two.
func (c *Config) ID() string {
	c = c.top
	if c.id == "" {
		if c.id = cmp.Or(c.String("id", ""), c.savedID()); c.id == "" {
			c.id = c.hostID()
		}
	}
	domain := c.String("append_domain", "")
	if _, err := netip.ParseAddr(c.id); err == nil || strings.HasSuffix(c.id, domain) || strings.HasSuffix(c.id, ".") {
		return c.id
	}
	return c.id + "." + domain
}

// SaveID writes an id that came from the host's name to the minion_id file, so
// that the minion keeps it when the host is renamed.
func (c *Config) SaveID() error {
	c = c.top
	if c.ID(); c.id == "" || c.String("id", "") != "" || c.savedID() != "" || !c.Bool("minion_id_caching", true) {
		return nil
	}
	err := os.MkdirAll(filepath.Dir(c.idFile()), 0o755)
	if err == nil {
		err = atomicfile.Write(c.idFile(), []byte(c.id), 0o644)
	}
	if err != nil {
		return fmt.Errorf("save the minion's id: %w", err)
	}
	return nil
}

func (c *Config) idFile() string { return c.underRoot("etc/salt/minion_id") }

func (c *Config) savedID() string {
	if !c.Bool("minion_id_caching", true) {
		return ""
	}
	text, err := textfile.Read(c.idFile())
	if err = unlessAbsent(err); err != nil {
		c.Errorf("id", "%w", err)
	}
	line, _, _ := strings.Cut(strings.TrimSpace(string(text)), "\n")
	if line = strings.TrimSpace(line); line != "localhost" {
		return line
	}
	return ""
}

func (c *Config) hostID() string {
	host, err := os.Hostname()
	id := qualified(host)
	if c.role == Minion && (err != nil || isLocalName(id)) {
		c.Errorf("id", "the host's name %q cannot serve as an id; set this option", host)
		return ""
	}
	if c.Bool("minion_id_lowercase", false) {
		id = strings.ToLower(id)
	}
	remove := c.Raw("minion_id_remove_domain")
	if domain, named := remove.Text(); named && strings.HasSuffix(strings.ToLower(id), "."+strings.ToLower(domain)) {
		id = id[:len(id)-len(domain)-1]
	} else if !named && remove.Truthy() {
		id, _, _ = strings.Cut(id, ".")
	}
	return id
}

func isLocalName(name string) bool {
	return name == "" || strings.HasPrefix(name, "localhost") || strings.HasPrefix(name, "ip6-") || strings.HasPrefix(name, "ipv6-")
}

// qualified follows Python's getfqdn: the first name of the host's address that has a dot.
func qualified(host string) string {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTime)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return host
	}
	names, _ := net.DefaultResolver.LookupAddr(ctx, addresses[0])
	for _, name := range names {
		if name = strings.TrimSuffix(name, "."); strings.Contains(name, ".") && !isLocalName(name) {
			return name
		}
	}
	return host
}
