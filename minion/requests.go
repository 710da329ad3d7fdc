package minion

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/mine"
	"github.com/saltwire/saltwire/minion/internal/peer"
	"github.com/saltwire/saltwire/payload"
)

// Call sends a command that the master serves with master.Handle. It tries again
// only while the command cannot have run.
func Call[Out any](ctx context.Context, m *Minion, cmd string, in any) (out Out, err error) {
	l, err := m.parts.Masters.For(ctx)
	if err != nil {
		return out, err
	}
	return channel.Call[Out](ctx, l.Client, cmd, in)
}

// toMaster encodes a value for the master of a request.
func toMaster(ctx context.Context, m *Minion, value any, send func(*uplink.Link, payload.Raw) error) error {
	raw, err := payload.Marshal(value)
	if err != nil {
		return err
	}
	l, err := m.parts.Masters.For(ctx)
	if err != nil {
		return err
	}
	return send(l, raw)
}

// Fire puts an event on the master's bus, where data is the event's field "data".
// It is never sent twice, so after an error of the class retry.Unknown it may be lost.
func (m *Minion) Fire(ctx context.Context, tag string, data any) error {
	return toMaster(ctx, m, data, func(l *uplink.Link, data payload.Raw) error {
		return masters.Fire(ctx, l, message.Event{Tag: tag, Data: data})
	})
}

// Post is [Minion.Fire] that does not wait: it queues the event, and holds it as a return is held, also across a restart.
// Posted events arrive in their order, and one whose acknowledgement is lost arrives twice. With a function's
// context it goes to the master of the job, and with any other to each. The error is [ErrOverflow] if the queue is full.
func (m *Minion) Post(ctx context.Context, tag string, data any) error {
	raw, err := payload.Marshal(data)
	if err != nil {
		return err
	} else if tag == "" {
		return fmt.Errorf("%w: the event's tag is empty", job.ErrInvalid)
	}
	return m.parts.Outbox.Post(ctx, message.Event{Tag: tag, Data: raw})
}

// Progress tells the master that the function with this context has done so many of its steps, the last of which the text names.
// It does not wait, and does nothing outside a job. The event is that of a state which has ended, salt/job/JID/prog/ID/N.
func Progress(ctx context.Context, done, total int, text string) {
	s := function.ScopeOf(ctx)
	if m, ok := s.Minion.(*Minion); ok && s.Job != nil {
		_ = m.parts.Outbox.Post(ctx, message.JobProgress(m.cfg.ID, s.Job.JID, done, total, text)) // it logs an overflow
	}
}

// MineSend stores a value in the master's mine, where other minions can read it.
func (m *Minion) MineSend(ctx context.Context, name string, value any) error {
	return toMaster(ctx, m, value, func(l *uplink.Link, value payload.Raw) error {
		return mine.Send(ctx, l, message.MineSend{Data: new(payload.Builder).Raw(name, value).Build()})
	})
}

// MineGet returns what the targeted minions have stored under a name, by id.
func MineGet[T any](ctx context.Context, m *Minion, minions target.Target, name string) (values map[string]T, err error) {
	tgt, err := masters.TargetOf(minions)
	if err != nil {
		return nil, err
	}
	reply, err := mine.Get(ctx, m.parts.Masters, message.MineGet{Target: tgt, Names: payload.Text(name)})
	if err == nil {
		err = reply.Decode(&values)
	}
	return values, err
}

// PeerResults are the answers to [Minion.Publish].
type PeerResults struct {
	JID string
	// Values has each result by id. The master does not pass on whether its function failed.
	Values map[string]payload.Raw
	// Silent are the expected minions that did not answer in time.
	Silent []string
}

// Publish runs a function on other minions, as far as the master's peer option allows,
// and waits up to timeout for them; zero means 5 s. A refusal is [job.ErrDenied].
func (m *Minion) Publish(ctx context.Context, minions target.Target, call job.Call, timeout time.Duration) (PeerResults, error) {
	tgt, err := masters.TargetOf(minions)
	if err != nil {
		return PeerResults{}, err
	}
	results, err := peer.Publish(ctx, m.parts.Masters, tgt, peer.AsWords(call), cmp.Or(timeout, job.DefaultTimeout))
	return PeerResults(results), err
}

// Runner runs a function on the master, as far as its peer_run option allows.
// The master answers a refusal with an empty map.
func (m *Minion) Runner(ctx context.Context, call job.Call) (payload.Raw, error) {
	return peer.Run(ctx, m.parts.Masters, peer.AsWords(call), job.DefaultTimeout)
}
