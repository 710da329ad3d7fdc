package eauth_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// fleet maps ids to their cached grain os, or to "" if nothing is cached.
type fleet map[string]string

func (f fleet) IDs() []string           { return slices.Sorted(maps.Keys(f)) }
func (f fleet) Has(id string) bool      { _, ok := f[id]; return ok }
func (fleet) Pillar(string) payload.Raw { return nil }

func (f fleet) Grains(id string) payload.Raw {
	if f[id] == "" {
		return nil
	}
	return new(payload.Builder).Text("os", f[id]).Build()
}

func parseJSON(text string) (eauth.ACL, error) {
	raw, err := payload.FromJSON([]byte(text))
	if err != nil {
		return eauth.ACL{}, err
	}
	return eauth.ParseACL(raw)
}

func aclOf(t testing.TB, text string) eauth.ACL {
	t.Helper()
	acl, err := parseJSON(text)
	if err != nil {
		t.Fatal(err)
	}
	return acl
}

// jobOf takes calls as a function and its positional texts.
func jobOf(tgt target.Target, calls ...string) job.Job {
	j := job.Job{Target: tgt}
	for _, call := range calls {
		words := strings.Fields(call)
		j.Calls = append(j.Calls, job.Call{Fun: words[0], Args: payload.Texts(words[1:])})
	}
	return j
}

func TestRuleForSomeMinionsCoversAllThatMightRunTheJob(t *testing.T) {
	minions := fleet{"web1": "Debian", "web2": "Arch", "db1": "RedHat", "new": ""}
	for _, test := range []struct {
		name, on      string
		target        target.Target
		syndics, want bool
	}{
		{"within", "web*", target.Glob("web?"), false, true},
		{"beyond", "web*", target.Glob("*1"), false, false},
		{"nobody", "web*", target.Glob("none"), false, false},
		{"unknown type", "web*", target.Target{Type: "range", Expr: "web1"}, false, false},
		{"a minion without data might match", "web*", target.Grain("os:Debian"), false, false},
		{"unless its id rules it out", "web*", target.Compound("web* and G@os:Debian"), false, true},
		{"no data is no proof", "not G@os:RedHat", target.Glob("new"), false, false},
		{"nor for an address", "S@10.0.0.0/8", target.Glob("new"), false, false},
		{"by data", "G@os:Debian", target.Glob("web1"), false, true},
		{"the rule's own target", "G@os:Debian", target.Grain("os:Debian"), false, true},
		{"with another delimiter", "G@os:Debian", target.Target{Type: target.TypeGrain, Expr: "os:Debian", Delimiter: "s"}, false, false},
		{"nodegroup", "N@web", target.List("web1"), false, true},
		{"a pattern reaches behind syndics", "web*", target.Glob("web?"), true, false},
		{"so does an id without a key", "web*", target.List("web1", "far"), true, false},
		{"ids with keys do not", "web*", target.List("web1"), true, true},
		{"a rule for all", "*", target.Glob("far"), true, true},
	} {
		scope := eauth.Scope{Fleet: minions, OrderMasters: test.syndics, Nodegroups: target.Nodegroups{"web": {"web*"}}}
		if got := aclOf(t, fmt.Sprintf(`[{%q: [".*"]}]`, test.on)).AllowsJob(jobOf(test.target, "test.ping"), scope); got != test.want {
			t.Errorf("%s: got %v", test.name, got)
		}
	}
}

func TestEveryCallAndItsArgumentsAreJudged(t *testing.T) {
	acl := aclOf(t, `["test.ping", "@cmd", {"*": [{"pkg.install": {"args": ["nginx"], "kwargs": {"refresh": "True"}}}]}]`)
	for calls, want := range map[string]bool{
		"test.ping": true, "cmd.run": false, "test.ping,cmd.run": false, "cmd.run,test.ping": false,
		"test.ping,pkg.install nginx refresh=yes": true, "pkg.install nginx": false,
		"pkg.install nginx refresh=yes refresh=no": false, "pkg.install nginx=1 other refresh=yes": false,
	} {
		if got := acl.AllowsJob(jobOf(target.Glob("*"), strings.Split(calls, ",")...), eauth.Scope{}); got != want {
			t.Errorf("%s: got %v", calls, got)
		}
	}
}

func TestCommandsAndEvents(t *testing.T) {
	for text, want := range map[string][3]bool{
		`[".*"]`: {}, `["@runner"]`: {true}, `["@jobs", "@events"]`: {true, false, true}, `["@wheel"]`: {false, true},
		`[{"@key": ["accept"]}, {"@runner": ["jobs.list"]}]`: {false, true},
	} {
		acl := aclOf(t, text)
		if got := [3]bool{acl.AllowsRunner(job.Call{Fun: "jobs.active"}), acl.AllowsWheel(job.Call{Fun: "key.accept"}), acl.AllowsEvents()}; got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestMisshapenACLsAreRefused(t *testing.T) {
	for _, text := range []string{
		`"test.ping"`, `[""]`, `["("]`, `[1]`, `[{"a": [], "b": []}]`,
		`[{"*": [{"f": {"arg": ["typo"]}}]}]`, `[{"*": [{"f": {"args": "x"}}]}]`, `[{"*": [{"f": {"kwargs": {"k": true}}}]}]`,
	} {
		if _, err := parseJSON(text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
	if _, err := eauth.NewACL(eauth.Rule{On: "web*"}); err == nil {
		t.Error("a rule without functions was accepted")
	}
}

func FuzzParseACL(f *testing.F) {
	f.Add(`["test.*", "@jobs", {"web*": ["a", {"pkg": [{"args": [null, "x"], "kwargs": {"k": "v"}}]}]}]`)
	f.Fuzz(func(t *testing.T, text string) {
		acl, err := parseJSON(text)
		if err != nil {
			return
		}
		acl.AllowsJob(jobOf(target.Glob("*"), "pkg.install a x k=v"), eauth.Scope{Fleet: fleet{"web1": "Arch"}})
		if again, err := eauth.ParseACL(acl.Raw()); err != nil || !bytes.Equal(again.Raw(), acl.Raw()) {
			t.Errorf("%s came back as %s, %v", acl.Raw(), again.Raw(), err)
		}
	})
}

func BenchmarkAllowsJob(b *testing.B) {
	acl, j := aclOf(b, `["test.ping", {"web*": ["pkg.*"]}]`), jobOf(target.List("web1"), "pkg.install nginx")
	scope := eauth.Scope{Fleet: fleet{"web1": "Arch"}}
	b.ReportAllocs()
	for b.Loop() {
		if !acl.AllowsJob(j, scope) {
			b.Fatal("denied")
		}
	}
}
