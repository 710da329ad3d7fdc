package master_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

func TestATargetThatCannotBeJudgedIsNotNoMatch(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		data := &shakyMinions{Minions: new(store.MemoryMinions), only: "a2"}
		r := start(t, master.Config{Stores: master.Stores{Minions: data}})
		r.minion("a1")
		r.minion("a2")
		publish := func(tgt string) (job.Receipt, error) {
			return r.Publish(t.Context(), job.Request{Target: target.Compound(tgt), Fun: "a.b"})
		}
		for _, mode := range []func(context.Context) error{fails, panics, stalls} {
			data.set(mode)
			for _, tgt := range []string{"G@role:a", "a2 and G@role:a", "not G@role:a"} {
				if _, err := publish(tgt); !errors.Is(err, job.ErrUnavailable) || r.count("salt/job") > 0 {
					t.Errorf("%s: %v", tgt, err)
				}
			}
		}
		data.set(func(context.Context) error { return payload.ErrMalformed })
		if receipt := must(publish("G@role:a")); len(receipt.Minions) != 2 {
			t.Errorf("a minion whose data is damaged may run the job, and only %v are expected", receipt.Minions)
		}
	})
}

func TestAReturnIsToldOnceWhateverTheStoreSaysOfItsCommit(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		jobs, hook := newShakyJobs(), new(saboteur)
		r := start(t, master.Config{Stores: master.Stores{Jobs: jobs}, Hooks: master.Hooks{OnReturn: func(ctx context.Context, _ job.Return) { _ = hook.act(ctx) }}})
		a := r.minion("a")
		for i, mode := range []func(context.Context) error{fails, panics, stalls} {
			load := js(fmt.Sprintf(`{"jid": "%d", "return": true}`, i))
			for _, lost := range []bool{true, false, true, false} { // the last two are repeats after a lost acknowledgement
				if jobs.after.mend(); lost {
					jobs.after.set(mode)
				}
				if _, err := r.try(a, "_return", load); (err != nil) != lost {
					t.Errorf("mode %d: %v", i, err)
				}
				time.Sleep(time.Minute)
			}
			if events, hooks := r.count("salt/job/"), hook.calls.Swap(0); events != 1 || hooks != 1 {
				t.Errorf("mode %d: %d events and %d calls of OnReturn", i, events, hooks)
			}
		}
	})
}

func TestAFailedPillarLeavesTheLastGoodOne(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		source := new(saboteur)
		r := start(t, master.Config{Pillar: pillar.Func(func(ctx context.Context, _ pillar.Request) (map[string]bool, error) {
			return map[string]bool{"blackout": true}, source.act(ctx)
		})})
		a := r.minion("a")
		for i, mode := range []func(context.Context) error{fails, stalls, panics, func(context.Context) error { return retry.Mark(errDatabase, retry.Permanent) }} {
			source.set(mode)
			if got, err := r.try(a, "_pillar", js(`{"grains": {}}`)); (err == nil) != (i >= 2) || err == nil && got.Get("_errors") == nil {
				t.Errorf("mode %d: only an error that will not pass gets a reply, which tells of it: %s, %v", i, got, err)
			}
			if _, err := r.Publish(t.Context(), job.Request{Target: target.Pillar("blackout:true"), Fun: "a.b"}); err != nil {
				t.Errorf("mode %d: %v", i, err)
			}
		}
	})
}

func TestAPublishThatIsCancelledBehindARotationLeavesNoTrace(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{})
		frozen := must(r.minion("frozen").Subscribe(t.Context()))
		defer frozen.Close()
		check(t, r.Rotate(t.Context()))
		must(r.Publish(t.Context(), job.Request{Target: target.List("frozen"), Fun: "a.b"}))
		r.events()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := r.Publish(ctx, job.Request{Target: target.List("frozen"), Fun: "a.b", JID: "late"})
		if _, stored := r.Lookup(t.Context(), "late"); !errors.Is(err, context.DeadlineExceeded) || stored == nil || r.count("salt/job/") > 0 {
			t.Errorf("got %v; the job cache says %v", err, stored)
		}
	})
}

// meetingJobs saves no job until all that it expects have come.
type meetingJobs struct {
	store.Jobs
	all sync.WaitGroup
}

func (s *meetingJobs) Save(ctx context.Context, j job.Job, minions []string) (job.Job, error) {
	s.all.Done()
	s.all.Wait()
	return s.Jobs.Save(ctx, j, minions)
}

func TestAPublishThatAStopFindsBehindARotationSaysSo(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		jobs, errs := &meetingJobs{Jobs: store.NewMemoryJobs(0)}, make(chan error, 3)
		jobs.all.Add(cap(errs))
		r := start(t, master.Config{Stores: master.Stores{Jobs: jobs}})
		frozen := must(r.minion("frozen").Subscribe(t.Context()))
		defer frozen.Close()
		check(t, r.Rotate(t.Context()))
		for range cap(errs) {
			go func() {
				_, err := r.Publish(t.Context(), job.Request{Target: target.List("frozen"), Fun: "a.b"})
				errs <- err
			}()
		}
		check(t, <-errs) // The others wait for its reader to sign in.
		synctest.Wait()
		check(t, r.Close())
		for range cap(errs) - 1 {
			if err := <-errs; !errors.Is(err, master.ErrClosed) {
				t.Error(err)
			}
		}
	})
}

type closingPillar struct {
	pillar.Source
	closed bool
}

func (p *closingPillar) Close() error { p.closed = true; return nil }

