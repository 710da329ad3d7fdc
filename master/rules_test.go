package master_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func TestAPeerRuleNeedsTheWholeIDAndNoPillarPattern(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{
			Minions: master.MinionRules{Publish: map[string]eauth.ACL{"web01": acl(eauth.Rule{Fun: "test.echo"})}},
			Pillar: pillar.Func(func(context.Context, pillar.Request) (map[string]string, error) {
				return map[string]string{"dbpass": "hunter2"}, nil
			}),
			Nodegroups: target.Nodegroups{"db": {"I@dbpass:*"}},
		})
		minions := map[string]*channel.Client{"web01": r.minion("web01"), "web01-b": r.minion("web01-b")}
		for _, c := range []struct {
			from, fun, tgt, kind string
			allowed              bool
		}{
			{"web01", "test.echo", "*", "glob", true},
			{"web01-b", "test.echo", "*", "glob", false},
			{"web01", "test.echo,cmd.run", "*", "glob", false},
			{"web01", "test.echo", "dbpass:hunter2", "pillar", true},
			{"web01", "test.echo", "db", "nodegroup", true},
			{"web01", "test.echo", "web* and N@db", "compound", true},
			{"web01", "test.echo", "dbpass:hun*", "pillar", false},
			{"web01", "test.echo", "dbpass:x*", "pillar", false}, // or the kind of answer would tell
			{"web01", "test.echo", "dbpass:hun", "pillar_pcre", false},
			{"web01", "test.echo", "J@dbpass:hun", "compound", false},
			{"web01", "test.echo", "web01 or not I@dbpass:[a-h]*", "compound", false},
		} {
			reply := r.ask(minions[c.from], "minion_pub", fmt.Sprintf(`{"fun": %q, "arg": [], "tgt": %q, "tgt_type": %q}`, c.fun, c.tgt, c.kind))
			if (reply != "{}") != c.allowed {
				t.Errorf("%+v: got %s", c, reply)
			}
		}
	})
}

func TestMineGetWithoutAListLetsNobodyRead(t *testing.T) {
	for text, want := range map[string]bool{"": true, "mine_get:": false, "mine_get: {}": false, "mine_get: {a: ip}": false, "mine_get: {a: }": false, "mine_get: {a: [ip]}": true} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, "master"), []byte("root_dir: "+dir+"\n"+text), 0o600))
		rules := must(master.LoadConfig(dir, nil)).Minions
		bubble.Test(t, func(t *testing.T) {
			r := startOn(t, zeromq.Protocol(), master.Config{Minions: rules})
			a := r.minion("a")
			r.ask(a, "_mine", `{"data": {"ip": 1}}`)
			if got := r.ask(a, "_mine_get", `{"tgt": "*", "fun": "ip"}`); (got != "{}") != want {
				t.Errorf("%q: got %s", text, got)
			}
		})
	}
}

func TestAMineRuleThatCannotBeJudgedDenies(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		data := &shakyMinions{Minions: new(store.MemoryMinions), only: "dmz"}
		r := start(t, master.Config{Stores: master.Stores{Minions: data}})
		const question = `{"tgt": "owner", "fun": "secret"}`
		r.ask(r.minion("owner"), "_mine", `{"data": {"secret": {"__saltmine_acl__": 1, "__data__": "s", "allow_tgt": "not G@role:d", "allow_tgt_type": "compound"}}}`)
		dmz, unknown := r.minion("dmz"), r.dial(auth.IdentityConfig{ID: "dmz-without-grains"})
		if got := r.ask(r.minion("app"), "_mine_get", question); got != `{"owner":"s"}` {
			t.Errorf("a minion that the rule allows got %s", got)
		}
		if got := r.ask(unknown, "_mine_get", question); got != "{}" {
			t.Errorf("a minion that has never sent its grains got %s", got)
		}
		data.set(fails)
		if got, err := r.try(dmz, "_mine_get", js(question)); err == nil {
			t.Errorf("while the store fails: %s", got)
		}
	})
}

func TestANocacheReturnNeverReachesTheDisk(t *testing.T) {
	dir := t.TempDir()
	for _, late := range []string{"b", "c"} { // the second returns to a master that has restarted
		bubble.Test(t, func(t *testing.T) {
			r := startOn(t, tcp.Protocol(), master.Config{CacheDir: dir, Key: must(crypt.GenerateKey(quickSuite()))})
			a, m := r.minion("a"), r.minion(late)
			for _, jid := range []string{"secret", "large"} {
				if late == "b" {
					must(r.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "a.b", JID: jid, Options: payload.Map{{Key: "nocache", Value: true}}}))
				}
			}
			must(a.Do(t.Context(), "_return", new(payload.Builder).Text("jid", "large").Bytes("return", make([]byte, 9<<20)).Build()))
			r.ask(m, "_return", `{"jid": "secret", "return": "hunter2"}`)
			r.ask(a, "_return", `{"jid": "large", "return": 1}`)
			if events := r.count("salt/job/large/ret"); events != 1 {
				t.Errorf("a return and its repeat gave %d events", events)
			}
		})
	}
	for _, jid := range []string{"secret", "large"} {
		if record := must(must(store.NewDiskJobs(dir, "")).Lookup(t.Context(), jid)); len(record.Returns) > 0 {
			t.Errorf("%s has %d returns on disk", jid, len(record.Returns))
		}
	}
}

