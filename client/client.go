package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/retry"
)

// Backend is a way to reach a master. It is safe for concurrent use. Refusals are
// the errors of package job. An error after which the request may have taken
// effect has the class [retry.Unknown].
//
// A back end with its own way to wait for a runner adds the method Runner, with the
// signature of [Client.Runner], which then calls it. A wrapper should pass it on.
// One that is a [job.Indexer] lets the client read the returns of a large job one at a time.
type Backend interface {
	// Publish sends a job at most once, and does not wait for its returns.
	Publish(ctx context.Context, r job.Request) (job.Receipt, error)
	// Subscribe returns the master's events from now on whose tag matches a glob.
	Subscribe(ctx context.Context, globs ...string) (*event.Subscription, error)
	// Fire puts an event on the master's bus.
	Fire(ctx context.Context, e event.Event) error
	// Lookup reads the job cache.
	Lookup(ctx context.Context, jid string) (job.Record, error)
	// StartRunner starts a runner, whose result is the event salt/run/<jid>/ret.
	StartRunner(ctx context.Context, c job.Command) (jid string, err error)
	// Wheel runs a wheel function. Its failure is a [*job.CommandError], beside the return.
	Wheel(ctx context.Context, c job.Command) (job.Return, error)
	// Login trades a password for a token, Token looks one up, and Logout ends it.
	Login(ctx context.Context, c job.Credentials) (eauth.Token, error)
	Token(ctx context.Context, value string) (eauth.Token, error)
	Logout(ctx context.Context, value string) error
}

// Config configures a [Client]. The zero value has Salt's defaults.
type Config struct {
	// Auth is used for requests that bring no credentials of their own. Without it, a [Local]
	// uses the key of the user that runs the program, and a master in this process its owner's rights.
	Auth *job.Credentials
	// Timeout is the default of [job.Request].Timeout: 5 s.
	Timeout time.Duration
	// GatherTimeout is how long minions get to say that they still run a job. The
	// default is 10 s. The option gather_job_timeout of a request replaces it.
	GatherTimeout time.Duration
	// SyndicWait is how long syndics get to say which minions they expect. The default is 5 s.
	SyndicWait time.Duration
	// MaxOutage is how long a run waits for a master that has gone. The default is a minute.
	MaxOutage time.Duration
	// Retry paces what the client repeats: questions to a master that is away, the pings of
	// [Client.WaitFor], and reads of the job cache. It never repeats a job. The default pauses grow from 100 ms to 5 s.
	Retry retry.Policy
	// Hooks tell your code what the client does. Each may be nil.
	Hooks Hooks
	// Logger is silent if nil.
	Logger *slog.Logger
}

// Hooks are optional. They run on the caller's goroutine.
type Hooks struct {
	// OnPublish is told of each job that the master took, batches' slices included.
	OnPublish func(context.Context, job.Request, job.Receipt)
}

// Stats counts a client's work.
type Stats struct {
	// Watching is the number of jobs that are followed now.
	Watching int
	// Published counts the jobs that were sent. It leaves out the Probes, which ask minions whether they still run a job.
	Published, Probes uint64
	// Recovered counts the returns that came from the job cache.
	Recovered uint64
}

// Client runs jobs. It is safe for concurrent use.
type Client struct {
	backend Backend
	opened  *Local // the back end, if Open made it
	cfg     Config
	log     *slog.Logger
	jids    job.IDSource
	backlog backlog

	watching                     atomic.Int64
	published, probes, recovered atomic.Uint64
}

// New returns a client of a back end, which stays the caller's to close.
func New(backend Backend, cfg Config) (*Client, error) {
	if backend == nil {
		return nil, errors.New("client: the back end is nil")
	}
	if min(cfg.Timeout, cfg.GatherTimeout, cfg.SyndicWait, cfg.MaxOutage) < 0 {
		return nil, errors.New("client: a time in the Config is negative")
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, job.DefaultTimeout)
	cfg.GatherTimeout = cmp.Or(cfg.GatherTimeout, 10*time.Second)
	cfg.SyndicWait = cmp.Or(cfg.SyndicWait, 5*time.Second)
	cfg.MaxOutage = cmp.Or(cfg.MaxOutage, time.Minute)
	if cfg.Retry.Backoff == nil {
		cfg.Retry.Backoff = retry.Exponential(100*time.Millisecond, 5*time.Second)
	}
	return &Client{backend: backend, cfg: cfg, log: logs.Limited(cfg.Logger), jids: job.IDSource{Unique: true}}, nil
}

// Backend returns the way to the master, which also has its events and its job cache.
func (c *Client) Backend() Backend { return c.backend }

// Close ends the connections and the runs of a client from [Open]. It does nothing to one from [New].
func (c *Client) Close() error {
	if c.opened == nil {
		return nil
	}
	return c.opened.Close()
}

// Stats returns the client's counters.
func (c *Client) Stats() Stats {
	return Stats{int(c.watching.Load()), c.published.Load(), c.probes.Load(), c.recovered.Load()}
}

// Publish sends a job and does not follow it. It has the errors of [Client.Start].
func (c *Client) Publish(ctx context.Context, r job.Request) (job.Receipt, error) {
	return c.publish(ctx, c.complete(r))
}

// Start publishes a job. Pass the run to [Results] or [Collect], or close it; it
// outlives ctx. After an [*UnknownError] the job may be running. After any other
// error it is not: see [ErrUnreachable] and the errors of package job.
func (c *Client) Start(ctx context.Context, r job.Request) (*Run, error) {
	r = c.complete(r)
	w, err := c.watch(ctx, r)
	if err != nil {
		return nil, err
	}
	receipt, err := c.publish(ctx, r)
	if err != nil {
		w.close()
		return nil, err
	}
	return w.begin(receipt), nil
}

// Attach follows a job that was published earlier, by anyone. Its run has the
// returns in the job cache, and then those that are still to come. An unknown or
// expired jid is [job.ErrNotFound].
func (c *Client) Attach(ctx context.Context, jid string) (*Run, error) {
	w, err := c.watch(ctx, job.Request{JID: jid, Timeout: c.cfg.Timeout, Auth: c.cfg.Auth})
	if err != nil {
		return nil, err
	}
	record, err := job.IndexOf(ctx, c.backend, jid)
	if err != nil && len(record.Returned) == 0 {
		w.close()
		return nil, fmt.Errorf("job %s: %w", jid, err)
	}
	w.request.Target = record.Job.Target
	// A master that knows a job and expects nobody has left it to its syndics.
	run := w.begin(job.Receipt{JID: jid, Minions: record.Minions, Syndics: len(record.Minions)+len(record.Returned) == 0})
	w.absorb(record)
	return run, nil
}

// complete fills in a request's defaults.
func (c *Client) complete(r job.Request) job.Request {
	r.Auth, r.Timeout = cmp.Or(r.Auth, c.cfg.Auth), cmp.Or(r.Timeout, c.cfg.Timeout)
	if r.JID == "" {
		r.JID = c.jids.Next()
	}
	return r
}

func (c *Client) publish(ctx context.Context, r job.Request) (job.Receipt, error) {
	receipt, err := c.backend.Publish(ctx, r)
	if err != nil {
		if retry.Classify(err) == retry.Unknown {
			err = &UnknownError{JID: r.JID, Err: err}
		}
		return receipt, err
	}
	c.published.Add(1)
	if c.cfg.Hooks.OnPublish != nil {
		c.cfg.Hooks.OnPublish(ctx, r, receipt)
	}
	return receipt, nil
}
