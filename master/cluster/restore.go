package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// When NATS is restored from a backup, the state stream's sequences go back. A member's copy
// then has records that the cluster lacks, and minions would drop jobs for their low serials.
// So the member reads the state again, and the first to notice replaces the key generation.

const (
	// seenFile, in a member's pki_dir, has "1", the state stream's identity, and a sequence that it has reached.
	seenFile = ".saltwire-cluster-seen"
	// beatLifetime is how long a member may be cut off before it takes the state for restored.
	beatLifetime = 24 * time.Hour
)

// pulse is a member's own record in the state stream. It has a count, and is replaced by
// compare-and-swap, so it proves that the stream is still the one that the copy was made from.
type pulse struct {
	subject     string
	sequence    uint64
	sent, acked int64
	// stale is the number of a generation that must be replaced before the member answers again.
	stale *uint64
	noted time.Time // when seenFile was written
}

// prove returns nil once the copy has all that was stored before the call.
func (c *Member) prove(ctx context.Context) error {
	p := &c.pulse
	p.sent++
	applied := c.progress.applied.value.Load()
	sequence, err := c.state.send(ctx, c.state.message(p.subject, payload.AppendInt(nil, p.sent)), write{expected: &p.sequence, lifetime: beatLifetime})
	if errors.Is(err, errTaken) { // an answer was lost, or the stream has gone back
		last, err := c.state.get(ctx, p.subject)
		if err != nil && !errors.Is(err, errMissing) {
			return err
		}
		count, _ := last.value.Int()
		if p.sequence = last.sequence; count < p.acked {
			c.startOver(count)
		}
		return c.prove(ctx)
	} else if err != nil {
		return err
	}
	if p.sequence, p.acked = sequence, p.sent; sequence <= applied {
		c.startOver(p.acked)
		return c.prove(ctx)
	}
	if err := c.reach(ctx, &c.progress.applied, sequence); err != nil {
		return err
	}
	if p.stale != nil {
		if err := c.generations.outdate(ctx, *p.stale); err != nil {
			return err
		}
		p.stale = nil
	}
	if time.Since(p.noted) > 10*time.Second {
		p.noted = time.Now()
		c.noteSeen()
	}
	return nil
}

// replay is a second reading of the state, up to a beat of this member.
type replay struct {
	until int64
	seen  map[string]bool
}

// startOver drops what waits to be sent, and reads the state stream from its start.
func (c *Member) startOver(lastBeat int64) {
	c.log.Warn("NATS has been restored to an earlier state: reading it again, and rotating the keys")
	c.stopFollowing()
	known := c.generations.forgetPlace()
	c.pulse.acked, c.pulse.stale = lastBeat, &known
	c.replay = &replay{until: c.pulse.sent + 1, seen: map[string]bool{}}
	c.progress.applied.value.Store(0)
	c.progress.sent.value.Store(0)
	c.progress.restores.raise(c.progress.restores.value.Load() + 1)
	c.sendAfter = math.MaxUint64 // until the next generation, as the jobs before it have been sent or given up
	c.startFollowing()
}

// replayed notes a record. At the replay's end it drops from the copy all that the stream no longer has.
func (c *Member) replayed(ctx context.Context, r record) (err error) {
	c.replay.seen[r.subject] = true
	if count, _ := r.value.Int(); r.subject != c.pulse.subject || count < c.replay.until {
		return nil
	}
	seen := c.replay.seen
	c.replay = nil
	for _, state := range keyStates() {
		ids, _ := c.keys.copy.List(ctx, state)
		for _, id := range ids {
			if err = errors.Join(err, c.minions.keepOnly(ctx, id, seen)); !seen[keySubject(state, id)] {
				c.log.WarnContext(ctx, "the restored state lacks a key", "minion", id, "state", state)
				err = errors.Join(err, c.keys.apply(ctx, string(state)+"."+token(id), record{}))
			}
		}
	}
	return err
}

// forgetPlace returns the number of the latest generation that this member knows.
func (g *generations) forgetPlace() uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sequence = 0
	return g.current.Number
}

// outdate makes a generation after a number, unless another member has.
func (g *generations) outdate(ctx context.Context, number uint64) error {
	g.mu.RLock()
	current, sequence := g.current.Number, g.sequence
	g.mu.RUnlock()
	if current > number {
		return nil
	}
	next := auth.Generation{Number: number + 1, Secret: make([]byte, 32), Created: time.Now()}
	rand.Read(next.Secret)
	value, err := payload.Marshal(next)
	if err != nil {
		return err
	}
	return g.commit(ctx, "generation", value, expect(sequence))
}

func (c *Member) noteSeen() {
	if c.keys.pkiDir == "" {
		return
	}
	text := fmt.Appendf(nil, "1 %s %d\n", c.state.identity, c.pulse.sequence)
	if err := atomicfile.WriteSynced(filepath.Join(c.keys.pkiDir, seenFile), text, 0o600); err != nil {
		c.log.Warn("cannot note the cluster's progress", "error", err)
	}
}

// checkSeen notices a restore that happened while this member was not running.
func (c *Member) checkSeen(ctx context.Context) error {
	if c.keys.pkiDir == "" {
		return nil
	}
	text, err := os.ReadFile(filepath.Join(c.keys.pkiDir, seenFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return retry.Mark(err, retry.Permanent)
	}
	var identity string
	var seen uint64
	if _, err := fmt.Sscanf(string(text), "1 %s %d", &identity, &seen); err == nil && (identity != c.state.identity || seen <= c.state.joinedAt) {
		return nil
	}
	var restored auth.Generation
	r, err := c.state.get(ctx, "generation")
	if err != nil && !errors.Is(err, errMissing) {
		return err
	}
	c.log.WarnContext(ctx, "NATS has been restored to an earlier state: rotating the keys")
	c.pulse.stale = &restored.Number
	return r.value.Decode(&restored)
}
