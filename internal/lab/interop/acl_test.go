//go:build salt

package interop

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// namedFleet is minions without cached data.
type namedFleet []string

func (f namedFleet) IDs() []string           { return f }
func (f namedFleet) Has(id string) bool      { return slices.Contains(f, id) }
func (namedFleet) Grains(string) payload.Raw { return nil }

func (namedFleet) Pillar(string) payload.Raw { return nil }

func (d dice) aclEntry() string {
	function := func() string {
		name := d.of(`'.*'`, "test.ping", `'test\.'`, "'pkg.*'", "jobs.list", "list_jobs", "key.accept$", "accept")
		if d.oneIn(2) {
			return name
		}
		form := func() string {
			return d.of("{args: [nginx]}", "{args: [null, '1$']}", "{kwargs: {refresh: 'True'}}", "{args: ['\\['], kwargs: {refresh: null}}")
		}
		return "{" + name + ": " + d.of(form(), "["+form()+", "+form()+"]") + "}"
	}
	if d.oneIn(4) {
		return d.of("test.ping", "'pkg.*'", "'@runner'", "'@wheels'", "'@jobs'", "'@key'")
	}
	on := d.of("'*'", "'web*'", "'L@web1,db1'", "'not db*'", "'E@db'", "'@runner'", "'@wheel'", "'@jobs'", "'@key'")
	return "{" + on + ": [" + strings.Join(d.some(2, function), ", ") + "]}"
}

func TestACLsDecideAsInSalt(t *testing.T) {
	t.Parallel()
	type question struct {
		ACL    payload.Raw `json:"acl"`
		Kind   string      `json:"kind"`
		Fun    string      `json:"fun"`
		Target string      `json:"tgt"`
		Args   []any       `json:"arg"`
		Kwargs payload.Map `json:"kwarg"`
	}
	master := saltlab.NewMaster(t, saltlab.Latest, nil)
	fleet := namedFleet{"db1", "web1", "web2"}
	for _, id := range fleet {
		saltlab.WriteFiles(t, master.PKIDir, map[string]string{"minions/" + id: "key"})
	}
	questions := generate(1500, func(d dice) question {
		acl, err := saltyaml.Load([]byte("[" + strings.Join(d.some(4, d.aclEntry), ", ") + "]"))
		if err != nil {
			t.Fatal(err)
		}
		args, kwargs := job.ParseWords(d.some(3, func() string { return d.of("nginx", "nginx-full", "1", "10", "[a]", "refresh=yes", "refresh=0") }))
		return question{
			packed(t, acl), d.of("job", "job", "runner", "wheel"), d.of("test.ping", "test.pingx", "pkg.install", "jobs.list_jobs", "key.accept", "key.accept_dict"),
			d.of("*", "web*", "web1", "db1", "*1"), append([]any{}, args...), append(payload.Map{}, kwargs...),
		}
	})
	script := fmt.Sprintf(`
import salt.config, salt.utils.minions
check = salt.utils.minions.CkMinions(salt.config.master_config(%q))
def answer(q):
    if q["kind"] != "job":
        return check.spec_check(q["acl"], q["fun"], q, q["kind"])
    return check.auth_check(q["acl"], q["fun"], q["arg"] + [dict(q["kwarg"], __kwarg__=True)], q["tgt"])
`, filepath.Join(master.Dir, "master"))
	for i, want := range askSalt(t, saltlab.Latest, script, questions) {
		q := questions[i]
		acl, err := eauth.ParseACL(q.ACL)
		if err != nil {
			t.Fatal(err)
		}
		call, _ := job.NewCall(q.Fun, q.Args, q.Kwargs)
		got := map[string]bool{
			"job":    acl.AllowsJob(job.Job{Target: target.Glob(q.Target), Calls: []job.Call{call}}, eauth.Scope{Fleet: fleet}),
			"runner": acl.AllowsRunner(call), "wheel": acl.AllowsWheel(call),
		}[q.Kind]
		if want == nil || got != want.Truthy() {
			t.Errorf("%s: got %v, Salt %s", packed(t, q), got, want)
		}
	}
}
