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
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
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
	// JobsElsewhere says that the master keeps jobs outside CacheDir: in a database, a cluster or a store of your own.
	// A job that is not in CacheDir is then read with the runner jobs.list_job. [LoadConfig] sets it for the first two.
	JobsElsewhere bool
	// HashType is the hash by which the master names job folders (Salt's hash_type). The default is sha256.
	HashType string
	// Owner is the user that the master runs as, whose key root reads too. The default is root.
	Owner string
	// OrderMasters says that the master has syndics.
	OrderMasters bool
	// Nodegroups are the named targets. As in Salt, the client replaces their names before it publishes.
	Nodegroups target.Nodegroups
	// ExternalAuth is the value of the master's option external_auth. A token's Permissions are taken
	// from it, since Salt's master does not send them.
	ExternalAuth payload.Raw
	// Client configures the client that [Open] returns. Its Logger and Retry are the defaults of Transport and Events.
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
	cfg   LocalConfig
	rules atomic.Pointer[LocalConfig] // for Nodegroups and ExternalAuth
	// Passwords and wheel functions can each take seconds, so they have their own connections.
	quick, slow, logins *transport.RequestClient
	bus                 *event.Client
	jobs                *store.DiskJobs

	mu  sync.Mutex
	key *job.Credentials
}

// NewLocal returns a back end that connects when it is first used.
func NewLocal(cfg LocalConfig) (*Local, error) {
	cfg.Addr, cfg.CacheDir = cmp.Or(cfg.Addr, "127.0.0.1:4506"), cmp.Or(cfg.CacheDir, "/var/cache/salt/master")
	cfg.Owner = cmp.Or(cfg.Owner, "root")
	cfg.Transport.Logger, cfg.Events.Logger = cmp.Or(cfg.Transport.Logger, cfg.Client.Logger), cmp.Or(cfg.Events.Logger, cfg.Client.Logger)
	if own := cfg.Events.Retry; own.Classify == nil && own.Backoff == nil && own.OnRetry == nil {
		cfg.Events.Retry = cfg.Client.Retry
	}
	cfg.RequestTimeout = cmp.Or(cfg.RequestTimeout, time.Minute)
	if cfg.Transport.Protocol == nil {
		cfg.Transport.Protocol = zeromq.Protocol()
	}
	l := &Local{cfg: cfg}
	l.Reload(cfg)
	var errs [5]error
	l.quick, errs[0] = transport.NewRequestClient(cfg.Addr, cfg.Transport)
	l.slow, errs[1] = transport.NewRequestClient(cfg.Addr, cfg.Transport)
	l.bus, errs[2] = event.NewClient(cfg.Events)
	l.jobs, errs[3] = store.NewDiskJobs(cfg.CacheDir, cfg.HashType)
	l.logins, errs[4] = transport.NewRequestClient(cfg.Addr, cfg.Transport)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	return l, nil
}

// Reload takes the Nodegroups and the ExternalAuth of cfg in place of those that it had.
func (l *Local) Reload(cfg LocalConfig) { l.rules.Store(&cfg) }

// Close ends the connections, and the runs that use them. It always returns nil.
func (l *Local) Close() error {
	return errors.Join(l.quick.Close(), l.slow.Close(), l.logins.Close(), l.bus.Close())
}

// Subscribe implements [Backend].
func (l *Local) Subscribe(ctx context.Context, globs ...string) (*event.Subscription, error) {
	sub, err := l.bus.Subscribe(ctx, globs...)
	return sub, unreachable(ctx, err)
}

// Fire implements [Backend].
func (l *Local) Fire(ctx context.Context, e event.Event) error {
	return unreachable(ctx, l.bus.Fire(ctx, e))
}

