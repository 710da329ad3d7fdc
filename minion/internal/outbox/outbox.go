// Package outbox holds a minion's returns and queued events until their masters acknowledge
// them. What has to wait is also written to disk, so that it outlasts the process.
package outbox

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// ErrOverflow is minion.ErrOverflow.
var ErrOverflow = errors.New("too many returns or events are waiting for the master")

// Outbox is safe for concurrent use.
type Outbox struct {
	// Limit is Jobs.HeldBytes.
	Limit   int
	Masters *masters.Set
	Host    *guest.Host
	// Sending outlasts the host's life a little.
	Sending context.Context
	// OnReturn is told of each return's fate.
	OnReturn func(j *Job, load payload.Raw, err error)

	disk     *disk // may be nil
	restored []func()

	mu      sync.Mutex
	started bool
	stats   Stats
	events  map[*uplink.Link]*events
}

// Stats are those fields of minion.Stats.
type Stats struct {
	Held, HeldBytes, Posted int
	Returns, Lost           uint64
}

// Stats returns the counters.
func (o *Outbox) Stats() Stats {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stats
}

// Open gives the outbox a folder, which is made when it is first needed. It returns the jids of the jobs that are in there.
func (o *Outbox) Open(dir string) (jids []string, _ error) {
	o.disk = &disk{dir: dir, host: o.Host, writing: make(gate.Gate, 4), syncing: make(gate.Gate, 1)}
	all, err := o.disk.read()
	if err != nil {
		return nil, fmt.Errorf("the outbox: %w", err)
	}
	returned, cutShort := map[string]bool{}, []saved{}
	for _, s := range all {
		if s.Kind == kindJob {
			cutShort = append(cutShort, s)
		} else if o.restore(s); s.Kind == kindReturn {
			returned[s.JID], jids = true, append(jids, s.JID)
		}
	}
	for _, s := range cutShort {
		if returned[s.JID] {
			s.remove()
		} else {
			o.restore(s)
			jids = append(jids, s.JID)
		}
	}
	return jids, nil
}

// restore takes the first master for one that is no longer configured, as its address may have changed.
func (o *Outbox) restore(s saved) {
	l := o.Masters.Links[max(0, slices.IndexFunc(o.Masters.Links, func(l *uplink.Link) bool { return l.Addr() == s.Master }))]
	if s.Kind == kindEvent {
		o.enqueue(l, s.Load, math.MaxInt, func() *file { return s.file })
		return
	}
	p := parcel{link: l, load: s.Load, place: l.Join(), file: s.file}
	o.restored = append(o.restored, func() { o.deliver(p, &Job{JID: s.JID}, math.MaxInt, func() {}) })
}

// Start sends what [Outbox.Open] has found, and what has been posted since.
func (o *Outbox) Start() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, deliver := range o.restored {
		o.Host.Crew.Go(deliver)
	}
	o.restored, o.started = nil, true
	for _, q := range o.events {
		o.drain(q)
	}
}

// A parcel is a load on its way to one master.
type parcel struct {
	link  *uplink.Link
	load  payload.Raw
	place *uplink.Place
	file  *file
}

// errKept is the outcome for a parcel that waits on disk for the next start.
var errKept = errors.New("kept")

// carry returns the master's reply. A parcel that fails through no fault of its own stays on disk, unless the retry policy has given it up.
func (o *Outbox) carry(p parcel, how uplink.Parcel) (payload.Raw, error) {
	if how.Load, how.Place = p.load, p.place; o.Masters.Failover {
		how.Detour = o.Masters.FirstUp
	}
	reply, err := p.link.Deliver(o.Host.Life, o.Sending, how)
	blameless := err != nil && !errors.Is(err, uplink.ErrRefused) && !errors.Is(err, ErrOverflow)
	if blameless && (o.Host.Life.Err() != nil || retry.Classify(err) == retry.Permanent) && p.file.write() {
		return nil, errKept
	}
	p.file.remove()
	return reply, err
}
