package reactor

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// A chain names the reactions that have led to a piece of work. It travels in the context, and
// in a job's record, where the member of a cluster that gets a return finds it. Events stay as Salt has them.

const (
	chainOption = "__reactions__"
	remembered  = 1 << 16
)

type chainKey struct{}

func withChain(ctx context.Context, chain []string, name string) context.Context {
	return context.WithValue(ctx, chainKey{}, append(slices.Clip(chain), name))
}

func chainIn(ctx context.Context) []string {
	chain, _ := ctx.Value(chainKey{}).([]string)
	return chain
}

// causes knows the chains of recent jobs and events.
type causes struct {
	jobs store.Jobs

	mu    sync.Mutex
	byJID recent.Map[string, []string]
	// pending has the events that reactions have fired, by their content, until they come round with a stamp. Then
	// arrived has them by their memory, since two of them can be alike in all else.
	pending recent.Map[digest, [][]string]
	arrived recent.Map[weak.Pointer[byte], []string]
	fired   atomic.Bool
}

type digest [sha256.Size]byte

func digestOf(e event.Event) digest {
	return sha256.Sum256(append([]byte(e.Tag), new(payload.Builder).Copy(e.Data, "_stamp").Build()...))
}

// arrive is called once for each event. It returns the one to pass to [causes.of].
func (c *causes) arrive(e event.Event) event.Event {
	if !c.fired.Load() || e.FromMinion() {
		return e
	}
	key := digestOf(e)
	c.mu.Lock()
	defer c.mu.Unlock()
	if chains, _ := c.pending.Get(key); len(chains) > 0 {
		c.pending.Put(key, chains[1:])
		e.Data = slices.Clone(e.Data)
		c.arrived.Put(weak.Make(&e.Data[0]), chains[0])
	}
	return e
}

// jidOf returns the job or runner that an event belongs to, or in which a minion has sent it.
func jidOf(e event.Event) string {
	if parts := strings.SplitN(e.Tag, "/", 4); len(parts) == 4 && parts[0] == "salt" && (parts[1] == "job" || parts[1] == "run" || parts[1] == "wheel") {
		return parts[2]
	}
	jid, _ := e.Data.Get("data").Get("__pub_jid").Text()
	return jid
}

// of returns the reactions that have led to an event.
func (c *causes) of(ctx context.Context, e event.Event) ([]string, error) {
	var key weak.Pointer[byte]
	if c.fired.Load() && !e.FromMinion() {
		key = weak.Make(&e.Data[0])
	}
	jid := jidOf(e)
	c.mu.Lock()
	chain, known := c.arrived.Get(key)
	if !known {
		chain, known = c.byJID.Get(jid)
	}
	if c.mu.Unlock(); known || job.CheckID(jid) != nil {
		return chain, nil
	}
	var stored job.Job
	err := retry.DoIdempotent(ctx, retry.Policy{}, func(ctx context.Context) (err error) {
		stored, err = c.jobs.Job(ctx, jid)
		return err
	})
	if errors.Is(err, job.ErrNotFound) {
		return nil, nil
	} else if err == nil {
		chain = stored.Raw.Get("kwargs").Get(chainOption).Strings()
		c.note(jid, chain)
	}
	return chain, err
}

func (c *causes) note(jid string, chain []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byJID.Put(jid, chain)
}

func (c *causes) middleware(watched func(tag string) bool) master.Middleware {
	c.byJID.Size, c.pending.Size, c.arrived.Size = remembered, remembered, remembered
	return master.Middleware{
		Publish: func(ctx context.Context, p master.Publish, next func(context.Context, master.Publish) (job.Receipt, error)) (job.Receipt, error) {
			if chain := chainIn(ctx); chain != nil {
				p.Job.Options.Other = new(payload.Builder).Copy(p.Job.Options.Other, chainOption).Raw(chainOption, payload.Texts(chain)).Build()
				c.note(p.Job.JID, chain)
			}
			return next(ctx, p)
		},
		Command: func(ctx context.Context, cmd master.Command, next func(context.Context, master.Command) (payload.Raw, error)) (payload.Raw, error) {
			if chain := chainIn(ctx); chain != nil {
				c.note(cmd.JID, chain)
			}
			return next(ctx, cmd)
		},
		Fire: func(ctx context.Context, e event.Event, next func(context.Context, event.Event) error) error {
			if chain := chainIn(ctx); chain != nil && watched(e.Tag) {
				key := digestOf(e)
				c.fired.Store(true)
				c.mu.Lock()
				chains, _ := c.pending.Get(key)
				c.pending.Put(key, append(chains, chain))
				c.mu.Unlock()
			}
			return next(ctx, e)
		},
	}
}
