package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/payload"
)

const (
	// maxLag is how old a member's copy of the state may be when it answers from it.
	maxLag    = time.Second
	beatEvery = maxLag / 3
)

// A mark is a number that can be waited for. It only rises, unless NATS is restored.
type mark struct {
	value atomic.Uint64
	mu    sync.Mutex
	risen chan struct{}
}

func (m *mark) raise(to uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.value.Store(max(to, m.value.Load())); m.risen != nil {
		close(m.risen)
		m.risen = nil
	}
}

func (m *mark) await(ctx context.Context, want uint64) error {
	for {
		m.mu.Lock()
		if m.value.Load() >= want {
			m.mu.Unlock()
			return nil
		}
		if m.risen == nil {
			m.risen = make(chan struct{})
		}
		risen := m.risen
		m.mu.Unlock()
		select {
		case <-risen:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// progress is how far a member has come in the state stream.
type progress struct {
	applied, sent mark // sequences
	// confirmed is a moment by which the copy has all that was stored.
	confirmed mark
	restores  mark // counts them
	start     time.Time
	wanted    chan struct{}
}

func (p *progress) init() { p.start, p.wanted = time.Now().Add(-2*maxLag), make(chan struct{}, 1) }

func (p *progress) now() uint64 { return uint64(time.Since(p.start)) }

// beat writes to the state stream and waits to read that back, which proves that the copy is current.
func (c *Member) beat() {
	p, tick := &c.progress, time.NewTicker(beatEvery)
	defer tick.Stop()
	for {
		begun := p.now()
		if c.prove(c.life) == nil {
			p.confirmed.raise(begun)
		}
		select {
		case <-tick.C:
		case <-p.wanted:
		case <-c.life.Done():
			if c.pulse.stale == nil && c.pulse.sequence > 0 {
				c.noteSeen()
			}
			return
		}
	}
}

// reach waits for a mark, for as long as the configuration allows.
func (c *Member) reach(ctx context.Context, m *mark, want uint64) error {
	if m.value.Load() >= want {
		return nil
	}
	patient, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	if err := m.await(patient, want); err == nil || ctx.Err() != nil {
		return err
	}
	return c.unavailable(errors.New("the cluster's state does not arrive"))
}

// commit writes to the state stream, and returns once this member's copy shows it.
func (c *Member) commit(ctx context.Context, subject string, value payload.Raw, options ...func(*write)) error {
	sequence, err := c.state.put(ctx, subject, value, options...)
	if err != nil {
		return err
	}
	return c.reach(ctx, &c.progress.applied, sequence)
}

// sync waits until the copy has all that was stored before the call. Concurrent callers share one beat.
func (c *Member) sync(ctx context.Context) error {
	now := c.progress.now()
	select {
	case c.progress.wanted <- struct{}{}:
	default:
	}
	return c.reach(ctx, &c.progress.confirmed, now)
}

// recent waits until the copy is at most maxLag old. It nearly always is.
func (c *Member) recent(ctx context.Context) error {
	return c.reach(ctx, &c.progress.confirmed, c.progress.now()-uint64(maxLag))
}
