package master

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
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

func (m *Master) serveEvent(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	ctx = context.WithoutCancel(ctx)
	batch := r.Load.Get("events")
	if batch.IsNil() {
		tag, _ := r.Load.Get("tag").Text()
		return m.fireAs(ctx, r.Minion, tag, r.Load)
	}
	pretag, _ := r.Load.Get("pretag").Text()
	forwarded := strings.HasPrefix(pretag, "syndic/")
	if forwarded && !m.isSyndic(r.Minion) {
		return m.refuseSyndic(ctx, r.Minion), nil
	}
	var refusal payload.Raw
	for item := range batch.Items() {
		tag, _ := item.Get("tag").Text()
		data := item.Get("data")
		if data == nil {
			data = item
		} else if data.Kind() != payload.KindMap {
			data = new(payload.Builder).Raw("data", data).Build()
		}
		if forwarded {
			if err := m.fireForwarded(ctx, r.Minion, event.Redact(event.Event{Tag: tag, Data: data})); err != nil {
				return nil, err
			}
		} else if why, err := m.fireAs(ctx, r.Minion, tag, stamp(data, r.Minion)); err != nil {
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
func withoutID(data payload.Raw) *payload.Builder {
	rest := new(payload.Builder).Grow(len(data) + 64)
	for key, value := range data.Fields() {
		if name, _ := key.Bytes(); string(name) != "id" && key.Kind() != payload.KindExt {
			rest.Entry(key, value)
		}
	}
	return rest
}

// fireAs fires a minion's event, whose data has its proven id, or returns why not.
func (m *Master) fireAs(ctx context.Context, id, tag string, data payload.Raw) (refusal payload.Raw, err error) {
	owner, open := tagOwner(tag)
	if tag == "" || !open || owner != "" && owner != id || strings.HasPrefix(tag, "syndic/") && !m.isSyndic(id) {
		m.log.WarnContext(ctx, "event dropped: its tag belongs to the master or to another minion", "minion", id, "tag", tag[:min(len(tag), 200)])
		return payload.Text("the tag belongs to the master or to another minion"), nil
	}
	if err = m.Fire(ctx, event.Event{Tag: tag, Data: data}); errors.Is(err, event.ErrInvalid) {
		m.log.WarnContext(ctx, "event dropped", "minion", id, "error", err)
		return payload.Text(err.Error()), nil
	}
	return nil, err
}

// fireForwarded fires an event of a lower master under the syndic's prefix. An event
// that a minion down there could have sent here itself also keeps its own tag.
func (m *Master) fireForwarded(ctx context.Context, syndic string, e event.Event) error {
	id, named := e.Data.Get("id").Text()
	owner, open := tagOwner(e.Tag)
	for _, claimed := range []string{id, owner} {
		if claimed == "" {
			continue
		}
		// The salt command takes any event of its job that has an id and a value for a return.
		if allowed, err := m.speaksFor(ctx, syndic, claimed); err != nil {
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
	if err := m.expectLower(ctx, syndic, jid, e.Data.Get("minions")); err != nil {
		return err
	}
	m.fire(ctx, "syndic/"+syndic+"/"+e.Tag, e.Data)
	if open && e.Tag != "" {
		m.fire(ctx, e.Tag, e.Data)
	}
	return nil
}
