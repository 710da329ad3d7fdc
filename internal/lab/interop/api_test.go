//go:build salt

package interop

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

const aliceFields = `"eauth": "sharedsecret", "username": "alice", "password": "` + ct.Password + `"`

var varying = regexp.MustCompile(`\b\d{20}(_\d+)?\b|\b[0-9a-f]{40,64}\b|^\d{4}-\d\d-\d\dT.*`)

// steady blanks what differs between two equal answers: jids, tokens, times and the order of minions.
func steady(v any) any {
	switch v := v.(type) {
	case map[string]any:
		for key, value := range v {
			if v[key] = steady(value); key == "start" || key == "expire" {
				v[key] = fmt.Sprintf("%T", value)
			} else if list, ok := value.([]any); ok && key == "minions" {
				slices.SortFunc(list, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
			}
		}
	case []any:
		for i := range v {
			v[i] = steady(v[i])
		}
	case string:
		return varying.ReplaceAllString(v, "…")
	}
	return v
}

// summary is what is compared of an answer: its status, and after a success its type and value.
func summary(t *testing.T, a ct.Answer) []any {
	var value any
	switch kind := a.Header.Get("Content-Type"); {
	case a.Status >= 300:
		return []any{a.Status}
	case kind == "application/x-tar":
		var names []string
		for archive := tar.NewReader(strings.NewReader(a.Body)); ; {
			header, err := archive.Next()
			if err != nil {
				return []any{a.Status, names, err == io.EOF}
			}
			names = append(names, fmt.Sprint(header.Name, header.Size > 100))
		}
	case kind == "application/x-yaml":
		a.Body = ct.Must(payload.Marshal(ct.Must(saltyaml.Load([]byte(a.Body))))).String()
	}
	ct.Check(t, json.Unmarshal([]byte(a.Body), &value))
	return []any{a.Status, a.Header.Get("Content-Type"), steady(value)}
}

// compareAnswers sends the same requests to Salt's salt-api and to ours, in front of one master.
func compareAnswers(t *testing.T, realURL, ourURL string) {
	theirs, ours := ct.Caller{Client: http.DefaultClient, URL: realURL}.Login(t, "alice"), ct.Caller{Client: http.DefaultClient, URL: ourURL}.Login(t, "alice")
	jid := ours.Do(t, "POST /", `{"client": "local", "tgt": "web1", "fun": "test.echo", "arg": "x"}`).Header.Get("X-Salt-Jid")
	const form, yaml = "Content-Type: application/x-www-form-urlencoded", "Content-Type: application/x-yaml"
	const anew = "X-Auth-Token: " // Salt would put the login into the present session
	for _, c := range [][]string{
		{"GET /login", ""},
		{"POST /login", `{` + aliceFields + `}`, anew},
		{"POST /login", `eauth=sharedsecret&username=nobody&password=` + ct.Password, form, anew},
		{"POST /token", `{` + aliceFields + `}`},
		{"POST /", `{}`, "X-Auth-Token: 00"},
		{"POST /", `[{"client": "local", "tgt": "web[12]", "fun": "test.arg_clean", "arg": [1, "2"], "kwarg": {"k": [1.5]}},
			{"client": "local", "tgt": ["web1"], "tgt_type": "list", "fun": "test.retcode", "full_return": true}]`},
		{"POST /", `client=local&tgt=web1&fun=test.arg_clean&arg=1&arg=yes&arg=k%3D3`, form},
		{"POST /", "- client: local\n  tgt: python\n  fun: test.echo\n  arg: ['on']\n", yaml, "Accept: application/x-yaml"},
		{"POST /", `{"client": "local", "tgt": "web1", "fun": ["test.ping", "test.echo"], "arg": [[], ["x"]]}`},
		{"POST /", `{"client": "local", "tgt": "nobody", "fun": "test.ping"}`},
		{"POST /", `{"client": "local_async", "tgt": "web*", "fun": "test.ping"}`},
		{"POST /", `{"client": "local_batch", "tgt": "web1", "fun": "test.ping", "batch": "1"}`},
		{"POST /", `{"client": "local_subset", "tgt": "web1", "fun": "test.ping", "subset": 1}`},
		{"POST /", `{"client": "runner", "fun": "test.arg", "arg": ["1", "k=2"], "other": "3"}`},
		{"POST /", `{"client": "runner_async", "fun": "test.arg"}`},
		{"POST /", `{"client": "wheel", "fun": "key.finger", "match": "web1"}`},
		{"POST /", `{"client": "wheel_async", "fun": "key.list_all"}`},
		{"POST /", `{"client": "other", "fun": "test.ping"}`},
		{"POST /", `{"client": `},
		{"POST /", `x`, "Content-Type: image/png"},
		{"POST /run", `[{"client": "local", "tgt": "web1", "fun": "test.ping", ` + aliceFields + `}]`},
		{"POST /run", `[{"client": "local", "tgt": "web1", "fun": "test.ping"}]`},
		{"GET /minions/web1", ""},
		{"GET /minions/nobody", ""},
		{"POST /minions", `[{"tgt": "web1", "fun": "test.ping"}, {"tgt": "nobody", "fun": "test.ping"}]`},
		{"GET /jobs/" + jid, ""},
		{"GET /jobs/19990101000000000000", ""},
		{"GET /keys", ""},
		{"GET /keys/web1", ""},
		{"GET /keys/nobody", ""},
		{"POST /keys", `{"mid": "made", "force": true, ` + aliceFields + `}`},
		{"GET /nothing", ""},
	} {
		want, got := summary(t, theirs.Do(t, c[0], c[1], c[2:]...)), summary(t, ours.Do(t, c[0], c[1], c[2:]...))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q (-salt +ours):\n%s", c, diff)
		}
	}
	var seen [2][]any
	for i, caller := range []ct.Caller{theirs, ours} {
		listed := caller.Do(t, "GET /jobs", "").Value().Get("return")
		for jobs := range listed.Items() {
			seen[i] = append(seen[i], jobs.Get(jid).String())
		}
		seen[i] = append(seen[i], caller.Do(t, "GET /", "").Value().Get("return").String(), hookOnStream(t, caller), summary(t, caller.Do(t, "POST /logout", "{}")))
	}
	if diff := cmp.Diff(seen[0], seen[1]); diff != "" || !strings.Contains(fmt.Sprint(seen[1]), "test.echo") {
		t.Errorf("/jobs, /, /hook, /events and /logout (-salt +ours):\n%s", diff)
	}
}

// hookOnStream returns the answer to a web hook, and what /events shows of it.
func hookOnStream(t *testing.T, caller ct.Caller) []any {
	stream := caller.Open(t.Context(), t, "GET /events", "")
	defer stream.Body.Close()
	lines := bufio.NewScanner(stream.Body)
	lines.Scan()
	seen := []any{stream.Header.Get("Content-Type"), lines.Text(), summary(t, caller.Do(t, "POST /hook/a/b", `{"x": 1}`))}
	saltlab.Await(t, "the hook's event", func() bool { return lines.Scan() && lines.Text() == "tag: salt/netapi/hook/a/b" })
	lines.Scan()
	e := ct.Must(payload.FromJSON([]byte(strings.TrimPrefix(lines.Text(), "data: "))))
	return append(seen, e.Get("tag").String(), e.Get("data").Get("post").String(), e.Get("data").Get("headers").Get("Content-Type").String())
}
