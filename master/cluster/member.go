package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// ErrOtherKey reports a master whose key is not the one that the cluster was made with.
var ErrOtherKey = retry.Mark(errors.New("the cluster has another master key (copy master.pem from a member)"), retry.Permanent)

// Member is one master's link to its cluster.
type Member struct {
	cfg    Config
	log    *slog.Logger
	conn   *nats.Conn
	js     jetstream.JetStream
	cipher *crypt.Cipher

	state, history *stream
	progress       progress
	keys           *keys
	generations    *generations
	minions        *minions
	jobs           *jobs
	outbox         outbox
	// ofMinions is for their returns and events. The rest has more room, so that operators can still work.
	ofMinions, ofMasters allowance

	// These belong to the goroutine that beats. The last two it lends to the one that follows the state.
	pulse         pulse
	stopFollowing func()
	replay        *replay
	sendAfter     uint64 // the sequence after which publishes are for this member's minions

	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
}

// Join connects to NATS, makes the cluster's streams if they are missing, and reads its
// state. It keeps trying until ctx ends, which does not end the membership afterwards.
//
// It changes m, so that the master that is made from it is a member. Close the Member after that master.
func Join(ctx context.Context, cfg Config, m *master.Config) (*Member, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	if m.Dir != "" {
		m.PKIDir, m.CacheDir = cmp.Or(m.PKIDir, filepath.Join(m.Dir, "pki")), cmp.Or(m.CacheDir, filepath.Join(m.Dir, "cache"))
	}
	c := &Member{cfg: cfg, log: logs.Limited(m.Logger)}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.progress.init()
	c.pulse.subject = "beat." + rand.Text()
	c.ofMinions.share, c.ofMinions.turn = 7./8, make(gate.Gate, 1)
	c.ofMasters.share, c.ofMasters.turn = 15./16, make(gate.Gate, 1)
	c.outbox.filled = make(chan struct{}, 1)
	if err = c.open(m); err == nil {
		err = c.join(ctx, m.Stores.KeepJobs)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	m.Peers, m.Operators.Tokens = peers{c}, tokens{c}
	m.Stores.Keys, m.Stores.Generations, m.Stores.Jobs, m.Stores.Minions = c.keys, c.generations, c.jobs, c.minions
	return c, nil
}

// open prepares what the member keeps on its own host.
func (c *Member) open(m *master.Config) (err error) {
	if m.Key == nil {
		if m.PKIDir == "" {
			return errors.New("members share a key, so the master needs Dir, PKIDir or Key")
		}
		if m.Key, err = auth.LoadKeyPair(filepath.Join(m.PKIDir, "master.pem"), m.Suite, m.Passphrase); err != nil {
			return err
		}
	}
	secret, err := m.Key.PEM("")
	if err != nil {
		return err
	}
	// Not GCM, whose random nonces would wear out under a key that lasts for years.
	if c.cipher, err = crypt.DeriveCipher(crypt.AESCBC, secret, "cluster "+c.cfg.Name); err != nil {
		return err
	}
	c.keys, c.generations = &keys{Member: c, pkiDir: m.PKIDir}, &generations{Member: c}
	c.minions, c.jobs = &minions{Member: c, copy: new(store.MemoryMinions)}, &jobs{Member: c}
	if m.CacheDir != "" {
		c.jobs.own, err = store.NewDiskJobs(m.CacheDir, m.Stores.HashType)
	}
	return err
}

func (c *Member) join(ctx context.Context, keepJobs time.Duration) error {
	policy, last := c.cfg.Retry, ""
	policy.OnRetry = func(err error, _ retry.Class, _ time.Duration) {
		if err.Error() != last {
			c.log.WarnContext(ctx, "waiting for NATS", "error", err)
		}
		last = err.Error()
	}
	err := retry.DoIdempotent(ctx, policy, func(ctx context.Context) error {
		if err := c.connect(); err != nil {
			return err
		}
		if err := c.openStreams(ctx, keepJobs); err != nil {
			return err
		}
		if err := c.greet(ctx); err != nil {
			return err
		} else if _, err := c.capacity(ctx, false); err != nil {
			return err
		}
		return c.checkSeen(ctx)
	})
	if err != nil {
		return fmt.Errorf("join the cluster %s: %w", c.cfg.Name, err)
	}
	c.sendAfter = c.state.joinedAt
	c.startFollowing()
	c.workers.Go(c.beat)
	if err := retry.DoIdempotent(ctx, policy, c.sync); err != nil {
		return fmt.Errorf("read the state of the cluster %s: %w", c.cfg.Name, err)
	}
	return c.keys.openFolder(ctx)
}

func (c *Member) startFollowing() {
	ctx, cancel := context.WithCancel(c.life)
	done := make(chan struct{})
	c.stopFollowing = func() { cancel(); <-done }
	c.workers.Go(func() {
		defer close(done)
		c.state.follow(ctx, 0, nil, c.apply, nil)
	})
}

func (c *Member) connect() (err error) {
	if c.conn != nil {
		return nil
	}
	options := []nats.Option{
		nats.Name("saltwire"), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(250 * time.Millisecond),
		nats.PingInterval(2 * time.Second), nats.MaxPingsOutstanding(3),
		nats.ReconnectBufSize(-1), // what is refused while the link is down must not be sent later
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				c.log.Warn("lost the connection to NATS", "error", err)
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.log.Warn("error from NATS", "error", err) }),
	}
	if c.cfg.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(c.cfg.CredentialsFile))
	}
	if c.cfg.TLS != nil {
		options = append(options, nats.Secure(c.cfg.TLS))
	}
	conn, err := nats.Connect(c.cfg.URL, append(options, c.cfg.Options...)...)
	if bad, ok := errors.AsType[*url.Error](err); ok { // its text has the password
		return retry.Mark(fmt.Errorf("the URL of NATS: %w", bad.Err), retry.Permanent)
	} else if errors.Is(err, nats.ErrAuthorization) || errors.Is(err, fs.ErrNotExist) {
		return retry.Mark(err, retry.Permanent)
	} else if err != nil {
		return err
	}
	var major, minor int
	if _, err := fmt.Sscanf(conn.ConnectedServerVersion(), "%d.%d", &major, &minor); err == nil && major == 2 && minor < 11 {
		defer conn.Close()
		return retry.Mark(fmt.Errorf("NATS %s is too old: a cluster needs 2.11 or later, in which jobs and tokens can expire", conn.ConnectedServerVersion()), retry.Permanent)
	}
	c.conn = conn
	c.js, err = jetstream.New(conn)
	return err
}

