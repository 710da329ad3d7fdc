package event_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

func TestParseReadsWhatBuildMakes(t *testing.T) {
	value := payload.Text("value")
	for _, built := range []event.Typed{
		event.JobNew{Job: job.Job{JID: "1", Target: target.Glob("*"), Calls: []job.Call{{Fun: "a.b", Args: payload.List()}}}, Minions: []string{"a"}, Syndic: "s"},
		event.JobReturn{Return: job.Return{JID: "1", Minion: "a", Fun: "a.b", Value: value, Retcode: 2, Out: "nested"}},
		event.Auth{Minion: "a", Action: event.ActionPend, PublicKey: "key"}, event.Key{Minion: "a", Action: event.ActionAccept, PublicKey: "key"},
		event.Presence{Present: []string{"a"}}, event.Presence{Change: true, New: []string{"a"}, Lost: []string{"b"}},
		event.Runner{JID: "1", Wheel: true, Stage: event.StageReturn, Fun: "key.list", User: "u", Value: value, Success: true},
		event.Beacon{Minion: "a", Name: "load", Suffix: "x"}, event.Start{Minion: "a", Syndic: true},
		event.State{JID: "1", Minion: "a", State: job.State{ID: "id", Failed: true, Number: 2}, Total: 3},
		event.MinionEvent{Event: event.Event{Tag: "app/ready"}, Minion: "a", Value: value},
	} {
		parsed, err := event.Parse(event.Build(built))
		if diff := cmp.Diff(built, parsed, cmp.FilterPath(func(p cmp.Path) bool {
			return slices.Contains([]string{".Event", ".Raw", ".Changes"}, p.Last().String())
		}, cmp.Ignore())); err != nil || diff != "" {
			t.Errorf("%T: %v\n%s", built, err, diff)
		}
	}
}
