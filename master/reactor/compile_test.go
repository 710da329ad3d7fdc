package reactor

import (
	"testing"

	"github.com/saltwire/saltwire/payload"
)

func entriesOf(text string) map[string]entry {
	data, _ := payload.FromJSON([]byte(text))
	entries := map[string]entry{}
	for key, body := range data.Fields() {
		id, _ := key.Text()
		entries[id] = entry{"file", body}
	}
	return entries
}

const ordered = `{"a": {"wheel.x.y": [{"order": "last"}]}, "b": {"runner": ["x.y"]}, "c": "local.x.y", "d": {"wheel.x.y": [{"order": 2}]}, "e": {"wheel.x.y": [{"order": -1}]}}`

func TestStepsAreInSaltsOrder(t *testing.T) {
	steps, err := compile(entriesOf(ordered))
	ids := ""
	for _, s := range steps {
		ids += s.id
	}
	if ids != "dcbea" {
		t.Errorf("got %s, %v", ids, err)
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(ordered)
	f.Add(`{"a": {"local.x.y": [{"tgt": "*"}, {"args": [{"k": 1}]}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		steps, _ := compile(entriesOf(text))
		for _, s := range steps {
			args, kwargs, _ := s.arguments()
			if request, err := s.request(args, kwargs); err == nil && request.Fun == "" {
				t.Errorf("no function in %v", s)
			}
		}
	})
}
