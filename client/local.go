package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/zeromq"
)

// LocalConfig says where a master on this host is. The zero value has Salt's defaults.
type LocalConfig struct {
	// Addr is the request port. The default is 127.0.0.1:4506.
	Addr string
	// Transport has the protocol, by default zeromq. Its Limits.Pool bounds the
	// requests that are with the master at once; more wait their turn.
	Transport transport.ClientConfig
	// RequestTimeout bounds that wait and the master's answer together. The default is a minute.
	RequestTimeout time.Duration
	// Events says where the master's bus is.
	Events event.ClientConfig
	// CacheDir has the users' keys, the tokens and the job cache. The default is /var/cache/salt/master.
	CacheDir string
	// HashType is the master's hash_type. The default is sha256.
	HashType string
	// Owner is the user that the master runs as, whose key root reads too. The default is root.
	Owner string
	// OrderMasters says that the master has syndics.
	OrderMasters bool
	Nodegroups   target.Nodegroups
	// ExternalAuth is the master's external_auth. It gives tokens their Permissions, which Salt leaves out.
	ExternalAuth payload.Raw
	// Client configures the client that [Open] returns. Its Logger is the default of the two above.
	Client Config
}

// Open returns a client of the master on this host. It connects when it is first
// used. Close it when you are done.
func Open(cfg LocalConfig) (*Client, error) {
	local, err := NewLocal(cfg)
	if err != nil {
		return nil, err
	}
	c, err := New(local, cfg.Client)
	if err != nil {
		return nil, errors.Join(err, local.Close())
	}
	c.opened = local
	return c, nil
}

// Local is the [Backend] for a master on this host, Salt's or ours. Like the salt
// command it needs the right to read the master's bus. All jobs share one connection to that.
type Local struct {
	cfg LocalConfig
	// Logins and wheel functions can take seconds, so they have their own connections.
	quick, slow *transport.RequestClient
	bus         *event.Client
	jobs        *store.DiskJobs

	mu  sync.Mutex
	key *job.Credentials
}

// NewLocal returns a back end that connects when it is first used.
func NewLocal(cfg LocalConfig) (*Local, error) {
	cfg.Addr, cfg.CacheDir = cmp.Or(cfg.Addr, "127.0.0.1:4506"), cmp.Or(cfg.CacheDir, "/var/cache/salt/master")
	cfg.Owner = cmp.Or(cfg.Owner, "root")
	cfg.Transport.Logger, cfg.Events.Logger = cmp.Or(cfg.Transport.Logger, cfg.Client.Logger), cmp.Or(cfg.Events.Logger, cfg.Client.Logger)
	cfg.RequestTimeout = cmp.Or(cfg.RequestTimeout, time.Minute)
	if cfg.Transport.Protocol == nil {
		cfg.Transport.Protocol = zeromq.Protocol()
	}
	l := &Local{cfg: cfg}
	var errs [4]error
	l.quick, errs[0] = transport.NewRequestClient(cfg.Addr, cfg.Transport)
	l.slow, errs[1] = transport.NewRequestClient(cfg.Addr, cfg.Transport)
	l.bus, errs[2] = event.NewClient(cfg.Events)
	l.jobs, errs[3] = store.NewDiskJobs(cfg.CacheDir, cfg.HashType)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	return l, nil
}

// Close ends the connections, and the runs that use them. It always returns nil.
func (l *Local) Close() error { return errors.Join(l.quick.Close(), l.slow.Close(), l.bus.Close()) }

// Subscribe implements [Backend].
func (l *Local) Subscribe(ctx context.Context, globs ...string) (*event.Subscription, error) {
	sub, err := l.bus.Subscribe(ctx, globs...)
	return sub, unreachable(ctx, err)
}

// Fire implements [Backend].
func (l *Local) Fire(ctx context.Context, e event.Event) error {
	return unreachable(ctx, l.bus.Fire(ctx, e))
}

// Lookup implements [Backend]. It reads Salt's local_cache, and no external job cache.
func (l *Local) Lookup(ctx context.Context, jid string) (job.Record, error) {
	return l.jobs.Lookup(ctx, jid)
}