// Publish implements [Backend].
func (l *Local) Publish(ctx context.Context, r job.Request) (job.Receipt, error) {
	var err error
	if r.Target, err = r.Target.Expand(l.rules.Load().Nodegroups); err == nil {
		_, err = target.Compile(r.Target, nil) // Salt takes a bad target for one without a match
	}
	if err != nil {
		return job.Receipt{}, fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	j, err := message.NewJob(r)
	if err != nil {
		return job.Receipt{}, err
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
	reply, err := operate(ctx, l, l.quick, r.Auth, r.User, func(c job.Credentials) message.Publish { return message.Publish{Job: j, Auth: c} })
	if err != nil {
		return job.Receipt{}, err
	} else if reply.JID == "" {
		return job.Receipt{Missing: reply.Missing}, fmt.Errorf("%w: %.200s", job.ErrNoMatch, r.Target)
	}
	syndics := *cmp.Or(reply.Syndics, &l.cfg.OrderMasters) || len(reply.Minions) == 0
	return job.Receipt{JID: reply.JID, Minions: reply.Minions, Missing: reply.Missing, Syndics: syndics}, nil
}

// StartRunner implements [Backend].
func (l *Local) StartRunner(ctx context.Context, c job.Command) (jid string, err error) {
	call, err := job.NewCall(c.Fun, c.Args, c.Kwargs)
	if err != nil {
		return "", err
	}
	reply, err := operate(ctx, l, l.slow, c.Auth, c.User, func(c job.Credentials) message.Runner { return message.Runner{Call: call, Auth: c} })
	if err == nil && reply.JID == "" {
		err = errNoJID
	}
	return reply.JID, err
}

// Wheel implements [Backend].
func (l *Local) Wheel(ctx context.Context, c job.Command) (job.Return, error) {
	call, err := job.NewCall(c.Fun, c.Args, c.Kwargs)
	if err != nil {
		return job.Return{}, err
	}
	reply, err := operate(ctx, l, l.slow, c.Auth, c.User, func(c job.Credentials) message.Wheel { return message.Wheel{Call: call, Auth: c} })
	if err != nil {
		return job.Return{}, err
	} else if reply.Outcome.JID == "" {
		return job.Return{}, errNoJID
	}
	return reply.Outcome.Result(c.Fun)
}

var errNoJID = retry.Mark(errors.New("the master answered without a jid (its log has the cause)"), retry.Unknown)

// operate sends a command. Nil credentials mean the user's key, which a master
// replaces when it starts, so a refused key is read again.
func operate[Q message.Request[R], R any](ctx context.Context, l *Local, via *transport.RequestClient, auth *job.Credentials, name string, build func(job.Credentials) Q) (reply R, err error) {
	if auth != nil {
		if auth.Token == "" && auth.Eauth != "" {
			via = l.logins
		}
		return exchange(ctx, l, via, build(*auth))
	}
	for reread := false; ; reread = true {
		key, err := l.userKey(reread)
		if err != nil {
			return reply, err
		}
		key.User = cmp.Or(name, key.User)
		if reply, err := exchange(ctx, l, via, build(key)); reread || !errors.Is(err, job.ErrUnauthenticated) {
			return reply, err
		}
	}
}

func exchange[R any](ctx context.Context, l *Local, via *transport.RequestClient, q message.Request[R]) (R, error) {
	bounded, cancel := context.WithTimeout(ctx, l.cfg.RequestTimeout)
	defer cancel()
	reply, err := channel.AskClear(bounded, via, q)
	if failure, ok := errors.AsType[*transport.Error](err); ok && !failure.Sent {
		err = unreachable(ctx, err)
	} else if ok {
		err = retry.Mark(err, retry.Unknown)
	}
	return reply, err
}

// unreachable blames the master for an error of a request that was not sent, unless the caller is the cause.
func unreachable(ctx context.Context, err error) error {
	switch {
	case err == nil, ctx.Err() != nil, errors.Is(err, event.ErrInvalid):
		return err
	case errors.Is(err, transport.ErrTooLarge):
		return job.Invalid(err)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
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