func TestAMasterThatFailsOrHasEndedChangesNothing(t *testing.T) {
	source, keys := new(closingPillar), new(auth.MemoryKeys)
	cfg := master.Config{Ephemeral: true, Suite: quickSuite(), Pillar: source, Stores: master.Stores{Keys: keys}, Endpoints: []master.Endpoint{{RequestAddr: "no port", PublishAddr: "no port"}}}
	if _, err := master.New(cfg); err == nil || source.closed {
		t.Errorf("New gave %v, and closed the pillar: %v", err, source.closed)
	}
	cfg.Endpoints = []master.Endpoint{master.Loopback(nil)}
	m, ctx := must(master.New(cfg)), t.Context()
	check(t, m.Keys().Seed(ctx, "a", m.PublicKey()))
	if check(t, m.Close()); !source.closed {
		t.Error("the pillar stays open after Close")
	}
	second := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"Wheel":       second(m.Wheel(ctx, job.Command{Fun: "key.delete", Args: []any{"*"}})),
		"StartRunner": second(m.StartRunner(ctx, job.Command{Fun: "manage.down"})),
		"Publish":     second(m.Publish(ctx, job.Request{Target: target.Glob("*"), Fun: "a.b"})),
		"Present":     second(m.Present(ctx)),
		"Delete":      m.Keys().Delete(ctx, "a"),
		"Rotate":      m.Rotate(ctx),
		"Logout":      m.Logout(ctx, strings.Repeat("0", 64)),
	} {
		if !errors.Is(err, master.ErrClosed) {
			t.Errorf("%s: %v", name, err)
		}
	}
	must(keys.Get(ctx, auth.Accepted, "a"))
}

// oddFS has a file that may not be read, one that shrinks, and one on a disk that is away.
type oddFS struct{ fs.FS }

type shrunk struct{ fs.File }

func (shrunk) Read([]byte) (int, error) { return 0, io.EOF }

func (f oddFS) Stat(name string) (fs.FileInfo, error) { return fs.Stat(f.FS, name) }

func (f oddFS) Open(name string) (fs.File, error) {
	file, err := f.FS.Open(name)
	switch name {
	case "private":
		return nil, fs.ErrPermission
	case "away":
		return nil, errDatabase
	case "shrinks":
		return shrunk{file}, nil
	}
	return file, err
}

func TestAFileErrorThatWillNotPassIsAnsweredAtOnce(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		content := &fstest.MapFile{Data: []byte("content")}
		r := start(t, master.Config{Files: fileserver.FS(oddFS{fstest.MapFS{"private": content, "shrinks": content, "away": content}})})
		a := r.minion("a")
		for _, c := range [][3]string{
			{"_file_hash", "private", `""`}, {"_serve_file", "private", `""`}, {"_serve_file", "shrinks", `{"data":"","dest":"shrinks"}`},
			{"_file_hash", "away", "no reply"}, {"_serve_file", "away", "no reply"},
		} {
			reply, err := r.try(a, c[0], js(`{"saltenv": "base", "loc": 0, "path": "`+c[1]+`"}`))
			if got := map[bool]string{true: reply.String(), false: "no reply"}[err == nil]; got != c[2] {
				t.Errorf("%v: got %s", c, got)
			}
		}
	})
}

func TestAFileNameThatIsNotUTF8IsLeftOutAndNamed(t *testing.T) {
	dir, log := t.TempDir(), new(strings.Builder)
	check(t, errors.Join(os.WriteFile(dir+"/top.sls", nil, 0o600), os.WriteFile(dir+"/caf\xe9", nil, 0o600), os.MkdirAll(dir+"/\xe9t\xe9/x", 0o700)))
	tree := must(fileserver.NewTree(fileserver.Config{Envs: map[string][]fileserver.Root{"base": {{Dir: dir}}}, Logger: slog.New(slog.NewTextHandler(log, nil))}))
	if l, err := tree.List(t.Context(), "base"); err != nil || len(l.Files)+len(l.Dirs) != 1 || !strings.Contains(log.String(), `caf\\xe9`) {
		t.Errorf("got %+v, %v; logged %s", l, err, log)
	}
}

func TestAResourcesReturnDoesNotDisplaceItsHosts(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{})
		a := r.minion("a")
		r.ask(a, "_return", `{"jid": "1", "resource_id": "res1", "return": "the resource's"}`)
		r.ask(a, "_return", `{"jid": "1", "return": "the host's"}`)
		if got := must(r.Lookup(t.Context(), "1")).Returns[0].Value.String(); got != `"the host's"` {
			t.Errorf("got %s", got)
		}
	})
}

func TestALoginServiceThatIsDownIsNoWrongPassword(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		service := new(saboteur)
		r := start(t, master.Config{Operators: eauth.Config{Backends: map[string]eauth.Backend{"site": {
			Authenticator: eauth.AuthenticatorFunc(func(ctx context.Context, _, _ string) ([]string, error) { return nil, service.act(ctx) }),
		}}}})
		for _, mode := range []func(context.Context) error{fails, panics, stalls} {
			service.set(mode)
			if _, err := r.Login(t.Context(), job.Credentials{Eauth: "site", User: "u"}); !errors.Is(err, job.ErrUnavailable) {
				t.Errorf("got %v", err)
			}
			if reply := r.clear(js(`{"cmd": "mk_token", "eauth": "site", "username": "u"}`)); reply.Get("reason").String() != `"unavailable"` {
				t.Errorf("over the network: %s", reply)
			}
		}
	})
}
