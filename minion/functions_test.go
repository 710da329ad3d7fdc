package minion_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
)

func withPillar(data map[string]any) func(*master.Config) {
	return func(cfg *master.Config) {
		cfg.Pillar = pillar.Func(func(context.Context, pillar.Request) (any, error) { return data, nil })
	}
}

// script runs lines of the form "words => retcode value".
func (m *testMaster) script(lines string) {
	m.rig.Helper()
	for line := range strings.Lines(lines) {
		command, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		words := strings.Fields(command)
		r := m.result(time.Minute, m.start(words[0], words[1:]...))
		m.rig.expect(fmt.Sprint(command, " => ", r.Retcode, r.Value), command+" => "+want)
	}
}

type deployArgs struct {
	Name   string `salt:"required"`
	Port   int    `default:"80"`
	DryRun bool
}

func TestCallsEndInSaltsWords(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, m := r.master("a"), r.minion()
		minion.Handle(m.Minion, "app.deploy", func(_ context.Context, a deployArgs) (any, error) {
			switch a.Name {
			case "panic":
				panic("boom")
			case "exit":
				runtime.Goexit()
			case "error":
				return nil, errors.New("no room")
			case "code":
				return minion.Result{Value: "partly", Retcode: 3}, nil
			case "false":
				return map[string]bool{"result": false}, nil
			case "channel":
				return make(chan int), nil
			}
			return fmt.Sprint(a), nil
		}, "Deploys.")
		a.script(`app.deploy web dry_run=yes => 0 "{web 80 true}"
			app.deploy => 1 "Passed invalid arguments to app.deploy: missing the required argument 'name'\nDeploys."
			app.deploy web x => 1 "Passed invalid arguments to app.deploy: argument 'port'...
			app.deploy web x=[1] => 1 "ERROR executing 'app.deploy': The following keyword arguments are not valid: x=[1]"
			app.deploy panic => 1 "The minion function caused an exception: panic: boom...
			app.deploy exit => 1 "ERROR: the function ended its goroutine"
			app.deploy error => 1 "ERROR: no room"
			app.deploy code => 3 "partly"
			app.deploy "false" => 1 {"result":false}
			app.deploy channel => 1 "ERROR: the result of app.deploy cannot be encoded...
			app.dep => 1 {"app.deploy":"Deploys.","app.dep":"'app.dep' is not available."}
			cmd.run id => 1 "'cmd.run' is not available."
			cp.push /etc/hostname => 1 "'cp.push' is not available."
			cp.get_file salt://a relative => 1 {"cp.get_file_str":"Returns the content of a file of the master.","cp.get_file":"'cp.get_file' is not available."}
			sys.doc app => 0 {"app.deploy":"Deploys."}
			sys.list_modules a* c* => 0 ["app","config","cp"]
			sys.argspec app.deploy => 0 {"app.deploy":{"args":["name","port","dry_run"],"defaults":[80,false],"varargs":null,"kwargs":null,...
			test.sleep "2" => 0 true`)
		sudo := a.publish(job.Request{Fun: "test.ping", Options: payload.Map{{Key: "module_executors", Value: []string{"sudo"}}}})
		r.expect(a.result(time.Second, sudo).Value, `"ERROR: the job did not run: the executor 'sudo' is not available"`)
	})
}

func TestSeveralFunctionsGiveOneReturn(t *testing.T) {
	for ordered, want := range map[bool]string{false: `{"test.ping":true,"no.such":"'no.such' is not available."} 1`, true: `[true,"'no.such' is not available."] 1`} {
		onZeroMQ(t, func(r *rig) {
			a, _ := r.master("a"), r.minion(func(cfg *minion.Config) { cfg.Jobs.Ordered = ordered })
			got := a.result(time.Second, a.publish(job.Request{Calls: []job.Call{{Fun: "test.ping"}, {Fun: "no.such"}}}))
			r.expect(fmt.Sprint(got.Value, " ", got.Retcode), want)
		})
	}
}

