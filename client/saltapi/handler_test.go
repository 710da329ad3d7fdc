package saltapi_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/master"
)

const (
	asForm   = "Content-Type: application/x-www-form-urlencoded"
	asYAML   = "Content-Type: application/x-yaml"
	password = `"eauth": "sharedsecret", "username": "alice", "password": "` + ct.Password + `"`
)

// gateway is a handler in front of a rig, with alice's session.
type gateway struct {
	ct.Caller
	rig     *ct.Rig
	handler *saltapi.Handler
}

func serve(t testing.TB, cfg saltapi.Config, adjust ...func(*master.Config)) gateway {
	if cfg.Clients == nil {
		cfg.Clients = saltapi.Clients()
	}
	g := gateway{rig: ct.NewRig(t, adjust...)}
	g.handler = ct.Must(saltapi.NewHandler(g.rig.Local(), cfg))
	g.Caller = ct.Caller{Client: g.rig.Serve(g.handler), URL: ct.URL}.Login(t, "alice")
	return g
}

// onEveryTransport gives a test the adjustment that puts one transport between its gateway and its master.
func onEveryTransport(t *testing.T, test func(t *testing.T, over func(*master.Config))) {
	for _, name := range []string{"zeromq", "tcp", "ws"} {
		t.Run(name, func(t *testing.T) { bubble.Test(t, func(t *testing.T) { test(t, ct.Over(name)) }) })
	}
}

func local(tgt, fun, more string) string {
	return fmt.Sprintf(`{"client": "local", "tgt": %s, "fun": %q%s}`, tgt, fun, more)
}

// expect checks the status, and that each text is in the body or is a header with its value.
func expect(t *testing.T, what string, a ct.Answer, status int, texts ...string) {
	t.Helper()
	for _, text := range append(texts, "") {
		name, value, _ := strings.Cut(text, ": ")
		if a.Status != status || !strings.Contains(a.Body, text) && (value == "" || a.Header.Get(name) != value) {
			t.Errorf("%s: want %d with %q; got %d %.400s %v", what, status, text, a.Status, a.Body, a.Header)
			return
		}
	}
	if status >= 400 && a.Value().Get("status").String() != fmt.Sprint(status) {
		t.Errorf("%s: the error is not JSON: %s", what, a.Body)
	}
}

func TestBodiesAsPeopleSendThem(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := serve(t, saltapi.Config{})
		plain := local(`"web1"`, "test.arg_clean", `, "arg": [1, "a;b"], "kwarg": {"k": true}`)
		var wide strings.Builder
		for _, r := range plain {
			wide.WriteString(string(r) + "\x00")
		}
		for name, c := range map[string][]string{
			"a map":             {plain},
			"BOM and CRLF":      {"\ufeff[\r\n" + plain + "\r\n]\r\n\r\n"},
			"UTF-16":            {"\xff\xfe" + wide.String()},
			"letter case":       {plain, "content-TYPE: Application/JSON; Charset=UTF-8", "accept: Application/JSON, text/plain, */*"},
			"text":              {plain, "Content-Type: text/plain"},
			"a browser":         {plain, "Accept: text/html,application/xml;q=0.9,*/*;q=0.8", "X-Auth-Token: ", "Cookie: session_id=" + g.Token},
			"YAML":              {"\ufeff- client: local\r\n\r\n  tgt: web1\r\n  fun: test.arg_clean\r\n  arg: [1, a;b]\r\n  kwarg: {k: yes}\r\n", asYAML},
			"a form":            {"\ufeffclient=local&tgt=web1&fun=test.arg_clean&arg=1&arg=a;b&kwarg=%7Bk%3A+yes%7D&full_return=false\r\n", asForm},
			"blanks at the end": {"client=local&fun=test.arg_clean&arg=1&arg=a%3Bb&arg=k=True&tgt=web1 \n \n", asForm},
			"keyword by arg":    {"client=local&tgt=web1&fun=test.arg_clean&arg=1&arg=a%3Bb&arg=k=True&timeout=3", asForm},
		} {
			expect(t, name, g.Do(t, "POST /", c[0], c[1:]...), 200, `{"return":[{"web1":{"args":[1,"a;b"],"kwargs":{"k":true}}}]}`)
		}
		expect(t, "YAML out", g.Do(t, "POST /", local(`"web1"`, "test.echo", `, "arg": [["no", "1", "a b\n", 1e30, null, "word"]]`), "Accept: application/x-yaml"),
			200, "return:\n  - web1:\n      - \"no\"\n      - \"1\"\n      - \"a b\\n\"\n      - 1.0e+30\n      - null\n      - word\n")
	})
}

