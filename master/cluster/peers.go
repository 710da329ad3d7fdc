package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

const (
	// A member that is cut off for longer than these misses jobs and events.
	publishLifetime = time.Minute
	eventLifetime   = 10 * time.Minute
	// maxOutbox bounds the jobs that wait for this member to send them, in bytes.
	maxOutbox = 256 << 20
)

// peers is the master.Peers of a member.
type peers struct{ *Member }

func (p peers) Sync(ctx context.Context) error { return p.sync(ctx) }

func (p peers) Publish(ctx context.Context, pub channel.Publication) error {
	value := new(payload.Builder).Raw("load", pub.Load).Raw("readers", payload.Texts(pub.Readers)).Bool("targeted", pub.Targeted).Build()
	doubt := false
	sequence, err := p.state.put(ctx, "publish."+rand.Text(), value, lasting(publishLifetime), noteDoubt(&doubt))
	if err != nil && doubt {
		return fmt.Errorf("%w: %v", job.ErrUnconfirmed, err) //nolint:errorlint // the cause must not say that nothing was sent
	} else if err != nil {
		return err
	}
	// The job is out, whatever happens now. Waiting holds a fast caller to this member's pace.
	_ = p.reach(ctx, &p.progress.sent, sequence)
	return nil
}

func (p peers) Fire(ctx context.Context, e event.Event) error { return p.fire(ctx, &p.ofMasters, e) }

func (p peers) fire(ctx context.Context, room *allowance, e event.Event) error {
	// A bus without subscribers only checks the event.
	if err := event.NewBus(event.BusConfig{}).Forward(e); err != nil {
		return err
	}
	return p.keep(ctx, room, "event", new(payload.Builder).Text("tag", e.Tag).Optional("data", e.Data).Build(), lasting(eventLifetime))
}

func (p peers) Relay(ctx context.Context, e event.Event, stored bool) error {
	if stored {
		return nil
	}
	return p.fire(ctx, &p.ofMinions, e)
}

func (p peers) FireLocal(ctx context.Context, e event.Event) error {
	if id, _ := e.Data.Get("id").Text(); e.Tag == "salt/key" {
		if err := p.keys.adopt(ctx, id); err != nil {
			return err
		}
	}
	return p.Fire(ctx, e)
}

func (p peers) Run(ctx context.Context, bus *event.Bus, send func(context.Context, channel.Publication) error) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(p.life, stop)()
	var workers sync.WaitGroup
	workers.Go(func() { p.repeatAll(running, bus) })
	workers.Go(func() { p.reportGaps(running, bus) })
	for r, ok := p.outbox.next(running); ok; r, ok = p.outbox.next(running) {
		p.deliver(running, r, send)
	}
	if workers.Wait(); ctx.Err() != nil {
		return nil
	}
	return context.Cause(p.life)
}

// deliver gives a job up if NATS is restored, as minions that took its serial would drop the lower ones that follow.
func (p peers) deliver(ctx context.Context, r waiting, send func(context.Context, channel.Publication) error) {
	if r.reading.Err() != nil {
		return
	}
	defer func() {
		if r.reading.Err() == nil {
			p.progress.sent.raise(r.sequence)
		}
	}()
	pub := channel.Publication{Load: r.value.Get("load"), Readers: r.value.Get("readers").Strings(), Targeted: r.value.Get("targeted").Truthy()}
	p.outbox.sending.Store(r.sequence)
	patient, cancel := context.WithTimeout(ctx, publishLifetime)
	defer cancel()
	defer context.AfterFunc(r.reading, cancel)()
	// A second try has the same serial, so no minion takes it twice.
	if err := retry.DoIdempotent(patient, p.cfg.Retry, func(ctx context.Context) error { return send(ctx, pub) }); err != nil && ctx.Err() == nil {
		p.log.ErrorContext(ctx, "this member's minions miss a job", "jid", pub.Load.Get("jid").String(), "error", err)
	}
}

// repeatAll follows the jobs stream. After a restore its place there means nothing, so it starts again at the end.
func (p peers) repeatAll(ctx context.Context, bus *event.Bus) {
	restores := &p.progress.restores
	for after := p.history.joinedAt; ctx.Err() == nil; after = math.MaxUint64 {
		following, stop := context.WithCancel(ctx)
		next := restores.value.Load() + 1
		var watcher sync.WaitGroup
		watcher.Go(func() { _ = restores.await(following, next); stop() })
		p.history.follow(following, after, []string{"event", "job.*.return.*"}, func(ctx context.Context, r record) { p.repeat(ctx, bus, r) },
			func() { bus.Gap(errors.New("NATS has been restored to an earlier state")) })
		stop()
		if watcher.Wait(); p.life.Err() != nil {
			return
		}
	}
}

// repeat puts an event of the cluster, or that of a stored return, on this member's bus.
func (p peers) repeat(ctx context.Context, bus *event.Bus, r record) {
	e := event.Event{Data: r.value.Get("data")}
	if r.subject == "event" {
		e.Tag, _ = r.value.Get("tag").Text()
	} else if ret, err := job.ParseReturn(r.value); err == nil {
		p.jobs.keepOwn(ctx, ret)
		if r.value.Get("runner").Truthy() {
			return // a runner's result, which has an event of its own
		}
		e = event.Event{Tag: "salt/job/" + ret.JID + "/ret/" + ret.Minion, Data: r.value}
	}
	if e.Tag == "" {
		bus.Gap(errors.New("a record of the cluster cannot be read"))
	} else if err := bus.Deliver(ctx, e); err != nil && ctx.Err() == nil {
		p.log.WarnContext(ctx, "event dropped", "error", err)
	}
}

// reportGaps tells the bus when the member comes back after its events have expired.
func (p peers) reportGaps(ctx context.Context, bus *event.Bus) {
	confirmed := &p.progress.confirmed
	for last := confirmed.value.Load(); confirmed.await(ctx, last+uint64(time.Second)) == nil; {
		now := confirmed.value.Load()
		if away := time.Duration(now - last); away > eventLifetime/2 {
			bus.Gap(fmt.Errorf("NATS was out of reach for %v", away.Round(time.Second)))
		}
		last = now
	}
}

// outbox is the jobs that this member has yet to send. The state stream never waits for it:
// sending may wait for a rotation, which in turn waits for records that come later.
type outbox struct {
	sending atomic.Uint64
	filled  chan struct{}

	mu    sync.Mutex
	queue []waiting
	size  int
}

// waiting is a job, with the context in which it was read.
type waiting struct {
	record
	reading context.Context
}

func (o *outbox) add(ctx context.Context, log *slog.Logger, r record) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.size > maxOutbox {
		log.ErrorContext(ctx, "this member's minions miss a job: too many wait to be sent", "jid", r.value.Get("load").Get("jid").String())
		return
	}
	o.queue, o.size = append(o.queue, waiting{r, ctx}), o.size+len(r.value)
	select {
	case o.filled <- struct{}{}:
	default:
	}
}

func (o *outbox) next(ctx context.Context) (r waiting, ok bool) {
	for ctx.Err() == nil {
		o.mu.Lock()
		if ok = len(o.queue) > 0; ok {
			r, o.queue[0], o.queue = o.queue[0], waiting{}, o.queue[1:]
			o.size -= len(r.value)
		}
		o.mu.Unlock()
		if ok {
			return r, true
		}
		select {
		case <-o.filled:
		case <-ctx.Done():
		}
	}
	return waiting{}, false
}
