package outbox

import (
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/payload"
)

// heldBytes is what a waiting return costs beyond its load and its job's: mostly its goroutine.
const heldBytes = 8 << 10

// A Job is one whose return is still to be made.
type Job struct {
	// JID is the minion's, also for a job of its own.
	JID   string
	Links []*uplink.Link
	// Load makes the return for an answer.
	Load func(message.Answer) payload.Raw
	// Ballast is how many more bytes stay in use until the return has arrived.
	Ballast int
	// Told is the call of Hooks.OnJob for this job, which Hooks.OnReturn follows.
	Told guest.Posted
	function.Notes

	notes []*file
}

// Expect sees to it that the job is reported after a crash.
func (o *Outbox) Expect(j *Job) {
	if j.NoCache || o.disk == nil {
		return
	}
	for _, l := range j.Links {
		j.notes = append(j.notes, o.disk.later(l, func() record {
			load := j.Load(function.Failure("ERROR: the minion ended before this job had, and does not run it again; it may have had an effect").Answer())
			return record{Kind: kindJob, Master: l.Addr(), JID: j.JID, Load: load}
		}))
	}
}

// Forget undoes [Outbox.Expect] for a job that has no return.
func (j *Job) Forget() {
	for _, note := range j.notes {
		note.remove()
	}
}

// Send gives a job's return its place in the order. It returns the work that delivers it to each master, and
// reports its fate. That calls held once the return has room here.
func (o *Outbox) Send(j *Job, a message.Answer, held func()) (deliveries []func()) {
	load := j.Load(a)
	for i, l := range j.Links {
		p := o.pack(l, j, load)
		deliveries = append(deliveries, func() {
			if j.Posted.Load() {
				o.awaitEvents(l)
			}
			if o.deliver(p, j, o.Limit, held); j.notes != nil {
				j.notes[i].remove()
			}
		})
	}
	return deliveries
}

func (o *Outbox) pack(l *uplink.Link, r *Job, load payload.Raw) parcel {
	p := parcel{link: l, load: load, place: l.Join()}
	if !r.NoCache {
		p.file = o.disk.later(l, func() record { return record{Kind: kindReturn, Master: l.Addr(), JID: r.JID, Load: load} })
	}
	return p
}

// notice is the failed return that takes the place of one that cannot be delivered.
// It leaves out the arguments, which may be what is too large.
func notice(load payload.Raw, why error) payload.Raw {
	r, _ := job.ParseReturn(load)
	r.Value = payload.Text(fmt.Sprintf("ERROR: the job ran, but its return of %d bytes was not delivered: %v", len(load), why))
	r.Args, r.Retcode, r.Success, r.Out = payload.List(), 1, false, "nested"
	return r.Load()
}

func (o *Outbox) deliver(p parcel, r *Job, limit int, held func()) {
	err := o.hold(p, r, limit, held, func(why error) payload.Raw { return notice(p.load, why) })
	if errors.Is(err, errKept) {
		return
	}
	o.mu.Lock()
	if err == nil {
		o.stats.Returns++
	} else {
		o.stats.Lost++
	}
	if o.mu.Unlock(); err != nil {
		lost, _ := job.ParseReturn(p.load)
		o.Host.Log.Error("return lost", "jid", r.JID, "function", lost.Fun, "bytes", len(p.load), "error", err)
	}
	if o.OnReturn(r, p.load, err); errors.Is(err, ErrOverflow) {
		// Notices may pass the bound by a little. Beyond that, the report above is all that is left.
		_ = o.hold(o.pack(p.link, r, notice(p.load, err)), r, limit+limit/8+16*heldBytes, held, nil)
	}
}

// hold keeps a load within a limit until it has arrived. One that does not fit keeps its job's
// place, and is given up only if it would have to wait, so a master that answers loses nothing.
func (o *Outbox) hold(p parcel, r *Job, limit int, hasRoom func(), notice func(error) payload.Raw) error {
	size, held := len(p.load)+r.Ballast+heldBytes, false
	hold := func() error {
		if held {
			return nil
		}
		o.mu.Lock()
		if held = o.stats.Held == 0 || o.stats.HeldBytes+size <= limit; held {
			o.stats.Held, o.stats.HeldBytes = o.stats.Held+1, o.stats.HeldBytes+size
		}
		if o.mu.Unlock(); !held {
			return ErrOverflow
		}
		hasRoom()
		return nil
	}
	_ = hold()
	reply, err := o.carry(p, uplink.Parcel{Cmd: message.Return{}.Command(), Insist: true, Notice: notice, Hold: hold})
	if held && !errors.Is(err, errKept) { // one on disk goes on counting
		o.mu.Lock()
		o.stats.Held, o.stats.HeldBytes = o.stats.Held-1, o.stats.HeldBytes-size
		o.mu.Unlock()
	}
	if why, isText := reply.Text(); isText {
		return fmt.Errorf("%w: %s answered %.200q", uplink.ErrRefused, p.link.Addr(), why)
	} else if reply.Kind() == payload.KindBool && !reply.Truthy() {
		return fmt.Errorf("%w: %s wants a valid signature on it (set minion_sign_messages)", uplink.ErrRefused, p.link.Addr())
	}
	return err
}