// greet proves that this member has the cluster's key, or makes it the cluster's.
func (c *Member) greet(ctx context.Context) error {
	if _, err := c.state.put(ctx, "hello", payload.Nil(), expect(0)); !errors.Is(err, errTaken) {
		return err
	}
	_, err := c.state.get(ctx, "hello")
	if errors.Is(err, crypt.ErrDecrypt) {
		return ErrOtherKey
	}
	return err
}

// apply takes in one record of the state stream.
func (c *Member) apply(ctx context.Context, r record) {
	kind, rest, _ := strings.Cut(r.subject, ".")
	var err error
	switch {
	case r.value == nil:
	case kind == "key":
		err = c.keys.apply(ctx, rest, r)
	case kind == "generation" || kind == "holder":
		known, _ := c.generations.Current(ctx)
		err = c.generations.apply(ctx, kind, r)
		if now, _ := c.generations.Current(ctx); now.Number > known.Number && c.sendAfter == math.MaxUint64 {
			c.sendAfter = r.sequence
		}
	case kind == "minion":
		err = c.minions.apply(ctx, rest, r)
	case kind == "publish" && r.sequence > c.sendAfter:
		c.outbox.add(ctx, c.log, r)
	}
	if c.replay != nil {
		err = errors.Join(err, c.replayed(ctx, r))
	}
	if err != nil {
		c.log.ErrorContext(ctx, "cannot apply a record of the cluster", "subject", r.subject, "error", err)
	}
	c.progress.applied.raise(r.sequence)
}

// Close leaves the cluster, and waits for the member's goroutines. It always returns nil.
func (c *Member) Close() error {
	c.end(master.ErrClosed)
	c.workers.Wait()
	if c.conn != nil {
		c.conn.Close()
	}
	return nil
}