func TestMiddlewareWrapsFunctionsAndTheFallback(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		wrap := func(name string) func(minion.Handler) minion.Handler {
			return func(next minion.Handler) minion.Handler {
				return func(ctx context.Context, call job.Call) (any, error) {
					value, err := next(ctx, call)
					return fmt.Sprint(name, ":", value), err
				}
			}
		}
		a, _ := r.master("a"), r.minion(func(cfg *minion.Config) {
			cfg.Middleware = append(cfg.Middleware, wrap("outer"), wrap("inner"))
			cfg.Fallback = func(_ context.Context, call job.Call) (any, error) {
				if call.Fun == "no.such" {
					return nil, minion.ErrUnknownFunction
				}
				return "fallback", nil
			}
		})
		a.script(`test.ping => 0 "outer:inner:true"
			pkg.install => 0 "outer:inner:fallback"
			grains.items sanitize=True => 0 "outer:inner:fallback"
			grains.get [a] => 0 "outer:inner:fallback"
			grains.setval [a] 1 => 1 "Passed invalid arguments to grains.setval: argument 'key'...
			no.such => 1 "'no.such' is not available."`)
	})
}

func TestGrainsAndPillarSelectAndBlackOut(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		file := filepath.Join(r.TempDir(), "grains")
		r.expect(os.WriteFile(file, []byte("\ufeffsite: file\r\nrack: 1\r\n"), 0o600), "<nil>")
		a := r.master("a", withPillar(map[string]any{"app": map[string]any{"role": "web"}}))
		m := r.minion(func(cfg *minion.Config) {
			cfg.ID, cfg.Grains, cfg.GrainSources.File = "m", map[string]any{"site": "config", "ipv4": []string{"10.0.0.5"}}, file
			cfg.GrainSources.Func = func(context.Context) (map[string]any, error) { return map[string]any{"disks": 2}, nil }
		})
		for _, minions := range []target.Target{
			target.Glob("?"), target.PCRE("m$"), target.Grain("rack:1"), target.GrainPCRE("site:c.*"), target.Pillar("app:role:w*"),
			target.PillarPCRE("app:role:.e"), target.IPCIDR("10.0.0.0/8"), target.Compound("G@disks:2 and not I@app:role:db"),
		} {
			a.result(time.Second, a.publish(job.Request{Target: minions, Fun: "test.ping"}))
		}
		a.script(`grains.item site rack disks => 0 {"site":"config","rack":1,"disks":2}
			grains.setval site x => 1 "ERROR: the grain site is fixed in the minion's configuration"
			grains.delkey rack => 0 ...
			grains.has_value rack => 0 false
			grains.setval minion_blackout_whitelist [grains.setval] => 0 ...
			grains.setval minion_blackout true => 0 {"minion_blackout":true}
			test.ping => 1 "ERROR executing 'test.ping': Minion in blackout mode...
			saltutil.refresh_pillar => 0 true
			grains.setval minion_blackout false => 0 ...`)
		a.result(time.Second, a.publish(job.Request{Target: target.Grain("minion_blackout:False"), Fun: "test.ping"}))
		r.expect(os.WriteFile(file, []byte("[1]"), 0o600), "<nil>")
		r.expect(m.Refresh(r.Context()), "grains: "+file+": want a map, found...")
		r.expect(m.Grains().Get("disks"), "2")
	})
}

// restlessFS has one file, which can be made to change each time that it is opened.
type restlessFS struct {
	content  string
	restless atomic.Bool
	opened   atomic.Int64
}

func (f *restlessFS) Open(name string) (fs.File, error) {
	data := []byte(f.content)
	if f.restless.Load() {
		data[0] = 'A' + byte(f.opened.Add(1))
	}
	return fstest.MapFS{"big": {Data: data}}.Open(name)
}

