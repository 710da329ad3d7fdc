//go:build salt

package interop

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

// startAsync publishes with the real salt command, and returns the jid.
func startAsync(t *testing.T, lab *saltlab.Master, args ...string) string {
	t.Helper()
	out := lab.Run("salt", append(args, "--async")...)
	jid := regexp.MustCompile(`\d{20}`).FindString(out)
	if jid == "" {
		t.Fatalf("no jid in %q", out)
	}
	return jid
}

func awaitLookup(t *testing.T, lab *saltlab.Master, jid, want string) {
	t.Helper()
	saltlab.Await(t, "salt-run to find "+want, func() bool { return strings.Contains(lab.Run("salt-run", "jobs.lookup_jid", jid), want) })
}

func TestRealToolsWorkAgainstOurMaster(t *testing.T) {
	t.Parallel()
	for _, release := range saltlab.Supported() {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			testRealTools(t, release)
		})
	}
}

func testRealTools(t *testing.T, release string) {
	own := saltlab.Options{"layout": release[:4]}
	if release == saltlab.V3006 {
		own["event_framing"] = "prefixed"
	}
	lab := saltlab.NewMaster(t, release, saltlab.Options{"auto_accept": false, "saltwire": own, "netapi_enable_clients": []string{"local", "runner", "wheel"}})
	saltlab.WriteFiles(t, lab.Dir, map[string]string{"users": "alice:wonder\n"})
	lab.Configure(saltlab.Options{"external_auth": saltlab.Options{"file": saltlab.Options{
		"^filename": filepath.Join(lab.Dir, "users"), "alice": []string{"test.ping", "@wheel", "@jobs"},
	}}})
	api, address := lab.NewAPI(nil)
	m := serveMaster(t, lab)
	a, b := lab.NewMinion(release, "a", nil), lab.NewMinion(release, "b", nil)
	a.Launch()
	b.Launch()
	api.Launch()
	saltlab.Await(t, "two pending keys", func() bool {
		ids, _ := m.Keys().List(t.Context(), auth.Pending)
		return len(ids) == 2
	})
	lab.Run("salt-key", "-A", "-y")
	m.awaitPing(t, "a", "b")

	alice := []string{"-a", "file", "--username", "alice", "--password", "wonder", "-t", "60"}
	for _, c := range []struct {
		command string
		args    []string
		want    []string
	}{
		{"salt", []string{"-G", "id:b", "test.echo", "hi", "--out=txt", "-t", "60"}, []string{"b: hi"}},
		{"salt", []string{"a", "test.sleep", "3", "-t", "1", "--out=txt"}, []string{"a: True"}},
		{"salt", []string{"-b", "1", "*", "test.echo", "batch", "--out=txt", "-t", "60"}, []string{"a: batch", "b: batch"}},
		{"salt", append([]string{"a", "test.ping", "--out=txt"}, alice...), []string{"a: True"}},
		{"salt", append([]string{"a", "test.echo", "x"}, alice...), []string{"not allowed"}},
		{"salt-run", []string{"manage.up", "timeout=60"}, []string{"- a\n- b"}},
		{"salt-key", []string{"-F"}, []string{m.PublicKey().Fingerprint(0)}},
	} {
		result := lab.Try(c.command, c.args...)
		for _, want := range c.want {
			if !strings.Contains(result.Stdout+result.Stderr, want) {
				t.Errorf("%s %v lacks %q: %+v", c.command, c.args, want, result)
			}
		}
	}
	awaitLookup(t, lab, startAsync(t, lab, "a", "test.echo", "later"), "later")

	returns, err := m.Subscribe(t.Context(), "salt/job/*/ret/b")
	if err != nil {
		t.Fatal(err)
	}
	defer returns.Close()
	b.Run("salt-call", "test.echo", "called")
	if e, err := returns.Next(t.Context()); err != nil || e.Data.Get("return").String() != `"called"` {
		t.Errorf("return of salt-call: %v, %v", e, err)
	}

	api.AwaitReady()
	var login struct{ Return []struct{ Token string } }
	answer := postForm(t, address+"/login", "", url.Values{"eauth": {"file"}, "username": {"alice"}, "password": {"wonder"}})
	if err := json.Unmarshal([]byte(answer), &login); err != nil || len(login.Return) != 1 {
		t.Fatalf("login: %s", answer)
	}
	for want, form := range map[string]url.Values{
		`{"a": true}`:             {"client": {"local"}, "tgt": {"a"}, "fun": {"test.ping"}, "timeout": {"60"}},
		`"minions": ["a", "b"]`:   {"client": {"wheel"}, "fun": {"key.list_all"}},
		`"Function": "test.ping"`: {"client": {"runner"}, "fun": {"jobs.list_jobs"}},
	} {
		if got := postForm(t, address+"/", login.Return[0].Token, form); !strings.Contains(got, want) {
			t.Errorf("salt-api %v lacks %s: %s", form, want, got)
		}
	}

	lab.Run("salt-key", "-d", "b", "-y")
	if got := lab.Run("salt", "*", "test.ping", "--out=txt", "-t", "60"); strings.TrimSpace(got) != "a: True" {
		t.Errorf("after salt-key -d b: %q", got)
	}
}

func postForm(t *testing.T, address, token string, form url.Values) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, strings.NewReader(form.Encode()))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("X-Auth-Token", token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestMastersTakeTurnsOnOneSetOfFolders(t *testing.T) {
	t.Parallel()
	for _, release := range []string{saltlab.V3006, saltlab.V3008} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			lab := saltlab.NewMaster(t, release, nil)
			if release == saltlab.V3006 {
				lab.Configure(saltlab.Options{"saltwire": saltlab.Options{"event_framing": "prefixed"}})
			}
			startAll(lab.Node, lab.NewMinion(release, "m", nil))
			lab.AwaitMinions("m")
			first := startAsync(t, lab, "m", "test.echo", "under Salt")
			awaitLookup(t, lab, first, "under Salt")
			lab.Kill()

			lab.Configure(saltlab.Options{"auto_accept": false})
			m := serveMaster(t, lab)
			m.awaitPing(t, "m")
			if record, err := m.Lookup(t.Context(), first); err != nil || len(record.Returns) != 1 || record.Returns[0].Value.String() != `"under Salt"` {
				t.Errorf("Salt's job: %+v, %v", record, err)
			}
			// The grains are those that Salt's master cached.
			second := startAsync(t, lab, "-G", "id:m", "test.echo", "under ours")
			awaitLookup(t, lab, second, "under ours")
			m.stop()

			lab.Start()
			lab.AwaitMinions("m")
			awaitLookup(t, lab, second, "under ours")
			var keys []string
			for _, folder := range []string{"minions", "minions_pre", "minions_denied", "minions_rejected"} {
				entries, _ := os.ReadDir(filepath.Join(lab.PKIDir, folder))
				for _, entry := range entries {
					keys = append(keys, folder+"/"+entry.Name())
				}
			}
			if !slices.Equal(keys, []string{"minions/m"}) {
				t.Errorf("keys: %v", keys)
			}
		})
	}
}
