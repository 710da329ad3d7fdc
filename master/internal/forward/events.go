// Package forward takes the events of minions, and the returns and events that syndics pass on from below.
// It lets nobody speak for the master or for another minion.
package forward

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// tagOwner says who may use a tag: anyone, one minion, or only the master.
func tagOwner(tag string) (minion string, open bool) {
	parts := append(strings.SplitN(tag, "/", 7), "", "", "", "", "", "")
	switch parts[0] {
	case "salt":
	case "syndic":
		return parts[1], parts[1] != ""
	case "minion", "resource":
		return "", parts[1] != "refresh"
	case "key", "new_job", "rotate_aes_key", "cluster", "saltwire", "fire_master":
		return "", false
	default:
		_, isJID := job.IDTime(tag)
		return "", !isJID && !strings.HasPrefix(tag, "__")
	}
	switch parts[1] {
	case "minion", "beacon", "syndic":
		return parts[2], parts[2] != ""
	case "state_result":
		return parts[3], parts[3] != ""
	case "job":
		return parts[4], parts[4] != "" && (parts[3] == "start" && parts[5] == "" || parts[3] == "prog" && parts[6] == "")
	}
	return "", !slices.Contains([]string{
		"auth", "batch", "cloud", "cluster", "event", "fileserver", "key", "master", "netapi",
		"presence", "queue", "reactor", "reactors", "run", "runner", "stats", "wheel",
	}, parts[1])
}

// Config is what the service needs of its master.
type Config struct {
	// Syndics are the ids that may speak for others.
	Syndics  []string
	Keys     *auth.Keys
	Jobs     store.Jobs
	CacheDir string
	// Fire and TakeReturn may hold their caller back.
	Fire       func(context.Context, event.Event) error
	TakeReturn func(context.Context, job.Return) error
	Log        *slog.Logger
}

type service struct {
	Config
	marked sync.Map // the syndics that have their file
}

// Serve adds the routes.
func Serve(routes map[string]channel.Route, cfg Config) {
	s := &service{Config: cfg}
	channel.Serve(routes, s.serveEvent)
	channel.Serve(routes, s.serveSyndicReturn)
}

func (s *service) serveEvent(ctx context.Context, minion string, q message.Event) (refusal payload.Raw, err error) {
	ctx = context.WithoutCancel(ctx)
	if q.Batch == nil {
		return s.fireAs(ctx, minion, q.Tag, q.Load)
	}
	forwarded := strings.HasPrefix(string(q.Prefix), "syndic/")
	if forwarded && !s.isSyndic(minion) {
		return s.refuseSyndic(ctx, minion), nil
	}
	for _, e := range q.Batch {
		if e.Data == nil {
			e.Data = e.Load
		} else if e.Data.Kind() != payload.KindMap {
			e.Data = new(payload.Builder).Raw("data", e.Data).Build()
		}
		if forwarded {
			if err := s.fireForwarded(ctx, minion, event.Redact(event.Event{Tag: e.Tag, Data: e.Data})); err != nil {
				return nil, err
			}
		} else if why, err := s.fireAs(ctx, minion, e.Tag, stamp(e.Data, minion)); err != nil {
			return nil, err
		} else if why != nil {
			refusal = why
		}
	}
	return refusal, nil
}

// stamp makes id the only id in data.
func stamp(data payload.Raw, id string) payload.Raw { return withoutID(data).Text("id", id).Build() }

// withoutID also drops keys that are extensions, as Python reads some of them as text.
func withoutID(data payload.Raw, others ...string) *payload.Builder {
	rest := new(payload.Builder).Grow(len(data) + 256)
	for key, value := range data.Fields() {
		if name, _ := key.Bytes(); string(name) != "id" && !slices.Contains(others, string(name)) && key.Kind() != payload.KindExt {
			rest.Entry(key, value)
		}
	}
	return rest
}

// fireAs fires a minion's event, whose data has its proven id, or returns why not.
func (s *service) fireAs(ctx context.Context, id, tag string, data payload.Raw) (refusal payload.Raw, err error) {
	owner, open := tagOwner(tag)
	if tag == "" || !open || owner != "" && owner != id || strings.HasPrefix(tag, "syndic/") && !s.isSyndic(id) {
		s.Log.WarnContext(ctx, "event dropped: its tag belongs to the master or to another minion", "minion", id, "tag", tag[:min(len(tag), 200)])
		return payload.Text("the tag belongs to the master or to another minion"), nil
	}
	return s.fire(ctx, id, event.Event{Tag: tag, Data: data})
}

// fire takes an event that the bus cannot carry for a reason to refuse, and not for a failure.
func (s *service) fire(ctx context.Context, id string, e event.Event) (refusal payload.Raw, err error) {
	if err = s.Fire(ctx, e); errors.Is(err, event.ErrInvalid) {
		s.Log.WarnContext(ctx, "event dropped", "minion", id, "error", err)
		return payload.Text(err.Error()), nil
	}
	return nil, err
}

// fireForwarded fires an event of a lower master under the syndic's prefix. An event
// that a minion down there could have sent here itself also keeps its own tag.
func (s *service) fireForwarded(ctx context.Context, syndic string, e event.Event) error {
	id, named := e.Data.Get("id").Text()
	owner, open := tagOwner(e.Tag)
	for _, claimed := range []string{id, owner} {
		if claimed == "" {
			continue
		}
		// The salt command takes any event of its job that has an id and a value for a return.
		if allowed, err := s.speaksFor(ctx, syndic, claimed); err != nil {
			return err
		} else if open = open && allowed; !allowed && e.Data.Get("return") != nil {
			return nil
		}
	}
	if named {
		e.Data = stamp(e.Data, id)
	} else {
		e.Data = withoutID(e.Data).Build()
	}
	jid, _ := e.Data.Get("jid").Text()
	if err := s.expectLower(ctx, syndic, jid, e.Data.Get("minions")); err != nil {
		return err
	}
	_, err := s.fire(ctx, syndic, event.Event{Tag: "syndic/" + syndic + "/" + e.Tag, Data: e.Data})
	if err == nil && open && e.Tag != "" {
		_, err = s.fire(ctx, syndic, e)
	}
	return err
}
