package syndic

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// One request carries what has queued up while the last was under way, up to these bounds.
const (
	batchBytes = 1 << 20
	batchItems = 256
)

// sender empties the backlog of one upper master, in order.
type sender struct {
	*Syndic
	upper int
	// cached is the last job that was read from the lower master's cache.
	cached job.Record
}

// run goes on after ctx has ended for as long as the master takes what is left.
func (s *sender) run(ctx, sending context.Context) {
	backlog := s.backlogs[s.upper]
	for {
		waiting := backlog.peek(ctx)
		if len(waiting) == 0 {
			return
		}
		batch := s.batch(sending, waiting)
		if err := s.send(ctx, sending, batch); err != nil && ctx.Err() != nil {
			s.lose(ctx, "backlog", len(waiting), err, "master", s.links[s.upper].Addr())
			return
		} else if err != nil {
			s.lose(ctx, "batch", len(batch), err, "master", s.links[s.upper].Addr())
		}
		if backlog.remove(len(batch)); len(batch) == len(waiting) {
			s.cached = job.Record{}
		}
	}
}

// batch returns the first items that are of one kind, with their data.
func (s *sender) batch(ctx context.Context, waiting []item) (batch []item) {
	size := 0
	for _, it := range waiting[:min(len(waiting), batchItems)] {
		if (it.tag == "") != (waiting[0].tag == "") {
			break
		}
		if it.data == nil || it.trimmed {
			it.data = s.fromCache(ctx, it)
		}
		if size += it.size(); size > batchBytes && len(batch) > 0 {
			break
		}
		batch = append(batch, it)
	}
	return batch
}

func (s *sender) fromCache(ctx context.Context, it item) payload.Raw {
	find := func() int {
		return slices.IndexFunc(s.cached.Returns, func(r job.Return) bool { return r.Minion == it.minion && r.JID == it.jid })
	}
	err := errors.New("the lower master's job cache lacks it")
	if find() < 0 {
		var lookupErr error
		s.cached, lookupErr = s.lower.Lookup(ctx, it.jid)
		err = errors.Join(err, lookupErr)
	}
	switch i := find(); {
	case i >= 0 && it.trimmed:
		return new(payload.Builder).Copy(it.data, "return").Raw("return", s.cached.Returns[i].Value).Build()
	case i >= 0:
		return cachedLoad(s.cached.Job, s.cached.Returns[i])
	case it.trimmed:
		return it.data
	}
	s.lose(ctx, "return", 1, err, "jid", it.jid, "minion", it.minion)
	return s.notice(it, err)
}

// notice is the failed return that takes the place of one that cannot be passed on.
func (s *sender) notice(it item, why error) payload.Raw {
	return new(payload.Builder).Text("return", fmt.Sprintf("ERROR: the job ran, but the syndic %s could not pass on its return: %v", s.cfg.ID, why)).
		Int("retcode", 1).Bool("success", false).Optional("fun", it.data.Get("fun")).Build()
}

// send delivers a batch. If the master cannot take it, it finds the items that are the cause.
func (s *sender) send(ctx, sending context.Context, batch []item) error {
	link, counter := s.links[s.upper], &s.returns
	parcel := uplink.Parcel{Cmd: "_syndic_return", Insist: true}
	if batch[0].tag != "" {
		parcel, counter = uplink.Parcel{Cmd: "_minion_event", Load: s.eventsLoad(batch)}, &s.events
	} else if parcel.Load = s.returnsLoad(batch); len(batch) == 1 {
		parcel.Notice = func(why error) payload.Raw {
			return s.returnsLoad([]item{{jid: batch[0].jid, minion: batch[0].minion, data: s.notice(batch[0], why)}})
		}
	}
	reply, err := link.Deliver(ctx, sending, parcel)
	why, refused := reply.Text()
	switch {
	case refused:
		s.lose(ctx, "batch", len(batch), fmt.Errorf("%s answered %q", link.Addr(), why))
	case err == nil:
		counter.Add(uint64(len(batch)))
	case !errors.Is(err, uplink.ErrRefused):
		return err
	case len(batch) == 1:
		s.lose(ctx, "event or return", 1, err, "tag", batch[0].tag, "jid", batch[0].jid, "minion", batch[0].minion)
	default:
		half := len(batch) / 2
		return errors.Join(s.send(ctx, sending, batch[:half]), s.send(ctx, sending, batch[half:]))
	}
	return nil
}

func (s *sender) eventsLoad(batch []item) payload.Raw {
	events := make([]payload.Raw, len(batch))
	for i, it := range batch {
		events[i] = new(payload.Builder).Raw("data", it.data).Text("tag", it.tag).Build()
	}
	return new(payload.Builder).Text("pretag", "syndic/"+s.cfg.ID).Raw("events", payload.List(events...)).Build()
}

func (s *sender) returnsLoad(batch []item) payload.Raw {
	entries := make([]payload.Raw, len(batch))
	for i, it := range batch {
		fields := new(payload.Builder).Copy(it.data, "cmd", "id", "jid", "ts", "tok", "sig", "nonce", "_stamp").Build()
		entries[i] = new(payload.Builder).Text("id", s.cfg.ID).Text("jid", it.jid).Optional("fun", it.data.Get("fun")).
			Optional("load", it.record).Raw("return", new(payload.Builder).Raw(it.minion, fields).Build()).Build()
	}
	return new(payload.Builder).Raw("load", payload.List(entries...)).Build()
}
