package syndic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// One request carries what has queued up while the last was under way, up to these bounds.
const (
	batchBytes = 1 << 20
	batchItems = 256
)

// cacheWait bounds the reading of one return from the lower master's job cache.
const cacheWait = 30 * time.Second

var errNotStored = errors.New("the lower master's job cache lacks it")

// sender empties the backlog of one upper master, in order.
type sender struct {
	*Syndic
	upper int
	// cached is the last job that was looked up in the lower master's cache.
	cached job.Index
}

// run goes on after ctx has ended for as long as the master takes what is left.
func (s *sender) run(ctx, sending context.Context) {
	backlog := s.backlogs[s.upper]
	for {
		waiting := backlog.Await(ctx)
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
		if backlog.Remove(0, len(batch)); len(batch) == len(waiting) {
			s.cached = job.Index{}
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
		if size > batchBytes/2 && (it.data == nil || it.trimmed) { // it might be read in vain
			break
		} else if it.data == nil || it.trimmed {
			it.data = s.fromCache(ctx, it)
		}
		if size += it.Size(); size > batchBytes && len(batch) > 0 {
			break
		}
		batch = append(batch, it)
	}
	return batch
}

func (s *sender) fromCache(ctx context.Context, it item) payload.Raw {
	var r job.Return
	// The cache may fail for a while, and Salt fires a return before it stores it.
	patient, cancel := context.WithTimeout(ctx, cacheWait)
	defer cancel()
	err := retry.DoIdempotent(patient, s.cfg.Retry, func(ctx context.Context) (err error) {
		if _, listed := slices.BinarySearch(s.cached.Returned, it.minion); !listed || s.cached.Job.JID != it.jid {
			s.cached, err = job.IndexOf(ctx, s.lower, it.jid)
			s.cached.Job.JID = it.jid
		}
		if _, listed := slices.BinarySearch(s.cached.Returned, it.minion); listed {
			r, err = s.cached.Read(ctx, it.minion)
		} else if err == nil && time.Since(it.queued) < time.Second {
			err = errNotStored
		} else if err == nil {
			err = retry.Mark(errNotStored, retry.Permanent)
		}
		return err
	})
	switch {
	case err == nil && it.trimmed:
		return payload.Overlay(it.data, new(payload.Builder).Raw("return", r.Value).Build())
	case err == nil:
		return cachedLoad(s.cached.Job, r)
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
	parcel := uplink.Parcel{Cmd: message.SyndicReturn{}.Command(), Insist: true}
	if batch[0].tag != "" {
		parcel, counter = uplink.Parcel{Cmd: message.Event{}.Command(), Load: s.eventsLoad(batch)}, &s.events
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
	events := make(message.Batch, len(batch))
	for i, it := range batch {
		events[i] = message.Batched{Tag: it.tag, Data: it.data}
	}
	load, _ := message.Encode(message.Event{Prefix: message.Name("syndic/" + s.cfg.ID), Batch: events}) // its parts are encoded
	return load
}

func (s *sender) returnsLoad(batch []item) payload.Raw {
	jobs := make([]message.LowerJob, len(batch))
	for i, it := range batch {
		fields := new(payload.Builder).Copy(it.data, "cmd", "id", "jid", "ts", "tok", "sig", "nonce", "_stamp").Build()
		jobs[i] = message.LowerJob{Syndic: s.cfg.ID, JID: it.jid, Fun: it.data.Get("fun"), Record: it.record, Returns: new(payload.Builder).Raw(it.minion, fields).Build()}
	}
	load, _ := message.Encode(message.SyndicReturn{Jobs: jobs}) // its parts are encoded
	return load
}
