package target_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

func raw(tb testing.TB, text string) payload.Raw {
	tb.Helper()
	value, err := payload.FromJSON([]byte(text))
	if err != nil {
		tb.Fatal(err)
	}
	return value
}

func TestAgreesWithSaltsRecordedAnswers(t *testing.T) {
	var vectors struct {
		Minions    map[string]target.Minion
		Nodegroups map[string]payload.Raw
		Cases      []struct {
			Tgt               payload.Raw
			Type              string `json:"tgt_type"`
			Delimiter, Minion string
			Expected          bool
			AsPublished       *bool `json:"as_published"`
		}
	}
	text, err := os.ReadFile("testdata/matching.json")
	if err == nil {
		err = json.Unmarshal(text, &vectors)
	}
	if err != nil || len(vectors.Cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	groups := target.Nodegroups{}
	for name, definition := range vectors.Nodegroups {
		groups[name] = definition.Strings()
		if text, ok := definition.Text(); ok {
			groups[name] = strings.Fields(text)
		}
	}
	for _, c := range vectors.Cases {
		tgt, parseErr := target.Parse(c.Tgt, c.Type, c.Delimiter)
		matches := func(m *target.Matcher, err error) bool {
			return parseErr == nil && err == nil && m.Match(vectors.Minions[c.Minion])
		}
		if got := matches(target.Compile(tgt, groups)); got != c.Expected {
			t.Errorf("%s %s on %s: got %v", c.Type, c.Tgt, c.Minion, got)
		}
		want := c.Expected && c.Type != "nodegroup"
		if c.AsPublished != nil {
			want = *c.AsPublished
		}
		if got := matches(target.CompilePublished(tgt, groups)); got != want {
			t.Errorf("published %s %s on %s: got %v", c.Type, c.Tgt, c.Minion, got)
		}
	}
}

func TestCompileNamesTheFault(t *testing.T) {
	bomb := target.Nodegroups{"g": {"x*"}}
	for name := "g"; len(name) < 40; name += "g" {
		bomb[name+"g"] = []string{"N@" + name, "or", "N@" + name}
	}
	for want, tgt := range map[string]target.Target{
		"missing )":                  target.PCRE("web("),
		"the network is 10.0.1.0/24": target.IPCIDR("10.0.1.15/24"),
		`or" before "b"`:             target.Compound("a b"),
		`term before "and"`:          target.Compound("and a"),
		"term at the end":            target.Compound("a or"),
		`"ghost" is not defined`:     target.Nodegroup("ghost"),
		"R@":                         target.Compound("R@x"),
		"unknown target type":        {Type: "range", Expr: "x"},
		"parentheses nest deeper":    target.Compound(strings.Repeat("( ", 1000)),
		"more than 100 parts":        target.Grain(strings.Repeat("a:", 1000)),
		"more than 262144 words":     target.Nodegroup(strings.Repeat("g", 40)),
	} {
		if _, err := target.Compile(tgt, bomb); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestKeysThatAreNotText(t *testing.T) {
	grains, err := payload.Marshal(payload.Map{{Key: "ports", Value: payload.Map{{Key: 80, Value: "http"}, {Key: true, Value: "on"}}}})
	if err != nil {
		t.Fatal(err)
	}
	for expr, want := range map[string]bool{"ports:80:http": true, "ports:yes:on": true, "ports:81:http": false, "ports:80": true} {
		if got := compile(t, target.Grain(expr)).Match(target.Minion{Grains: grains}); got != want {
			t.Errorf("%s: got %v", expr, got)
		}
	}
}

func TestCostlyPatternMatchesNobodyEvenWhenNegated(t *testing.T) {
	id := strings.Repeat("a", 60)
	if compile(t, target.Compound(`not E@(a|aa)+(?<!a)b`)).Match(target.Minion{ID: id + "cb"}) {
		t.Error("a match that was given up selected the minion")
	}
}

func TestExpand(t *testing.T) {
	groups := target.Nodegroups{"ids": {"a", "b"}, "either": {"a*", "or", "b*"}, "outer": {"not", "N@either"}}
	for _, c := range []struct {
		in   target.Target
		want target.Target
	}{
		{target.Nodegroup("ids"), target.Compound("L@a,b")},
		{target.Compound("N@either and c"), target.Compound("a* or b* and c")},
		{target.Nodegroup("outer"), target.Compound("( not ( a* or b* ) )")},
		{target.Glob("N@ids"), target.Glob("N@ids")},
	} {
		if got, err := c.in.Expand(groups); err != nil || got.Type != c.want.Type || !slices.Equal(got.Raw(), c.want.Raw()) {
			t.Errorf("%v: got %v, %v", c.in, got, err)
		}
	}
	if _, err := target.Compound("a or N@typo").Expand(groups); err == nil {
		t.Error("an unknown group was expanded")
	}
}

func compile(tb testing.TB, tgt target.Target) *target.Matcher {
	tb.Helper()
	m, err := target.Compile(tgt, nil)
	if err != nil {
		tb.Fatal(err)
	}
	return m
}

func FuzzCompound(f *testing.F) {
	f.Add(`web* and not ( G@a:*:b or P|@l|0|x+ ) or S@10.0.0.0/8 or N@g or E@[a-z]{,2}`)
	minion := target.Minion{ID: "web", Grains: raw(f, `{"a": {"x": "b"}, "l": [{"k": 1.5}, null], "ipv4": ["10.0.0.1"]}`)}
	fleet := &fleet{ids: []string{"web"}, data: map[string]target.Minion{"web": minion}}
	f.Fuzz(func(t *testing.T, expr string) {
		m, err := target.Compile(target.Compound(expr), target.Nodegroups{"g": {"N@g", "web"}})
		if err != nil {
			return
		}
		if expected, _ := m.Expect(fleet); slices.Contains(expected, "web") != m.Match(minion) {
			t.Error("master and minion disagree")
		}
	})
}