func TestBadRequestsRunNothing(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := serve(t, saltapi.Config{Clients: []string{"local", "local_batch"}})
		good := local(`"web1"`, "test.ping", "")
		laughs := "a: &a [" + strings.Repeat("x", 1000) + "]\nb: &b [" + strings.Repeat("*a,", 100) + "]\nc: [" + strings.Repeat("*b,", 100) + "]\n"
		for _, c := range []struct {
			line, body, header string
			status             int
			cause              string
		}{
			{"POST /", `{"client":`, "", 400, "not application/json"},
			{"POST /", `[]`, "", 400, "at least one"},
			{"POST /", `[` + good + `, {"client": "local", "tgt": "*"}]`, "", 400, "fun is missing"},
			{"POST /", `{"client": "wheel", "fun": "key.list_all"}`, "", 400, "netapi_enable_clients"},
			{"POST /", local(`"os:*"`, "test.ping", `, "tgt_type": "grian"`), "", 400, "grian"},
			{"POST /", local(`"os:*"`, "test.ping", `, "expr_form": "grain"`), "", 400, "tgt_type"},
			{"POST /", local(`"*"`, "test.ping", `, "timeout": "soon"`), "", 400, "timeout"},
			{"POST /", `{"client": "local_batch", "tgt": "*", "fun": "test.ping", "batch": "half"}`, "", 400, "batch size"},
			{"POST /", strings.Repeat("[", 100_000), "", 400, "depth"},
			{"POST /", good + strings.Repeat(" ", 1<<20), "", 413, "max_request_body_size"},
			{"POST /", laughs, asYAML, 413, "max_request_body_size"},
			{"POST /", good, "Accept: image/png", 406, "nothing was run"},
			{"POST /", good, "Content-Type: image/png", 406, "Content-Type"},
			{"POST /", good, "X-Auth-Token: 00", 401, "log in"},
			{"POST /run", good, "", 401, "no credentials"},
			{"POST /run", local(`"*"`, "test.ping", `, "token": "00", "key": "", "user": "root"`), "", 401, "unauthenticated"},
			{"POST /login", `{"eauth": "sharedsecret", "username": "alice", "password": "x"}`, "", 401, "unauthenticated"},
			{"POST /hook/a%0A%0Ab", `{}`, "", 400, "invalid event"},
			{"POST /hook/a", `{}`, "X-Auth-Token: ", 401, "log in"},
			{"PUT /jobs", "", "", 405, "Allow: GET"},
			{"GET /nothing", "", "", 404, "route"},
		} {
			var headers []string
			if c.header != "" {
				headers = []string{c.header}
			}
			expect(t, fmt.Sprintf("%s %.80s", c.line, c.body), g.Do(t, c.line, c.body, headers...), c.status, c.cause)
		}
		if n := g.rig.Master.Stats().Published; n > 0 {
			t.Errorf("%d jobs were published", n)
		}
	})
}

