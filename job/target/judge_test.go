package target_test

import (
	"testing"

	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

func TestATermThatCannotBeJudgedSelectsNobody(t *testing.T) {
	data := new(payload.Builder).Text("os", "Debian").Text("role", "web").Build()
	self, gaps := target.Minion{ID: "m", Grains: data, Pillar: data}, target.Gaps{Grains: []string{"virtual", "os"}, Pillar: true}
	for expr, want := range map[string]string{
		"not G@role:db": "match", "not G@os:RedHat": "match", "I@role:web": "match", "not I@role:web": "no match",
		"not G@virtual:physical": "error", "G@virtual:physical": "error", "not I@role:db": "error",
		"not P@os:(": "error", "not S@10.0.0.1/8": "error", "not ( not I@role:db )": "error",
		"I@role:db or m": "match", "not ( I@role:db and other )": "match", "not I@role:db and other": "no match",
		"I@role:db or not I@role:db": "error",
	} {
		matcher, err := target.CompilePublished(target.Compound(expr), nil)
		if err != nil {
			t.Fatal(err)
		}
		got := "no match"
		if matched, err := matcher.Judge(self, gaps); matched {
			got = "match"
		} else if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%s: %s, want %s", expr, got, want)
		}
	}
}
