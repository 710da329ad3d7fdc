package saltapi_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// fromLoopback calls a handler without a network.
type fromLoopback struct{ http.Handler }

func (h fromLoopback) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	r.RemoteAddr = "127.0.0.1:1"
	h.ServeHTTP(w, r)
	return w.Result(), nil
}

func (g gateway) fire(t *testing.T, tag, data string) {
	ct.Check(t, g.rig.Master.Fire(t.Context(), event.Event{Tag: tag, Data: ct.Must(payload.FromJSON([]byte(data)))}))
}

func TestStreamsShowNoSecrets(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		g := serve(t, saltapi.Config{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
		stream := g.Open(t.Context(), t, "GET /events?token="+g.Token, "", "X-Auth-Token: ")
		defer stream.Body.Close()
		socket, _, err := websocket.Dial(t.Context(), ct.URL+"/ws/"+g.Token, &websocket.DialOptions{HTTPClient: g.Client}) //nolint:bodyclose // the socket owns it
		ct.Check(t, err)
		defer func() { _ = socket.CloseNow() }()
		ct.Check(t, socket.Write(t.Context(), websocket.MessageText, []byte("websocket client ready")))

		g.fire(t, "salt/job/error", `{"key": "SECRET", "kwargs": {"token": "SECRET", "password": "SECRET"}}`)
		g.fire(t, "salt/job/1/ret/web1", `{"tok": "SECRET", "fun_args": ["password=SECRET"]}`)
		g.fire(t, "one\ndata: forged", `{}`)
		g.Do(t, "POST /run", local(`"web1"`, "test.ping", ", "+password))
		g.Do(t, "POST /keys", `{"mid": "new", `+password+`}`)
		g.Do(t, "POST /login", `{"password": "SECRET`)
		expect(t, "hook", g.Do(t, "POST /hook/last", `{"password": "SECRET", "n": 7}`, "Authorization: SECRET", "Cookie: session_id="+g.Token), 200)
		g.fire(t, "the/end", `{}`)
		synctest.Wait()
		g.Do(t, "POST /logout", "")

		var messages []byte
		for err == nil {
			var message []byte
			_, message, err = socket.Read(t.Context())
			messages = append(messages, message...)
		}
		events := ct.Must(io.ReadAll(stream.Body))
		synctest.Wait()
		for name, c := range map[string][2]string{
			"/events": {string(events), "tag: the/end\ndata: {"}, "/ws": {string(messages), `"tag":"the/end"}` + "\n\n"}, "the log": {log.String(), "/ws/"},
		} {
			for _, secret := range []string{"SECRET", ct.Password, g.Token, "PRIVATE KEY", "\ndata: forged"} {
				if strings.Contains(c[0], secret) || !strings.Contains(c[0], c[1]) {
					t.Fatalf("%s has %q, or lacks %q:\n%s", name, secret, c[1], c[0])
				}
			}
		}
	})
}

func TestAHookKeepsTheSessionOffTheBus(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := gateway{rig: ct.NewRig(t)}
		g.Caller = ct.Caller{Client: g.rig.Serve(ct.Must(saltapi.NewHandler(g.rig.Master, saltapi.Config{}))), URL: ct.URL}.Login(t, "bob")
		sub := ct.Must(g.rig.Master.Subscribe(t.Context(), "salt/netapi/hook/ci/done"))
		g.Do(t, "POST /hook/ci/done", "build=7", asForm, "X-Signature: abc")
		data := ct.Must(sub.Next(t.Context())).Data.String()
		if strings.Contains(data, g.Token) || !strings.Contains(data, `"body":"build=7","post":{"build":"7"}`) || !strings.Contains(data, `"X-Signature":"abc"`) {
			t.Errorf("got %s", data)
		}
	})
}

func TestAStreamNeedsItsRightAndEndsWithIt(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := serve(t, saltapi.Config{}, func(cfg *master.Config) { cfg.Operators.TokenLifetime = time.Minute })
		expect(t, "without @events", g.Login(t, "bob").Do(t, "GET /events", ""), 401, "@events")
		expect(t, "without a token", g.Do(t, "GET /ws", "", "X-Auth-Token: "), 401)
		token := ct.Must(g.rig.Master.Login(t.Context(), ct.User("alice")))
		time.AfterFunc(time.Second, func() { _ = g.rig.Master.Logout(t.Context(), token.Value) })
		began := time.Now()
		for _, c := range []struct {
			token string
			ends  time.Duration
		}{{token.Value, 15 * time.Second}, {g.Token, time.Minute}} {
			if g.Do(t, "GET /events", "", "X-Auth-Token: "+c.token); time.Since(began) != c.ends {
				t.Errorf("it ended after %v, not %v", time.Since(began), c.ends)
			}
		}
		expect(t, "an expired session", g.Do(t, "GET /minions", ""), 401)
	})
}

