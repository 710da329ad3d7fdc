package reactor_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/reactor"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/salttest"
)

type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

type site struct {
	*salttest.Fleet
	t   *testing.T
	log logBook
}

func start(t *testing.T, r *reactor.Reactor) *site {
	s := &site{t: t}
	s.Fleet = salttest.Config{Master: func(cfg *master.Config) {
		cfg.Modules, cfg.Logger = []master.Module{r}, slog.New(slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelError}))
	}}.New(t, "web")
	return s
}

func (s *site) fire(tag, data string) {
	raw, err := payload.FromJSON([]byte(data))
	if err = errors.Join(err, s.Master.Fire(s.t.Context(), event.Event{Tag: tag, Data: raw})); err != nil {
		s.t.Fatal(err)
	}
}

// echoes returns the arguments of the minion's calls of test.echo, once all is quiet.
func (s *site) echoes() string {
	time.Sleep(time.Minute)
	var all []string
	for _, call := range s.Minion("web").Calls("test.echo") {
		all = append(all, call.Args.String())
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "a.sls")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func echo(id, word string) string {
	return fmt.Sprintf("%s:\n  local.test.echo:\n    - tgt: web\n    - arg: [%s]\n", id, word)
}

func TestFilesRunOrNameWhatIsWrong(t *testing.T) {
	for name, c := range map[string]struct {
		files        []string
		want, logged string
	}{
		"a template":                     {[]string{echo("a", "{{ data.n + 1 }}, {{ tag }}")}, `[2,"go"]`, ""},
		"as an editor saves it":          {[]string{"\ufeff" + strings.ReplaceAll(echo("a", "x"), "\n", "\r\n\r\n")}, `["x"]`, ""},
		"an empty file":                  {[]string{"{% if false %}a: b{% endif %}"}, "", ""},
		"a later file replaces an id":    {[]string{echo("a", "x"), echo("a", "z")}, `["z"]`, ""},
		"a file that does not render":    {[]string{"{{ data.absent.x }}", echo("a", "x")}, `["x"]`, "absent"},
		"a file that is badly formed":    {[]string{"b: {local.test.echo: text}", echo("a", "x")}, "", "not a list"},
		"a step that fails":              {[]string{"a: {wheel.no.such: []}\n" + echo("b", "x")}, `["x"]`, "not available"},
		"the grains of the host":         {[]string{echo("a", "{{ grains.get('os') }}")}, "", "needs Salt"},
		"a function that reads them":     {[]string{echo("a", "{{ salt['grains.get']('os') }}")}, "", "grains.get"},
		"a requisite":                    {[]string{echo("a", "x") + "    - require: [b]"}, "", "require"},
		"a caller":                       {[]string{"a: {caller.test.ping: []}"}, "", "needs Salt"},
		"no target":                      {[]string{"a: {local.test.echo: []}"}, "", "tgt is missing"},
		"the old name of a target type":  {[]string{echo("a", "x") + "    - expr_form: grain"}, "", "tgt_type"},
		"data is never read as template": {[]string{echo("a", "{{ data.text | json }}")}, `["{{ 1 + 1 }}"]`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				r := reactor.Module()
				for _, text := range c.files {
					r.Add("g*", file(t, text))
				}
				s := start(t, r)
				s.fire("go", `{"n": 1, "text": "{{ 1 + 1 }}"}`)
				got := s.echoes()
				s.log.mu.Lock()
				defer s.log.mu.Unlock()
				if log := s.log.text.String(); got != c.want || !strings.Contains(log, c.logged) || c.logged == "" && log != "" {
					t.Errorf("got %s, and the log %s", got, log)
				}
			})
		})
	}
}

func TestAReactionDoesNotSetItselfOff(t *testing.T) {
	ping := job.Request{Target: target.List("web"), Fun: "test.ping"}
	for name, c := range map[string]struct {
		add  func(*testing.T, *reactor.Reactor)
		want string
	}{
		"by a job's return": {func(t *testing.T, r *reactor.Reactor) { r.Add("salt/job/*/ret/*", file(t, echo("a", "x"))) }, `["x"] ["x"]`},
		"by a job's start":  {func(t *testing.T, r *reactor.Reactor) { r.Add("salt/job/*/new", file(t, echo("a", "x"))) }, `["x"] ["x"]`},
		"through another": {func(t *testing.T, r *reactor.Reactor) {
			r.Add("salt/job/*/ret/*", file(t, "{% if data.fun_args != ['a'] %}"+echo("a", "a")+"{% endif %}"), file(t, "{% if data.fun_args == ['a'] %}"+echo("b", "b")+"{% endif %}"))
		}, `["a"] ["a"] ["b"] ["b"]`},
		"by an event in Go": {func(_ *testing.T, r *reactor.Reactor) {
			reactor.On(r, "salt/job/*/ret/*", func(ctx context.Context, m *master.Master, e event.JobReturn) error {
				if e.Return.Fun != "test.ping" {
					return nil
				}
				return m.Fire(ctx, event.Event{Tag: "again"})
			})
			reactor.On(r, "again", func(ctx context.Context, m *master.Master, e event.Event) error {
				_, err := m.Publish(ctx, job.Request{Target: ping.Target, Fun: "test.echo", Args: []any{"x"}})
				return errors.Join(err, m.Fire(ctx, event.Event{Tag: e.Tag}))
			})
		}, `["x"] ["x"]`},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				r := reactor.Module()
				c.add(t, r)
				s := start(t, r)
				for range 2 {
					if _, err := s.Master.Publish(t.Context(), ping); err != nil {
						t.Fatal(err)
					}
				}
				if got := s.echoes(); got != c.want {
					t.Errorf("got %s", got)
				}
			})
		})
	}
}

func TestABurstAndAReactionThatMisbehavesLoseNoOtherEvent(t *testing.T) {
	for name, bad := range map[string]func(context.Context) error{
		"fails": func(context.Context) error { return errors.New("no") }, "panics": func(context.Context) error { panic("a bug") },
		"stalls": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				const burst = 2000
				type count struct{ N int64 }
				r, next := reactor.Module(), new(atomic.Int64)
				reactor.On(r, "burst", func(ctx context.Context, _ *master.Master, _ count) error { return bad(ctx) })
				reactor.On(r, "burst", func(_ context.Context, _ *master.Master, c count) error {
					if time.Sleep(time.Millisecond); !next.CompareAndSwap(c.N, c.N+1) {
						t.Errorf("event %d came in place of %d", c.N, next.Load())
					}
					return nil
				})
				s := start(t, r)
				for n := range burst {
					s.fire("burst", fmt.Sprintf(`{"n": %d}`, n))
				}
				if time.Sleep(5 * time.Second); next.Load() != burst || r.Stats().Lost > 0 {
					t.Errorf("%d events, %+v", next.Load(), r.Stats())
				}
			})
		})
	}
}

func TestBadRulesAreNamed(t *testing.T) {
	for text, want := range map[string]string{"reactor: {a: b}": "a list of rules", "reactor: [{a: b, c: d}]": "one tag", "reactor: /no/such/file": "no such file"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "master"), []byte("root_dir: "+dir+"\n"+text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := master.LoadConfig(dir, nil, reactor.Module()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