func TestARestrictedOperatorCannotNameAMinion(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Operators: eauth.Config{Backends: map[string]eauth.Backend{
			"auto": {Authenticator: eauth.InsecureAuto(), Users: map[string]eauth.ACL{"bob": acl(eauth.Rule{Fun: ".*"})}},
		}}})
		r.minion("a")
		request := job.Request{Target: target.Glob("a"), Fun: "a.b", Auth: &job.Credentials{Eauth: "auto", User: "bob"}}
		must(r.Publish(t.Context(), request))
		request.Options.Set("id", "a") // which would let that minion read the returns
		if _, err := r.Publish(t.Context(), request); !errors.Is(err, job.ErrDenied) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAMinionDeletesItsKeyUnlessThatIsOff(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		for _, off := range []bool{false, true} {
			r := start(t, master.Config{Minions: master.MinionRules{NoRevoke: off}})
			reply := r.ask(r.minion("a"), "revoke_auth", `{}`)
			if _, err := r.Keys().Get(t.Context(), auth.Accepted, "a"); (err == nil) != off || reply != fmt.Sprint(!off) {
				t.Errorf("with NoRevoke %v: %s, %v", off, reply, err)
			}
		}
	})
}

func TestManageDownDeletesKeysOnlyWhenAskedAndSure(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		jobs := newShakyJobs()
		r := start(t, master.Config{Stores: master.Stores{Jobs: jobs}})
		r.answer(r.minion("up"))
		r.minion("down")
		accepted := func() string { return strings.Join(must(r.Keys().List(t.Context(), auth.Accepted)), " ") }
		if got := r.runner("manage.down"); got != `["down"]` || accepted() != "down up" {
			t.Errorf("without removekeys: %s, leaving %s", got, accepted())
		}
		if got := r.runner("manage.down", "removekeys=True"); got != `["down"]` || accepted() != "up" {
			t.Errorf("with removekeys: %s, leaving %s", got, accepted())
		}
		jobs.before.set(fails)
		if got := r.runner("manage.down", "removekeys=True"); accepted() != "up" {
			t.Errorf("a minion whose answer the store refused has lost its key: %s", got)
		}
	})
}

func TestJobsExpireAndTheirHookIsTold(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		var told atomic.Pointer[job.Receipt]
		r := start(t, master.Config{
			Stores: master.Stores{KeepJobs: time.Minute},
			Hooks:  master.Hooks{OnPublish: func(_ context.Context, _ job.Job, receipt job.Receipt) { told.Store(&receipt) }},
		})
		r.minion("a")
		jid := must(r.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "a.b"})).JID
		if receipt := told.Load(); receipt == nil || receipt.JID != jid {
			t.Errorf("OnPublish got %v", receipt)
		}
		time.Sleep(50 * time.Second)
		must(r.Lookup(t.Context(), jid))
		time.Sleep(20 * time.Second)
		if _, err := r.Lookup(t.Context(), jid); !errors.Is(err, job.ErrNotFound) {
			t.Errorf("after its time: %v", err)
		}
	})
}

func TestAMinionCallsOnlyTheRunnersOfItsRule(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := startOn(t, tcp.Protocol(), master.Config{Minions: master.MinionRules{Run: map[string]eauth.ACL{"a": acl(eauth.Rule{On: "@runner", Fun: "may.run"})}}})
		a := r.minion("a")
		for fun, want := range map[string]string{"may.run": "true", "may_not.run": "{}"} {
			master.HandleRunner(r.Master, fun, func(context.Context, struct{}) (bool, error) { return true, nil })
			if got := r.ask(a, "minion_runner", `{"fun": "`+fun+`", "arg": []}`); got != want {
				t.Errorf("%s: got %s", fun, got)
			}
		}
	})
}

func TestAnUploadDoesNotWriteThroughALink(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := startOn(t, tcp.Protocol(), master.Config{PKIDir: t.TempDir(), CacheDir: dir, Minions: master.MinionRules{MaxUpload: 100}})
		a, files := r.minion("a"), filepath.Join(dir, "minions", "a", "files")
		r.ask(a, "_file_recv", `{"path": ["first"], "loc": 0, "data": "kept"}`)
		check(t, os.Symlink("first", filepath.Join(files, "link")))
		if got := r.ask(a, "_file_recv", `{"path": ["link"], "loc": 0, "data": "lost"}`); got != "false" || string(must(os.ReadFile(filepath.Join(files, "first")))) != "kept" {
			t.Errorf("got %s", got)
		}
	})
}

func TestAKeyThatWouldTakeMinutesToMakeIsRefused(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := startOn(t, tcp.Protocol(), master.Config{})
		if _, err := r.Wheel(r.ctx, job.Command{Fun: "key.gen", Kwargs: map[string]int{"keysize": 16384}}); !strings.Contains(fmt.Sprint(err), "at most 8192") {
			t.Errorf("got %v", err)
		}
	})
}
