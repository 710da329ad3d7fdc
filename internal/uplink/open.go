// Package uplink has what a minion and a syndic share: the clients of their masters,
// the options that describe them, and the delivery of what must not be lost.
package uplink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/transport/zeromq"
)

const defaultPort = 4506

// Config says who signs in, and where.
type Config struct {
	Masters []string
	// PKIDir holds minion.pem, and the master's key under the name Pin.
	PKIDir, Pin string
	Passphrase  crypt.Passphrase
	Ephemeral   bool
	// Identity may lack its key, and Client lacks its address and identity.
	Identity auth.IdentityConfig
	Client   channel.ClientConfig
}

// Open finds or makes the key, and returns a link to each master. It does not dial.
func Open(cfg Config) ([]*Link, error) {
	if len(cfg.Masters) == 0 || slices.Contains(cfg.Masters, "") {
		return nil, errors.New("the address of a master is missing (Config.Masters)")
	}
	if err := job.CheckMinionID(cfg.Identity.ID); err != nil {
		return nil, fmt.Errorf("Config.ID: %w", err)
	}
	var err error
	if cfg.Client.Identity, err = cfg.identity(); err != nil {
		return nil, err
	}
	if cfg.Client.Transport.Protocol == nil {
		cfg.Client.Transport.Protocol = zeromq.Protocol()
	}
	var links []*Link
	for _, master := range cfg.Masters {
		cfg.Client.Addr = withPort(master, defaultPort)
		if slices.ContainsFunc(links, func(l *Link) bool { return l.Addr() == cfg.Client.Addr }) {
			continue
		}
		client, err := channel.NewClient(cfg.Client)
		if err != nil {
			return nil, err
		}
		links = append(links, newLink(client, cfg.Client))
	}
	return links, nil
}

func (cfg Config) identity() (_ *auth.Identity, err error) {
	id := cfg.Identity
	switch {
	case cfg.Ephemeral && cfg.PKIDir != "":
		err = errors.New("Config.Ephemeral keeps no key, so it takes no Dir or PKIDir")
	case id.Key != nil:
	case cfg.PKIDir != "":
		id.Key, err = auth.LoadKeyPair(filepath.Join(cfg.PKIDir, "minion.pem"), id.Suite, cfg.Passphrase)
	case cfg.Ephemeral:
		id.Key, err = crypt.GenerateKey(id.Suite)
	default:
		err = errors.New("set Dir, PKIDir, Key or Ephemeral: a master refuses an id that comes back with a new key")
	}
	if err != nil {
		return nil, err
	}
	if cfg.PKIDir != "" && id.Trust.File == "" && id.Trust.Key == nil {
		id.Trust.File = filepath.Join(cfg.PKIDir, cfg.Pin)
		if err := os.MkdirAll(cfg.PKIDir, 0o700); err != nil {
			return nil, err
		}
	}
	return auth.NewIdentity(id)
}

func withPort(master string, port int) string {
	if _, _, err := net.SplitHostPort(master); err == nil {
		return master
	}
	return net.JoinHostPort(strings.Trim(master, "[]"), strconv.Itoa(port))
}

// Follow follows all the links at once, or with failover one at a time. It returns
// nil when ctx ends, and an error once it has given up on every master.
func Follow(ctx context.Context, links []*Link, failover bool, cfg channel.FollowConfig) error {
	for _, l := range links {
		cfg.Masters = append(cfg.Masters, l.Client)
	}
	if failover || len(links) == 1 {
		return channel.Follow(ctx, cfg)
	}
	var all sync.WaitGroup
	errs := make([]error, len(links))
	for i, l := range links {
		one := cfg
		one.Masters = cfg.Masters[i : i+1]
		all.Go(func() {
			if errs[i] = channel.Follow(ctx, one); errs[i] != nil {
				logs.OrDiscard(cfg.Logger).ErrorContext(ctx, "gave up on a master", "master", l.Addr(), "error", errs[i])
			}
		})
	}
	if all.Wait(); ctx.Err() != nil {
		return nil
	}
	return errors.Join(errs...)
}
