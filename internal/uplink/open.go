// Package uplink has what a minion and a syndic share: the clients of their masters,
// the options that describe them, and the delivery of what must not be lost.
package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/zeromq"
)

const defaultPort = 4506

// Settings points to the fields that the Config of a minion and that of a syndic have in common.
type Settings struct {
	ID, Dir, PKIDir *string
	Masters         *[]string
	Key             **crypt.PrivateKey
	Passphrase      *crypt.Passphrase
	Suite           *crypt.Suite
	Trust           *auth.Trust
	Transport       *transport.ClientConfig
	RequestTimeout  *time.Duration
	Retry           *retry.Policy

	MinVersion, PublishPort                            *int
	Ephemeral, SignRequests, InsecureUnsignedPublishes *bool
}

// Role is what only a minion or only a syndic has.
type Role struct {
	Syndic bool
	// Pin names the file in PKIDir that keeps the master's key.
	Pin            string
	AutosignGrains payload.Raw
	Now            func() time.Time
	Logger         *slog.Logger
}

// Open finds or makes the key, and returns a link to each master. It does not dial.
func (s Settings) Open(role Role) ([]*Link, error) {
	if len(*s.Masters) == 0 || slices.Contains(*s.Masters, "") {
		return nil, errors.New("the address of a master is missing (Config.Masters)")
	}
	if err := job.CheckMinionID(*s.ID); err != nil {
		return nil, fmt.Errorf("Config.ID: %w", err)
	}
	identity, err := s.identity(role)
	if err != nil {
		return nil, err
	}
	cfg := channel.ClientConfig{
		Identity: identity, Syndic: role.Syndic, Transport: *s.Transport, PublishPort: *s.PublishPort, RequestTimeout: *s.RequestTimeout,
		Retry: *s.Retry, SignRequests: *s.SignRequests, InsecureUnsignedPublishes: *s.InsecureUnsignedPublishes, Now: role.Now,
	}
	if cfg.Transport.Logger = cmp.Or(cfg.Transport.Logger, role.Logger); cfg.Transport.Protocol == nil {
		cfg.Transport.Protocol = zeromq.Protocol()
	}
	var links []*Link
	for _, master := range *s.Masters {
		cfg.Addr = withPort(master, defaultPort)
		if slices.ContainsFunc(links, func(l *Link) bool { return l.Addr() == cfg.Addr }) {
			continue
		}
		client, err := channel.NewClient(cfg)
		if err != nil {
			return nil, err
		}
		links = append(links, newLink(client, cfg))
	}
	return links, nil
}

func (s Settings) identity(role Role) (_ *auth.Identity, err error) {
	id := auth.IdentityConfig{ID: *s.ID, Key: *s.Key, Suite: *s.Suite, Trust: *s.Trust, MinVersion: *s.MinVersion, AutosignGrains: role.AutosignGrains}
	if *s.Dir != "" {
		*s.PKIDir = cmp.Or(*s.PKIDir, filepath.Join(*s.Dir, "pki"))
	}
	dir := *s.PKIDir
	switch {
	case *s.Ephemeral && dir != "":
		err = errors.New("Config.Ephemeral keeps no key, so it takes no Dir or PKIDir")
	case id.Key != nil:
	case dir != "":
		id.Key, err = auth.LoadKeyPair(filepath.Join(dir, "minion.pem"), id.Suite, *s.Passphrase)
	case *s.Ephemeral:
		id.Key, err = crypt.GenerateKey(id.Suite)
	default:
		err = errors.New("set Dir, PKIDir, Key or Ephemeral: a master refuses an id that comes back with a new key")
	}
	if err != nil {
		return nil, err
	}
	if dir != "" && id.Trust.File == "" && id.Trust.Key == nil {
		id.Trust.File = filepath.Join(dir, role.Pin)
		if err := os.MkdirAll(dir, 0o700); err != nil {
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