// Publish implements [Backend].
func (l *Local) Publish(ctx context.Context, r job.Request) (job.Receipt, error) {
	var err error
	if r.Target, err = r.Target.Expand(l.cfg.Nodegroups); err == nil {
		_, err = target.Compile(r.Target, nil) // Salt takes a bad target for one without a match
	}
	if err != nil {
		return job.Receipt{}, fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	if r.Auth != nil && r.Auth.Token == "" && r.Auth.Eauth != "" {
		// Salt keeps a publish in its job cache, password included. A spent token does no harm there.
		token, err := l.Login(ctx, *r.Auth)
		if err != nil {
			return job.Receipt{}, err
		}
		defer func() { _ = l.Logout(ctx, token.Value) }()
		r.Auth = &job.Credentials{Token: token.Value, User: token.User}
	}
	reply, err := l.operate(ctx, l.quick, r.Auth, r.User, func(c *job.Credentials) (payload.Raw, error) {
		r.Auth = c
		return r.Load()
	})
	if err != nil {
		return job.Receipt{}, err
	}
	return parseReceipt(reply, r.Target, l.cfg.OrderMasters)
}

// StartRunner implements [Backend].
func (l *Local) StartRunner(ctx context.Context, c job.Command) (jid string, err error) {
	reply, err := l.operate(ctx, l.slow, c.Auth, "", func(auth *job.Credentials) (payload.Raw, error) {
		c.Auth = auth
		return c.RunnerLoad()
	})
	if jid, _ = reply.Get("jid").Text(); err == nil && jid == "" {
		err = unexpected(reply)
	}
	return jid, err
}

// Wheel implements [Backend].
func (l *Local) Wheel(ctx context.Context, c job.Command) (job.Return, error) {
	reply, err := l.operate(ctx, l.slow, c.Auth, "", func(auth *job.Credentials) (payload.Raw, error) {
		c.Auth = auth
		return c.WheelLoad()
	})
	if err != nil {
		return job.Return{}, err
	}
	data := reply.Get("data")
	jid, _ := data.Get("jid").Text()
	if jid == "" {
		return job.Return{}, unexpected(reply)
	}
	return c.Result(jid, data)
}

// operate sends a command. Nil credentials mean the user's key, which a master
// replaces when it starts, so a refused key is read again.
func (l *Local) operate(ctx context.Context, via *transport.RequestClient, auth *job.Credentials, name string,
	build func(*job.Credentials) (payload.Raw, error),
) (payload.Raw, error) {
	send := func(c job.Credentials) (payload.Raw, error) {
		load, err := build(&c)
		if err != nil {
			return nil, err
		}
		reply, err := l.exchange(ctx, via, load)
		if err != nil {
			return nil, err
		}
		return reply, parseRefusal(reply)
	}
	if auth != nil {
		return send(*auth)
	}
	for reread := false; ; reread = true {
		key, err := l.userKey(reread)
		if err != nil {
			return nil, err
		}
		key.User = cmp.Or(name, key.User)
		if reply, err := send(key); reread || !errors.Is(err, job.ErrUnauthenticated) {
			return reply, err
		}
	}
}

func (l *Local) exchange(ctx context.Context, via *transport.RequestClient, load payload.Raw) (payload.Raw, error) {
	bounded, cancel := context.WithTimeout(ctx, l.cfg.RequestTimeout)
	defer cancel()
	reply, err := channel.DoClear(bounded, via, load)
	if failure, ok := errors.AsType[*transport.Error](err); ok && !failure.Sent {
		return nil, unreachable(ctx, err)
	} else if err != nil {
		return nil, unknown(err)
	}
	return reply, nil
}

func (l *Local) userKey(reread bool) (job.Credentials, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.key != nil && !reread {
		return *l.key, nil
	}
	name := l.cfg.Owner
	if u, err := user.Current(); err == nil && u.Uid != "0" {
		name = u.Username
	}
	file := filepath.Join(l.cfg.CacheDir, "."+strings.ReplaceAll(name, `\`, "_")+"_key")
	key, err := os.ReadFile(file)
	if err != nil {
		return job.Credentials{}, fmt.Errorf("%w: %q has no key (is the master running, and the user in publisher_acl?): %w", job.ErrUnauthenticated, name, err)
	}
	if sudoer := os.Getenv("SUDO_USER"); sudoer != "" {
		name = "sudo_" + sudoer
	}
	l.key = &job.Credentials{User: name, Key: strings.TrimSpace(string(key))}
	return *l.key, nil
}
