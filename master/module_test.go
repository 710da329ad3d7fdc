package master_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport/tcp"
)

type module struct {
	configure          func(*config.Section, *master.Config) error
	run                saboteur
	configured, closed atomic.Int64
}

func (m *module) Configure(options *config.Section, cfg *master.Config) error {
	if m.configured.Add(1); m.configure != nil {
		return m.configure(options, cfg)
	}
	return nil
}

func (m *module) Run(ctx context.Context, _ *master.Master) error { return m.run.act(ctx) }
func (m *module) Close() error                                    { m.closed.Add(1); return nil }

func TestLoadConfigRefusesOnlyWhatNobodyClaims(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "master"), []byte("root_dir: "+dir+"\nreactor: [a: b]\nengines: [c]\nsize: many\n"), 0o600))
	claims := &module{configure: func(options *config.Section, _ *master.Config) error {
		options.Claim("reactor")
		options.Int("size", 1)
		return nil
	}}
	_, err := master.LoadConfig(dir, nil, claims, &module{configure: func(*config.Section, *master.Config) error { panic("a bug") }})
	for text, want := range map[string]bool{"reactor": false, "engines": true, "size": true, "a bug": true} {
		if strings.Contains(fmt.Sprint(err), text) != want {
			t.Errorf("%q in %v: want %v", text, err, want)
		}
	}
}

func TestAModuleLivesAndEndsWithItsMaster(t *testing.T) {
	deaf := make(chan struct{})
	for name, c := range map[string]struct {
		mode     func(context.Context) error
		ends     error
		manyRuns bool
	}{
		"waits":  {mode: stalls},
		"fails":  {mode: fails, ends: errDatabase},
		"panics": {mode: panics, manyRuns: true},
		"hangs":  {mode: func(context.Context) error { <-deaf; return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				deaf = make(chan struct{})
				defer close(deaf)
				var network memnet.Network
				guest := new(module)
				guest.run.set(c.mode)
				m := must(master.New(master.Config{
					Ephemeral: true, Suite: quickSuite(), Modules: []master.Module{guest},
					Listen: func(_, addr string) (net.Listener, error) { return network.Listen(addr) }, Endpoints: []master.Endpoint{master.Loopback(nil)},
				}))
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				start := time.Now()
				err := m.Run(ctx)
				if took := time.Since(start); c.ends != nil && !errors.Is(err, c.ends) || (took < time.Minute) != (c.ends != nil) || took > 66*time.Second {
					t.Errorf("Run returned %v after %v", err, took)
				}
				if runs := guest.run.calls.Load(); guest.configured.Load() != 1 || guest.closed.Load() != 1 || (runs > 1) != c.manyRuns {
					t.Errorf("configured %d times, run %d, closed %d", guest.configured.Load(), runs, guest.closed.Load())
				}
			})
		})
	}
}

func TestMiddlewareWrapsInOrderAndMayChangeOrRefuse(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		suffix := func(text string) master.Middleware {
			return master.Middleware{
				Publish: func(ctx context.Context, p master.Publish, next func(context.Context, master.Publish) (job.Receipt, error)) (job.Receipt, error) {
					if p.Job.Calls[0].Fun == "cmd.run" {
						return job.Receipt{}, fmt.Errorf("%w: not on a Friday", job.ErrDenied)
					}
					p.Job.Calls[0].Fun += text
					return next(ctx, p)
				},
				Return: func(ctx context.Context, r job.Return, next func(context.Context, job.Return) error) error {
					value, _ := r.Value.Text()
					r.Value = payload.Text(value + text)
					return next(ctx, r)
				},
			}
		}
		r := startOn(t, tcp.Protocol(), master.Config{Middleware: []master.Middleware{suffix("1"), suffix("2")}})
		c := r.minion("a")
		if _, err := r.Publish(r.ctx, job.Request{Target: target.List("a"), Fun: "cmd.run"}); !errors.Is(err, job.ErrDenied) || r.Stats().Published > 0 {
			t.Errorf("got %v", err)
		}
		jid := must(r.Publish(r.ctx, job.Request{Target: target.List("a"), Fun: "a.b"})).JID
		r.ask(c, "_return", `{"jid": "`+jid+`", "return": "x"}`)
		if record := must(r.Lookup(r.ctx, jid)); record.Job.Calls[0].Fun != "a.b12" || record.Returns[0].Value.String() != `"x12"` {
			t.Errorf("stored %+v", record)
		}
	})
}