func TestNoSuccessMisleads(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, over func(*master.Config)) {
		g := serve(t, saltapi.Config{}, over)
		mixed := local(`["web1", "web2", "absent", "no,key"]`, "check.fail_on", `, "arg": "web2", "tgt_type": "list"`)
		expect(t, "mixed", g.Do(t, "POST /", mixed), 200, `"web1":true`, `"absent":"Minion did not return`,
			"X-Salt-Silent: absent", "X-Salt-Silent-Count: 1", "X-Salt-Failed: web2", "X-Salt-Missing: no%2Ckey")
		expect(t, "all silent", g.Do(t, "GET /minions/absent", ""), 504, `"silent":["absent"]`, `"jid":"2`)
		expect(t, "no match", g.Do(t, "GET /minions/nobody", ""), 200, `{"return":[{}]}`)
		expect(t, "over 1 MiB", g.Do(t, "POST /", local(`"web1"`, "check.big", `, "arg": 2000000`)), 200, strings.Repeat("x", 2_000_000))
		expect(t, "a failed runner", g.Do(t, "POST /", `{"client": "runner", "fun": "jobs.lookup_jid"}`), 200, "X-Salt-Failed: jobs.lookup_jid")
		jid := g.Do(t, "POST /minions", `{"tgt": "web1", "fun": "test.sleep", "arg": 9}`).Header.Get(saltapi.HeaderJID)
		expect(t, "a running job", g.Do(t, "GET /jobs/"+jid, ""), 200, "X-Salt-Silent: web1")
		expect(t, "a key that exists", g.Do(t, "POST /keys", `{"mid": "web1", `+password+`}`), 409, "has a key")
		expect(t, "a new key", g.Do(t, "POST /keys", `{"mid": "a\"b", `+password+`}`), 200, "PRIVATE KEY", `Content-Disposition: attachment; filename="saltkeys-a\"b.tar"`)

		bob := g.Login(t, "bob")
		expect(t, "wheel_async", bob.Do(t, "POST /", `{"client": "wheel_async", "fun": "key.list_all"}`), 401, `"reason":"denied"`)
		expect(t, "a later refusal", bob.Do(t, "POST /", `[`+local(`"web1"`, "test.ping", "")+`,`+local(`"web1"`, "test.false", "")+`]`), 401, `"completed":[{"web1":true}]`)

		lost := make(chan ct.Answer)
		go func() { lost <- g.Do(t, "POST /", local(`"web1"`, "test.sleep", `, "arg": 600`)) }()
		time.Sleep(time.Second)
		g.rig.StopMaster()
		expect(t, "a master lost midway", <-lost, 503, `"reason":"unknown"`, `"jid":"2`, "X-Salt-Silent: web1")
		expect(t, "no master", g.Do(t, "GET /minions/web1", ""), 503, `"reason":"unreachable"`, "Retry-After: 1")
	})
}

func TestSilenceBehindASyndicIsNoEmptySuccess(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, over func(*master.Config)) {
		g := serve(t, saltapi.Config{}, over, func(cfg *master.Config) { cfg.Syndics = []string{"relay"} })
		expect(t, "an id", g.Do(t, "GET /minions/far1", ""), 504, "X-Salt-Silent: far1")
		expect(t, "a glob", g.Do(t, "GET /minions/far*", ""), 504, "a syndic is late")
		expect(t, "a batch", g.Do(t, "POST /", `{"client": "local_batch", "tgt": "far*", "fun": "test.ping"}`), 504)
		expect(t, "a subset", g.Do(t, "POST /", `{"client": "local_subset", "tgt": "far*", "fun": "test.ping"}`), 504)
		expect(t, "async", g.Do(t, "POST /minions", `{"tgt": "far*", "fun": "test.ping"}`), 202, `"minions":[]`, "X-Salt-Syndics: true")
	})
}

