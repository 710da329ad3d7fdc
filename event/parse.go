package event

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

var trimmedValue = payload.Text(Trimmed)

// Parse reads a master's event into the type for its tag. Arguments, results and
// grains stay encoded, and share the event's memory.
//
// If the data lacks what the tag promises, Parse returns e and an error that
// wraps [ErrInvalid]. An event that is marked as a minion's never gets one of the
// master's own types, whatever its tag.
func Parse(e Event) (Typed, error) {
	var typed Typed
	var err error
	if e.FromMinion() {
		typed, err = parseFromMinion(e)
	} else {
		typed, err = parseFromMaster(e)
	}
	if err != nil {
		return e, fmt.Errorf("%w %.80q: %w", ErrInvalid, e.Tag, err)
	}
	return typed, nil
}

// FromMinion reports whether a minion sent the event, and so chose its tag.
func (e Event) FromMinion() bool { return e.text("cmd") == "_minion_event" }

func (e Event) text(key string) string {
	s, _ := e.Data.Get(key).Text()
	return s
}

func need(field, value string) error {
	if value == "" {
		return fmt.Errorf("it has no %s", field)
	}
	return nil
}

// jobTag splits a tag of the form salt/<family>/<jid>/<rest>.
func jobTag(tag string) (family, jid, rest string) {
	tag, ok := strings.CutPrefix(tag, "salt/")
	if !ok {
		return "", "", ""
	}
	family, tag, _ = strings.Cut(tag, "/")
	jid, rest, _ = strings.Cut(tag, "/")
	return family, jid, rest
}

func parseFromMaster(e Event) (Typed, error) {
	switch e.Tag {
	case "salt/auth":
		a := Auth{Event: e, Minion: e.text("id"), Action: Action(e.text("act")), PublicKey: e.text("pub")}
		a.Accepted = a.Action == ActionAccept && e.Data.Get("result").Truthy()
		return a, need("id", a.Minion)
	case "salt/key":
		k := Key{Event: e, Minion: e.text("id"), Action: Action(e.text("act")), PublicKey: e.text("pub")}
		return k, need("id", k.Minion)
	case "salt/presence/present":
		return Presence{Event: e, Present: e.Data.Get("present").Strings()}, e.whole("present")
	case "salt/presence/change":
		return Presence{Event: e, Change: true, New: e.Data.Get("new").Strings(), Lost: e.Data.Get("lost").Strings()}, e.whole("new", "lost")
	}
	if forwarded, ok := strings.CutPrefix(e.Tag, "syndic/"); ok {
		syndic, tag, _ := strings.Cut(forwarded, "/")
		if family, _, rest := jobTag(tag); family == "job" && rest == "new" {
			return parseJobNew(e, syndic)
		}
	}
	switch family, jid, rest := jobTag(e.Tag); {
	case family == "job" && rest == "new":
		return parseJobNew(e, "")
	case family == "job" && strings.HasPrefix(rest, "ret/"):
		r, err := job.ParseReturn(e.Data)
		return JobReturn{e, r, bytes.Contains(r.Value, trimmedValue)}, err
	case (family == "run" || family == "wheel") && (rest == "new" || rest == "progress" || rest == "ret"):
		return parseRunner(e, jid, rest, family == "wheel"), nil
	case family == "beacon":
		return parseBeacon(e)
	}
	return e, nil
}

// whole reports a list that was trimmed, and would otherwise read as one id.
func (e Event) whole(keys ...string) error {
	for _, key := range keys {
		if e.text(key) == Trimmed {
			return fmt.Errorf("its list %s was trimmed (raise the master's max_event_size)", key)
		}
	}
	return nil
}

func parseJobNew(e Event, syndic string) (Typed, error) {
	j, err := job.ParseJob(e.Data)
	if err != nil {
		return nil, err
	}
	n := JobNew{Event: e, Job: j, Minions: e.Data.Get("minions").Strings(), Missing: e.Data.Get("missing").Strings(), Syndic: syndic}
	return n, e.whole("minions", "missing")
}

func parseRunner(e Event, jid, stage string, wheel bool) Runner {
	prefix := "runner."
	if wheel {
		prefix = "wheel."
	}
	return Runner{
		Event: e, JID: jid, Wheel: wheel, Stage: Stage(stage),
		Fun: strings.TrimPrefix(e.text("fun"), prefix), User: e.text("user"), Args: e.Data.Get("fun_args"),
		Value: e.Data.Get("return"), Success: e.Data.Get("success").Truthy(),
	}
}

func parseBeacon(e Event) (Typed, error) {
	b := Beacon{Event: e, Minion: e.text("id")}
	rest, ok := strings.CutPrefix(e.Tag, "salt/beacon/"+b.Minion+"/")
	if !ok || b.Minion == "" {
		return nil, fmt.Errorf("its id is %.80q", b.Minion)
	}
	b.Name, b.Suffix, _ = strings.Cut(rest, "/")
	return b, nil
}

func parseFromMinion(e Event) (Typed, error) {
	id, value := e.text("id"), e.Data.Get("data")
	if err := need("id", id); err != nil {
		return nil, err
	}
	family, jid, rest := jobTag(e.Tag)
	switch {
	case (family == "minion" || family == "syndic") && e.Tag == "salt/"+family+"/"+id+"/start":
		return Start{Event: e, Minion: id, Syndic: family == "syndic", Grains: e.Data.Get("grains")}, nil
	case family == "job" && strings.HasPrefix(rest, "prog/"), family == "state_result":
		state, err := job.ParseState(value.Get("ret"))
		total, _ := value.Get("len").Int()
		return State{Event: e, JID: jid, Minion: id, State: state, Total: int(total)}, err
	}
	return MinionEvent{Event: e, Minion: id, Value: value}, nil
}