func TestFilesAreVerifiedAndReplacedWhole(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		dir, content := r.TempDir(), strings.Repeat("0123456789", 150_000)
		files := &restlessFS{content: content}
		a := r.master("a", func(cfg *master.Config) { cfg.Files = fileserver.FS(files) })
		m := r.minion(func(cfg *minion.Config) { cfg.CacheDir, cfg.HostAccess = dir, true })
		var got bytes.Buffer
		if err := m.Fetch(r.Context(), "salt://big", &got); err != nil || got.String() != content {
			r.Errorf("%d bytes: %v", got.Len(), err)
		}
		r.expect(errors.Is(m.Fetch(r.Context(), "salt://big?saltenv=dev", &got), fs.ErrNotExist), "true")
		a.script(`cp.cache_file salt://big => 0 "` + filepath.Join(dir, "files", "base", "big") + `"
			cp.cache_file salt://big .. => 1 "ERROR: the path and saltenv of salt://big?saltenv=.. lead out of the cache folder"
			cp.get_file_str /etc/hostname => 1 "Passed invalid arguments to cp.get_file_str: argument 'path': it does not start with salt://...`)

		r.expect(must(os.Stat(filepath.Join(dir, "files", "base", "big"))).Mode(), "-rw-------")

		dest := filepath.Join(dir, "dest")
		r.expect(os.WriteFile(dest, []byte("old"), 0o700), "<nil>")
		files.restless.Store(true)
		r.expect(errors.Is(m.Download(r.Context(), "salt://big", dest), minion.ErrHashMismatch), "true")
		a.script("cp.get_file salt://big " + dest + ` => 1 "ERROR: salt://big?saltenv=base: the content does not match...`)
		r.expect([]any{string(must(os.ReadFile(dest))), len(must(os.ReadDir(dir)))}, "[old 2]")
		files.restless.Store(false)
		r.expect(m.Download(r.Context(), "salt://big", dest), "<nil>")
		r.expect([]any{must(os.Stat(dest)).Size(), must(os.Stat(dest)).Mode()}, "[1500000 -rwx------]")
	})
}

func TestEventsMineAndPeers(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a := r.master("a", func(cfg *master.Config) {
			cfg.Minions.Publish = map[string]eauth.ACL{"m": must(eauth.ParseACL(payload.Texts([]string{"test.echo"})))}
		})
		ctx, events := r.Context(), must(a.Subscribe(r.Context(), "app/*"))
		m := r.minion(func(cfg *minion.Config) {
			cfg.Mine.Functions.Set("name", map[string]any{"mine_function": "grains.get", "key": "id"})
		})
		r.minion(func(cfg *minion.Config) { cfg.ID = "gone" }).stop()

		a.script(`event.send app/x {a:} with_grains=[id] => 0 true`)
		r.expect(must(events.Next(ctx)).Data.Get("data").Get("grains"), `{"id":"m"}`)
		r.expect(m.Fire(ctx, "salt/auth", nil), `the master refused the event "salt/auth"...`)

		r.expect(must(minion.MineGet[string](ctx, m.Minion, target.Glob("*"), "name")), "map[m:m]")
		a.script("mine.flush => 0 true\nmine.get * name => 0 {}")
		time.Sleep(time.Hour + time.Minute)
		r.expect(m.MineSend(ctx, "port", 80), "<nil>")
		a.script(`mine.get m name => 0 {"m":"m"}
			mine.get m port => 0 {"m":80}
			mine.send no.such => 1 "ERROR: the function of this name or mine_function failed: no.such: ...`)

		time.Sleep(time.Second) // for a jid that the rig has not used
		results := must(m.Publish(ctx, target.Glob("*"), must(job.NewCall("test.echo", []any{"12"}, nil)), 0))
		r.expect([]any{results.Values, results.Silent}, `[map[m:"12"] [gone]]`)
		_, err := m.Publish(ctx, target.Glob("*"), job.Call{Fun: "test.ping"}, 0)
		r.expect(errors.Is(err, job.ErrDenied), "true")
	})
}

func TestOnlyTheFallbackHasSomethingToSync(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, m := r.master("a"), r.minion()
		a.script("saltutil.sync_modules => 0 []\nsaltutil.sync_all => 0 {\"clouds\":[],...")
		m.stop()
		r.minion(func(cfg *minion.Config) {
			cfg.ID, cfg.Fallback = "n", func(_ context.Context, call job.Call) (any, error) { return call.Args, nil }
		})
		got := a.result(time.Second, a.publish(job.Request{Target: target.List("n"), Fun: "saltutil.sync_all", Args: []any{"dev"}}))
		r.expect(got.Value, `[{"saltenv":"dev","refresh":false,...`)
	})
}

func TestConcurrentAppendsLoseNothing(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, m := r.master("a"), r.minion(func(cfg *minion.Config) { cfg.GrainSources.File = filepath.Join(r.TempDir(), "grains") })
		for i := range 20 {
			a.start("grains.append", "app:ports", fmt.Sprint(i))
		}
		synctest.Wait()
		r.expect(m.Grains().Get("app").Get("ports").Len(), "20")
	})
}
