package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/queue"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/payload"
)

// eventBytes is what a queued event costs beyond its load: a block of the disk.
const eventBytes = 4 << 10

// events are those for one master. They are sent one at a time, to keep their order.
type events struct {
	queue.Queue[*parcel]
	// sender is nil unless they are being sent. The outbox's mutex guards it, and kept.
	sender guest.Done
	// kept is the size of those that wait on disk for the next start.
	kept int
}

// Size is what a queued event costs.
func (p *parcel) Size() int { return len(p.load) + eventBytes }

// Post queues an event for the master that the work under ctx is for, or else for each. It fails if none has room for it.
func (o *Outbox) Post(ctx context.Context, e message.Event) error {
	load, err := message.Encode(e)
	if err = cmp.Or(err, context.Cause(o.Host.Life)); err != nil {
		return err
	}
	if o.Masters.Local != nil {
		return masters.ErrNone
	}
	load = message.Traced(ctx, load)
	links, notes := o.Masters.All(), function.ScopeOf(ctx).Notes
	if own := o.Masters.Own(ctx); own != nil {
		links = []*uplink.Link{own}
	}
	if notes != nil {
		notes.Posted.Store(true)
	}
	queued := false
	for _, l := range links {
		// Each master has its share, so that one which is gone takes no room from the others.
		if o.enqueue(l, load, o.Limit/2/len(o.Masters.All()), func() *file {
			if notes != nil && notes.NoCache {
				return nil
			}
			return o.disk.later(l, func() record { return record{Kind: kindEvent, Master: l.Addr(), Load: load} })
		}) {
			queued = true
		} else {
			o.Host.Log.ErrorContext(ctx, "an event is lost, as too many are waiting for the master", "master", l.Addr(), "tag", e.Tag)
		}
	}
	if !queued {
		return ErrOverflow
	}
	return nil
}

// enqueue reports whether there was room. It takes the places in the queue, in the link's line and on disk
// under one lock: an event that was ahead in one and behind in another would wait for itself.
func (o *Outbox) enqueue(l *uplink.Link, load payload.Raw, limit int, file func() *file) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.events == nil {
		o.events = map[*uplink.Link]*events{}
	}
	q, p := cmp.Or(o.events[l], new(events)), &parcel{link: l, load: load}
	if o.events[l] = q; q.kept > limit || !q.Add(p, limit-q.kept) {
		return false
	}
	p.place, p.file, o.stats.Posted = l.Join(), file(), o.stats.Posted+1
	o.drain(q)
	return true
}

// drain starts a sender if there is none. It needs o.mu.
func (o *Outbox) drain(q *events) {
	if q.sender != nil || !o.started {
		return
	}
	q.sender = o.Host.Crew.Go(func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for q.Bytes() > 0 {
			p := q.Entries()[0]
			o.mu.Unlock()
			reply, err := o.carry(*p, uplink.Parcel{Cmd: message.Event{}.Command()})
			if why, refused := reply.Text(); refused {
				err = fmt.Errorf("the master refused it: %.200s", cmp.Or(why, "see its log"))
			}
			if err != nil && !errors.Is(err, errKept) {
				o.Host.Log.Error("an event is lost", "master", p.link.Addr(), "error", err)
			}
			if o.mu.Lock(); errors.Is(err, errKept) {
				q.kept += p.Size()
			}
			q.Remove(0, 1)
			o.stats.Posted--
		}
		q.sender = nil
	})
}

// awaitEvents gives the queued events a moment to go first.
func (o *Outbox) awaitEvents(l *uplink.Link) {
	o.mu.Lock()
	sender := cmp.Or(o.events[l], new(events)).sender
	o.mu.Unlock()
	sender.Within(grace / 2)
}
