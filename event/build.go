package event

import (
	"fmt"
	"strings"
	"time"

	"github.com/saltwire/saltwire/payload"
)

// Build is the reverse of [Parse]: it makes the event that Salt would fire for one of this
// package's types. It ignores the embedded Event, but for a [Beacon]'s Data. Any other
// value, such as a plain [Event], is returned as it is.
func Build(t Typed) Event {
	var data payload.Builder
	fromMinion := func(tag, id string, value payload.Raw) Event {
		return Event{tag, data.Text("id", id).Text("cmd", "_minion_event").Raw("pretag", nil).Raw("data", value).Text("tag", tag).Build()}
	}
	switch t := t.(type) {
	case JobNew:
		tag := "salt/job/" + t.Job.JID + "/new"
		if t.Syndic != "" {
			tag = "syndic/" + t.Syndic + "/" + tag
		}
		t.Job.Raw = nil // the event has none of the job's options
		return Event{tag, data.Copy(t.Job.Load(), "delimiter").Raw("minions", payload.Texts(t.Minions)).Raw("missing", payload.Texts(t.Missing)).Build()}
	case JobReturn:
		return Event{"salt/job/" + t.Return.JID + "/ret/" + t.Return.Minion, t.Return.Load()}
	case Auth:
		data.Grow(len(t.PublicKey)+100).Bool("result", t.Accepted || t.Action == ActionPend).Text("act", string(t.Action))
		return Event{"salt/auth", data.Text("id", t.Minion).Text("pub", t.PublicKey).Build()}
	case Key:
		if data.Bool("result", true).Text("act", string(t.Action)).Text("id", t.Minion); t.PublicKey != "" {
			data.Text("pub", t.PublicKey)
		}
		return Event{"salt/key", data.Build()}
	case Presence:
		if t.Change {
			return Event{"salt/presence/change", data.Raw("new", payload.Texts(t.New)).Raw("lost", payload.Texts(t.Lost)).Build()}
		}
		return Event{"salt/presence/present", data.Raw("present", payload.Texts(t.Present)).Build()}
	case Runner:
		return t.build()
	case Beacon:
		return Event{"salt/beacon/" + t.Minion + "/" + t.Name + "/" + t.Suffix, data.Copy(t.Data, "id").Text("id", t.Minion).Build()}
	case Start:
		role := map[bool]string{false: "Minion", true: "Syndic"}[t.Syndic]
		data.Optional("grains", t.Grains)
		return fromMinion("salt/"+strings.ToLower(role)+"/"+t.Minion+"/start", t.Minion, payload.Text(role+" "+t.Minion+" started at "+time.Now().Format(time.ANSIC)))
	case State:
		progress := new(payload.Builder).Raw("ret", t.State.Load()).Int("len", int64(t.Total)).Build()
		return fromMinion(fmt.Sprintf("salt/job/%s/prog/%s/%d", t.JID, t.Minion, t.State.Number), t.Minion, progress)
	case MinionEvent:
		return fromMinion(t.Tag, t.Minion, t.Value)
	}
	return t.Untyped()
}

func (r Runner) build() Event {
	tag, kind := "salt/run/", "runner."
	if r.Wheel {
		tag, kind = "salt/wheel/", "wheel."
	}
	data := new(payload.Builder).Grow(len(r.Args)+len(r.Value)+200).Text("fun", kind+r.Fun).Text("jid", r.JID).Text("user", r.User).Optional("fun_args", r.Args)
	if r.Stage == StageReturn {
		if !r.Success {
			data.Int("retcode", 1)
		}
		data.Raw("return", r.Value).Bool("success", r.Success)
	}
	return Event{tag + r.JID + "/" + string(r.Stage), data.Build()}
}
