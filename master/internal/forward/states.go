package forward

import (
	"strings"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// FailedStates returns Salt's two events for each failed state of a return, on which reactors rely.
func FailedStates(r job.Return) (events []event.Event) {
	if r.Retcode == 0 {
		return nil
	}
	for _, fun := range r.Raw.Get("fun").Strings() {
		if fun != "state.highstate" && fun != "state.sls" {
			continue
		}
		states := r.Value
		if fun != r.Fun {
			states = states.Get(fun)
		}
		for key, state := range states.Fields() {
			name, _ := key.Text()
			parts := strings.Split(name, "_|-")
			if passed, ok := state.Get("result").Bool(); passed || !ok || len(parts) < 2 {
				continue
			}
			tag := parts[0] + "." + parts[len(parts)-1]
			data := new(payload.Builder).Copy(withoutID(state).Build(), "retcode", "jid", "success", "return", "fun", "user").
				Int("retcode", int64(r.Retcode)).Text("id", r.Minion).Build()
			if _, open := tagOwner(tag); open && !strings.Contains(tag, "/") { // the minion chose this text
				events = append(events, event.Event{Tag: tag, Data: data})
			}
			events = append(events, event.Event{Tag: "salt/job/" + r.JID + "/sub/" + r.Minion + "/error/" + fun, Data: new(payload.Builder).Copy(data).
				Text("jid", r.JID).Bool("success", false).Text("return", "Error: "+tag).Text("fun", fun).
				Optional("user", r.Raw.Get("user")).Build()})
		}
	}
	return events
}
