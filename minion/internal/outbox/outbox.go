// Package outbox holds a minion's returns until their masters acknowledge them.
package outbox

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/payload"
)

// ErrOverflow is minion.ErrOverflow.
var ErrOverflow = errors.New("too many returns are waiting for the master")

// heldBytes is what a waiting return costs beyond its load and its job's: mostly its goroutine.
const heldBytes = 8 << 10

// Outbox is safe for concurrent use.
type Outbox struct {
	// Limit is Jobs.HeldBytes.
	Limit   int
	Masters *masters.Set
	Host    *guest.Host
	// Sending outlasts the host's life a little.
	Sending context.Context
	// OnReturn is told of each return's fate.
	OnReturn func(load payload.Raw, err error)

	mu    sync.Mutex
	stats Stats
}

// Stats are those fields of minion.Stats.
type Stats struct {
	Held, HeldBytes int
	Returns, Lost   uint64
}

// Stats returns the counters.
func (o *Outbox) Stats() Stats {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stats
}

// A Return is on its way to one master.
type Return struct {
	Link *uplink.Link
	Load payload.Raw
	// Ballast is how many more bytes stay in use until it has arrived.
	Ballast int
	// Held is called once it has a place here.
	Held func()
}

// notice is the failed return that takes the place of one that cannot be delivered.
// It leaves out the arguments, which may be what is too large.
func notice(load payload.Raw, why error) payload.Raw {
	r, _ := job.ParseReturn(load)
	r.Value = payload.Text(fmt.Sprintf("ERROR: the job ran, but its return of %d bytes was not delivered: %v", len(load), why))
	r.Args, r.Retcode, r.Success, r.Out = payload.List(), 1, false, "nested"
	return r.Load()
}

// Deliver sends a return until it is acknowledged, and reports its fate.
func (o *Outbox) Deliver(r Return) {
	load := r.Load
	err := o.send(r, o.Limit, func(why error) payload.Raw { return notice(load, why) })
	o.mu.Lock()
	if err == nil {
		o.stats.Returns++
	} else {
		o.stats.Lost++
	}
	if o.mu.Unlock(); err != nil {
		lost, _ := job.ParseReturn(load)
		o.Host.Log.Error("return lost", "jid", lost.JID, "function", lost.Fun, "bytes", len(load), "error", err)
	}
	if o.OnReturn(load, err); errors.Is(err, ErrOverflow) {
		// Notices may pass the bound by a little. Beyond that, the report above is all that is left.
		r.Load = notice(load, err)
		_ = o.send(r, o.Limit+o.Limit/8+16*heldBytes, nil)
	}
}

// send holds a load within a limit. One that does not fit keeps its job's place, and is
// given up only if it would have to wait, so a master that answers loses nothing.
func (o *Outbox) send(r Return, limit int, notice func(error) payload.Raw) error {
	size, held := len(r.Load)+r.Ballast+heldBytes, false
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
		r.Held()
		return nil
	}
	_ = hold()
	parcel := uplink.Parcel{Cmd: message.Return{}.Command(), Load: r.Load, Insist: true, Notice: notice, Hold: hold}
	if o.Masters.Failover {
		parcel.Detour = o.Masters.FirstUp
	}
	reply, err := r.Link.Deliver(o.Host.Life, o.Sending, parcel)
	if held {
		o.mu.Lock()
		o.stats.Held, o.stats.HeldBytes = o.stats.Held-1, o.stats.HeldBytes-size
		o.mu.Unlock()
	}
	if why, isText := reply.Text(); isText {
		return fmt.Errorf("%w: %s answered %.200q", uplink.ErrRefused, r.Link.Addr(), why)
	} else if reply.Kind() == payload.KindBool && !reply.Truthy() {
		return fmt.Errorf("%w: %s wants a valid signature on it (set minion_sign_messages)", uplink.ErrRefused, r.Link.Addr())
	}
	return err
}