func TestAStalledStreamIsCutOffAndOthersGetAll(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := serve(t, saltapi.Config{})
		defer g.Open(t.Context(), t, "GET /events", "").Body.Close()
		healthy := ct.Must(g.rig.Remote().Subscribe(t.Context(), "app/*"))
		defer healthy.Close()
		for i := range 60 {
			tag := fmt.Sprint("app/", i)
			g.fire(t, tag, `{"text": "`+strings.Repeat("x", 50_000)+`"}`)
			if e := ct.Must(healthy.Next(t.Context())); e.Tag != tag {
				t.Fatalf("got %s in place of %s", e.Tag, tag)
			}
		}
		if time.Sleep(2 * time.Minute); g.handler.Stats().Streams != 1 {
			t.Errorf("%+v", g.handler.Stats())
		}
	})
}

func TestARemoteLogsInAgainAndReportsTheGap(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g := serve(t, saltapi.Config{}, func(cfg *master.Config) { cfg.Operators.TokenLifetime = time.Minute })
		remote := g.rig.Remote()
		sub := ct.Must(remote.Subscribe(t.Context(), "note"))
		_, err := sub.Next(t.Context())
		ct.Is(t, "at the session's end", err, event.ErrGap)
		g.fire(t, "note", `{"n": 1}`)
		if e, err := sub.Next(t.Context()); err != nil || e.Data.Get("n").String() != "1" {
			t.Errorf("got %s, %v", e.Data, err)
		}
		c := ct.Must(client.New(remote, client.Config{}))
		ct.Expect(t, "web1=true")(c.Start(t.Context(), ct.Request("web1", "test.ping")))
		_, err = c.Start(t.Context(), ct.Request("web1", "test.echo", []byte{0xff}))
		ct.Is(t, "bytes as an argument", err, job.ErrInvalid)
		ct.Is(t, "another tag", remote.Fire(t.Context(), event.Event{Tag: "salt/netapi/hook/../run"}), event.ErrInvalid)
		ct.Check(t, remote.Fire(t.Context(), event.Event{Tag: "salt/netapi/hook/a b"}))
	})
}

func TestARemoteReadsSaltsOwnAnswers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var status, posts int
		rig := ct.NewRig(t)
		rig.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/login":
				fmt.Fprintf(w, `{"return": [{"token": "%040d", "perms": {}}]}`, 1)
			case "/events":
				w.Header().Set("Content-Type", "text/event-stream;charset=utf-8")
				fmt.Fprint(w, "retry: 400\r\ntag: a\r\ndata: {\"tag\": \"a\", \"data\": {\"x\": NaN}}\r\n\r\ntag: b\r\ndata: {\"tag\": \"b\", \"data\": {}}\r\n\r\n")
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			default:
				posts++
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(status)
				fmt.Fprint(w, "<html>")
			}
		}))
		remote := rig.Remote()
		if e, err := ct.Must(remote.Subscribe(t.Context())).Next(t.Context()); err != nil || e.Tag != "b" {
			t.Errorf("after an undecodable event: %q, %v", e.Tag, err)
		}
		c := ct.Must(client.New(remote, client.Config{}))
		for code, want := range map[int]error{200: nil, 307: job.ErrInvalid, 400: job.ErrInvalid, 401: job.ErrDenied, 429: job.ErrOverloaded, 500: nil, 503: client.ErrUnreachable, 504: nil} {
			status, posts = code, 0
			_, err := c.Publish(t.Context(), ct.Request("web1", "test.ping"))
			_, unknown := errors.AsType[*client.UnknownError](err)
			if unknown != (want == nil) || want != nil && !errors.Is(err, want) || posts != 1 && code != 401 {
				t.Errorf("%d: got %v after %d requests", code, err, posts)
			}
		}
	})
}