func TestMiddlewareThatMisbehavesCostsOnlyTheWorkThatItWraps(t *testing.T) {
	for how, mode := range map[string]func(context.Context) error{"stalls": stalls, "fails": fails, "panics": panics} {
		for _, kind := range []string{"request", "publish", "return", "command"} {
			t.Run(kind+" "+how, func(t *testing.T) {
				bubble.Test(t, func(t *testing.T) { misbehave(t, kind, mode) })
			})
		}
	}
}

func misbehave(t *testing.T, kind string, mode func(context.Context) error) {
	guests := map[string]*saboteur{"request": {}, "publish": {}, "return": {}, "command": {}}
	r := startOn(t, tcp.Protocol(), master.Config{Middleware: []master.Middleware{{
		Request: func(ctx context.Context, q *channel.Request, next channel.Handler) (payload.Raw, error) {
			if q.Cmd == "_file_envs" {
				if err := guests["request"].act(ctx); err != nil {
					return nil, err
				}
			}
			return next(ctx, q)
		},
		Publish: func(ctx context.Context, p master.Publish, next func(context.Context, master.Publish) (job.Receipt, error)) (job.Receipt, error) {
			if err := guests["publish"].act(ctx); err != nil {
				return job.Receipt{}, err
			}
			return next(ctx, p)
		},
		Return: func(ctx context.Context, ret job.Return, next func(context.Context, job.Return) error) error {
			if err := guests["return"].act(ctx); err != nil {
				return err
			}
			return next(ctx, ret)
		},
		Command: func(ctx context.Context, c master.Command, next func(context.Context, master.Command) (payload.Raw, error)) (payload.Raw, error) {
			if err := guests["command"].act(ctx); err != nil {
				return nil, err
			}
			return next(ctx, c)
		},
	}}})
	c := r.minion("a")
	guests[kind].set(mode)
	for _, mended := range []bool{false, true} {
		for range 20 {
			for name, work := range map[string]func(context.Context) error{
				"request": func(ctx context.Context) error { _, err := c.Do(ctx, "_file_envs", nil); return err },
				"return": func(ctx context.Context) error {
					_, err := c.Do(ctx, "_return", js(`{"jid": "1", "return": 1}`))
					return err
				},
				"command": func(ctx context.Context) error { _, err := r.Wheel(ctx, job.Command{Fun: "key.list_all"}); return err },
				"publish": func(ctx context.Context) error {
					_, err := r.Publish(ctx, job.Request{Target: target.List("a"), Fun: "a.b"})
					return err
				},
			} {
				ctx, cancel := context.WithTimeout(r.ctx, time.Second)
				if err := work(ctx); (err == nil) != (mended || name != kind) {
					t.Fatalf("mended: %v; a %s gave %v", mended, name, err)
				}
				cancel()
			}
		}
		guests[kind].mend()
		time.Sleep(5 * time.Minute)
	}
}

func TestARunnerLearnsItsCallerAndKeepsItsValues(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		type key struct{}
		r := startOn(t, tcp.Protocol(), master.Config{})
		master.HandleRunner(r.Master, "who.asks", func(ctx context.Context, _ struct{}) (string, error) {
			time.Sleep(time.Second)
			c, _ := master.CommandOf(ctx)
			return fmt.Sprint(c.Caller.ACL.IsUnrestricted(), " ", c.JID, " ", ctx.Value(key{}), " ", ctx.Err()), nil
		})
		ctx, cancel := context.WithCancel(context.WithValue(r.ctx, key{}, "mine"))
		jid := must(r.StartRunner(ctx, job.Command{Fun: "who.asks"}))
		cancel()
		time.Sleep(2 * time.Second)
		if got, _ := must(r.Lookup(r.ctx, jid)).Returns[0].Value.Get("return").Text(); got != "true "+jid+" mine <nil>" {
			t.Errorf("got %s", got)
		}
	})
}
