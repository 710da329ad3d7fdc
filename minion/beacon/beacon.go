package beacon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// guestTime bounds a beacon's start, and each of its checks.
const guestTime = time.Minute

// batchSize is the most events in one request.
const batchSize = 512

var errSilent = errors.New("no answer")

// A beacon is one that is configured.
type beacon struct {
	setup
	name   string
	config payload.Raw
	stop   context.CancelFunc
	// refusal says why it does not run.
	refusal atomic.Pointer[error]
}

// start gives the beacon a context of its own, which outlasts the call and ends with ctx.
func (s setup) start(ctx context.Context, lane *guest.Lane, m *minion.Minion) (Check, error) {
	check, err := guest.Call(ctx, lane, func(context.Context) (Check, error) { return s.kind.start(ctx, m, s.items) })
	if check == nil && err == nil {
		err = errors.New("its start has returned no check")
	}
	return check, err
}

// lane returns one that is not kept, as beacons come and go.
func lane(host *guest.Host, name string) *guest.Lane {
	return (&guest.Host{Life: host.Life, Log: host.Log, Unavailable: errSilent}).Lane("the beacon "+name, 1, guestTime)
}

// validate starts a beacon, and ends it at once.
func (w *watcher) validate(host *guest.Host, name string, config payload.Raw) error {
	s, err := w.parse(name, config)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(host.Life)
	defer stop()
	_, err = s.start(ctx, lane(host, name), w.minion)
	return err
}

func (w *watcher) launch(ctx context.Context, name string, config payload.Raw) *beacon {
	b := &beacon{name: name, config: config}
	ctx, b.stop = context.WithCancel(ctx)
	var err error
	if b.setup, err = w.parse(name, config); err != nil {
		b.refusal.Store(&err)
	} else if b.enabled {
		w.parts.Host.Crew.Go(func() {
			if err := w.watch(ctx, b); err != nil && ctx.Err() == nil {
				b.refusal.Store(&err)
				w.poke()
			}
		})
	}
	return b
}

// watch returns the error of a start. During a run of states it may end the beacon, so that nothing of that is told later.
func (w *watcher) watch(ctx context.Context, b *beacon) error {
	calls := lane(w.parts.Host, b.name)
	for {
		life, end := context.WithCancel(ctx)
		check, err := b.start(life, calls, w.minion)
		done := err != nil || w.repeat(life, b, calls, check)
		if end(); done {
			return err
		}
		for w.inStateRun() {
			if function.Sleep(ctx, w.tick) != nil {
				return nil
			}
		}
	}
}

func (w *watcher) inStateRun() bool {
	return w.parts.Jobs.Runs(func(call job.Call) bool { return strings.HasPrefix(call.Fun, "state.") })
}

// repeat checks until the beacon is done, or has to pause.
func (w *watcher) repeat(ctx context.Context, b *beacon, calls *guest.Lane, check Check) (done bool) {
	ticks := time.NewTicker(b.interval)
	defer ticks.Stop()
	for failure := ""; ; {
		select {
		case <-ticks.C:
		case <-ctx.Done():
			return true
		}
		if b.notInState && w.inStateRun() {
			return false
		}
		batch, err := guest.Call(ctx, calls, func(ctx context.Context) (message.Batch, error) {
			events, err := check(ctx)
			if err != nil {
				return nil, err
			}
			return w.encode(b.name, events)
		})
		switch {
		case ctx.Err() != nil:
			return true
		case err == nil:
			failure = ""
		case err.Error() != failure: // one that lasts is told once
			failure = err.Error()
			w.parts.Host.Log.ErrorContext(ctx, "a beacon has failed", "beacon", b.name, "error", err)
			batch, _ = w.encode(b.name, []Event{{Data: map[string]string{"error": failure}}})
		}
		for part := range slices.Chunk(batch, batchSize) {
			_ = w.parts.Outbox.Post(ctx, message.Event{Batch: part}) // it logs an overflow
		}
		if b.once && err == nil {
			_ = w.switchOne(b.name, false) // the pillar's cannot be changed, and only ends
			return true
		}
	}
}

func (w *watcher) encode(name string, events []Event) (batch message.Batch, _ error) {
	id := w.minion.ID()
	for _, e := range events {
		data, err := payload.Marshal(e.Data)
		if err != nil || !data.IsNil() && data.Kind() != payload.KindMap {
			return nil, cmp.Or(err, errors.New("an event's data is not a map or a struct"))
		} else if data.Get("id") == nil {
			data = values.With(data, "id", payload.Text(id))
		}
		batch = append(batch, message.Batched{Tag: "salt/beacon/" + id + "/" + name + "/" + e.Tag, Data: data})
	}
	return batch, nil
}