func TestParallelCallsForGrainsAllGetThem(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, over func(*master.Config)) {
		g := serve(t, saltapi.Config{}, over)
		g.rig.Requests.Delay(relay.Both, 50*time.Millisecond)
		var callers sync.WaitGroup
		for i := range 60 {
			id := ct.Live()[i%len(ct.Live())]
			callers.Go(func() { expect(t, id, g.Do(t, "GET /minions/"+id, ""), 200, `"id":"`+id+`"`) })
		}
		callers.Wait()
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestOverloadIsShedAndHangingUpFreesEverything(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := serve(t, saltapi.Config{MaxCalls: 20, MaxStreams: 1})
		ctx, hangUp := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { _ = g.Open(ctx, t, "GET /minions/absent", "").Body.Close() })
		}
		defer g.Open(ctx, t, "GET /events", "").Body.Close()
		synctest.Wait()
		expect(t, "a second stream", g.Do(t, "GET /events", ""), 429)
		var heap [2]int64
		for round := range heap {
			for range 600 {
				expect(t, "the excess", g.Do(t, "GET /minions/web1", ""), 429, "Retry-After: 1")
			}
			heap[round] = liveHeap()
		}
		if published := g.rig.Master.Stats().Published; published != 20 || heap[1]-heap[0] > 200<<10 {
			t.Errorf("%d jobs were published, and the heap went from %d to %d", published, heap[0], heap[1])
		}
		hangUp()
		callers.Wait()
		time.Sleep(time.Minute)
		if stats := g.handler.Stats(); stats.Calls+stats.Streams > 0 || stats.Shed != 1201 || g.rig.Master.Stats().Published != 20 {
			t.Errorf("left over: %+v, or a probe", stats)
		}
		expect(t, "afterwards", g.Do(t, "GET /minions/web1", ""), 200, `"id":"web1"`)
	})
}

func TestSessionsAndAddresses(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		elsewhere := []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
		g := serve(t, saltapi.Config{Origins: []string{"https://ui.example"}})
		expect(t, "preflight", g.Do(t, "OPTIONS /", "", "Origin: https://ui.example"), 200, "Access-Control-Allow-Credentials: true")
		expect(t, "another origin", g.Do(t, "GET /", "", "Origin: https://other.example"), 200, "Access-Control-Allow-Origin: *")
		other := g.Login(t, "alice")
		expect(t, "logout", other.Do(t, "POST /logout", ""), 200, "cleared")
		expect(t, "after it", other.Do(t, "GET /stats", ""), 401)
		expect(t, "another session", g.Do(t, "GET /stats", ""), 200, `"sessions":1`)

		for status, cfg := range map[int]saltapi.Config{
			401: {UserAddresses: map[string][]netip.Prefix{"alice": elsewhere, "*": {netip.MustParsePrefix("127.0.0.0/8")}}},
			403: {Addresses: elsewhere},
			200: {Addresses: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}},
		} {
			cfg.Clients = saltapi.Clients()
			direct := ct.Caller{Client: &http.Client{Transport: fromLoopback{ct.Must(saltapi.NewHandler(g.rig.Master, cfg))}}, URL: ct.URL}
			expect(t, "by address", direct.Do(t, "POST /run", local(`"web1"`, "test.ping", ", "+password)), status)
		}
	})
}

func BenchmarkGateway(b *testing.B) {
	g := serve(b, saltapi.Config{})
	b.ReportAllocs()
	for b.Loop() {
		if a := g.Do(b, "POST /", local(`"web1"`, "test.ping", "")); a.Status != http.StatusOK {
			b.Fatal(a.Body)
		}
	}
}

func TestALargeAnswerIsHeldOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := serve(t, saltapi.Config{})
		live := func() int {
			var stats runtime.MemStats
			synctest.Wait()
			runtime.GC()
			runtime.GC() // for the pools
			runtime.ReadMemStats(&stats)
			return int(stats.HeapAlloc)
		}
		const size, commands = 2 << 20, 6
		body := "[" + strings.Repeat(local(`["web1", "web2"]`, "check.big", fmt.Sprintf(`, "tgt_type": "list", "arg": [%d]`, size))+",", commands)
		before := live()
		response := g.Open(t.Context(), t, "POST /", body[:len(body)-1]+"]")
		defer response.Body.Close()
		held := live() - before
		if got := ct.Must(io.Copy(io.Discard, response.Body)); got/size != 2*commands || held > int(got)*14/10 {
			t.Errorf("%d bytes were held for an answer of %d", held, got)
		}
	})
}
