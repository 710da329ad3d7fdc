package minion

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Why no master has a return, as [Hooks.OnReturn] is told. The master gets a failed
// return with the same words instead, if there is room to hold that.
var (
	// ErrRefused means that the return is too large for the master or the transport, or that the master cannot read it.
	ErrRefused = uplink.ErrRefused
	// ErrOverflow means that [Jobs.HeldBytes] of returns were waiting for the master already.
	ErrOverflow = errors.New("too many returns are waiting for the master")
)

// heldBytes is what a waiting return costs beyond its load and its job's: mostly its goroutine.
const heldBytes = 8 << 10

func (m *Minion) returnLoad(t *task, o outcome) payload.Raw {
	load := new(payload.Builder).Grow(len(o.value)+len(t.Raw)+128).Text("id", m.cfg.ID).
		Raw("success", o.success).Raw("return", o.value).Raw("retcode", o.retcode).Text("jid", t.JID)
	for key, value := range t.Raw.Fields() {
		switch name, _ := key.Bytes(); string(name) {
		case "fun", "user", "master_id", "metadata":
			load.Entry(key, value)
		case "arg":
			load.Raw("fun_args", value)
		}
	}
	if o.out != "" {
		load.Text("out", o.out)
	}
	return load.Text("_stamp", time.Now().UTC().Format("2006-01-02T15:04:05.000000")).Build()
}

// notice is the failed return that takes the place of one that cannot be delivered.
// It leaves out the arguments, which may be what is too large.
func (m *Minion) notice(t *task, size int, why error) payload.Raw {
	text := fmt.Sprintf("ERROR: the job ran, but its return of %d bytes was not delivered: %v", size, why)
	return new(payload.Builder).Copy(m.returnLoad(t, failure(text)), "fun_args").Raw("fun_args", payload.List()).Build()
}

// deliver sends a job's return until it is acknowledged, and reports its fate.
func (m *Minion) deliver(t *task, o outcome) {
	load := m.returnLoad(t, o)
	size := len(load)
	err := m.send(t, load, m.cfg.Jobs.HeldBytes, func(why error) payload.Raw { return m.notice(t, size, why) })
	m.mu.Lock()
	if err == nil {
		m.stats.Returns++
	} else {
		m.stats.Lost++
	}
	m.mu.Unlock()
	if err != nil {
		m.log.ErrorContext(t.ctx, "return lost", "jid", t.JID, "function", t.Calls[0].Fun, "bytes", size, "error", err)
	}
	if f := m.cfg.Hooks.OnReturn; f != nil {
		r, _ := job.ParseReturn(load)
		m.onReturn.post("Hooks.OnReturn", size, func(ctx context.Context) { f(ctx, r, err) })
	}
	if errors.Is(err, ErrOverflow) {
		// Notices may pass the bound by a little. Beyond that, the report above is all that is left.
		_ = m.send(t, m.notice(t, size, err), m.cfg.Jobs.HeldBytes+m.cfg.Jobs.HeldBytes/8+16*heldBytes, nil)
	}
}

// send holds a load within a limit. One that does not fit keeps its job's place, and is
// given up only if it would have to wait, so a master that answers loses nothing.
func (m *Minion) send(t *task, load payload.Raw, limit int, notice func(error) payload.Raw) error {
	size, held := len(load)+len(t.Raw)+heldBytes, false
	hold := func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if held {
			return nil
		}
		if m.stats.Held > 0 && m.stats.HeldBytes+size > limit {
			return ErrOverflow
		}
		held, m.stats.Held, m.stats.HeldBytes = true, m.stats.Held+1, m.stats.HeldBytes+size
		m.vacate(t)
		return nil
	}
	_ = hold()
	parcel := uplink.Parcel{Cmd: "_return", Load: load, Insist: true, Notice: notice, Hold: hold}
	if m.cfg.Failover {
		parcel.Detour = m.firstUp
	}
	reply, err := t.link.Deliver(m.running, m.sending, parcel)
	if held {
		m.mu.Lock()
		m.stats.Held, m.stats.HeldBytes = m.stats.Held-1, m.stats.HeldBytes-size
		m.mu.Unlock()
	}
	if why, isText := reply.Text(); isText {
		return fmt.Errorf("%w: %s answered %.200q", ErrRefused, t.link.Addr(), why)
	} else if reply.Kind() == payload.KindBool && !reply.Truthy() {
		return fmt.Errorf("%w: %s wants a valid signature on it (set minion_sign_messages)", ErrRefused, t.link.Addr())
	}
	return err
}
