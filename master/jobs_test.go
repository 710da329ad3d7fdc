package master_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// fullDisk fails to store returns while it is full.
type fullDisk struct {
	store.Jobs
	full atomic.Bool
}

func (s *fullDisk) SaveReturn(ctx context.Context, r job.Return) (bool, error) {
	if s.full.Load() {
		return false, syscall.ENOSPC
	}
	return s.Jobs.SaveReturn(ctx, r)
}

func TestAReturnIsAcknowledgedOnlyWhenStoredAndFiredOnce(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		jobs := &fullDisk{Jobs: store.NewMemoryJobs(0)}
		r := start(t, master.Config{Stores: master.Stores{Jobs: jobs}})
		c, load := r.minion("m"), js(`{"jid": "1", "return": 5}`)
		r.events()
		jobs.full.Store(true)
		if _, err := c.Do(t.Context(), "_return", load); err == nil || retry.Classify(err) != retry.Unknown || len(r.tags()) > 0 {
			t.Fatalf("with a full disk: %v", err)
		}
		jobs.full.Store(false)
		for range 3 {
			must(c.Do(t.Context(), "_return", load))
		}
		record := must(r.Lookup(t.Context(), "1"))
		if tags := r.tags(); !slices.Equal(tags, []string{"salt/job/1/ret/m"}) || len(record.Returns) != 1 || r.Stats().Repeats != 2 {
			t.Errorf("events %v, record %+v", tags, record)
		}
	})
}

func TestReturnsOfEveryKind(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{})
		c := r.minion("m")
		r.events()
		for load, want := range map[string][]string{
			`{"jid": "nocache", "return": 1}`:                {"salt/job/nocache/ret/m"},
			`{"jid": "../../x", "return": 1}`:                nil,
			`{"jid": "2"}`:                                   nil,
			`{"jid": "3", "return": 1, "resource_id": "db"}`: nil,
			`{"jid": "4", "fun": "state.sls", "retcode": 2, "return": {"pkg_|-a_|-a_|-installed": {"result": false}, "x_|-b_|-b_|-y": {"result": true},
		  "salt/key/_|-c": {"result": false}}}`: {"salt/job/4/ret/m", "pkg.installed", "salt/job/4/sub/m/error/state.sls", "salt/job/4/sub/m/error/state.sls"},
		} {
			if r.ask(c, "_return", load); !slices.Equal(r.tags(), want) {
				t.Errorf("%s does not fire %v", load, want)
			}
		}
		r.ask(c, "_return", `{"jid": "req", "fun": "test.echo", "fun_args": ["hi"], "return": "hi"}`)
		jid, _ := r.events()[0].Data.Get("jid").Text()
		if record := must(r.Lookup(t.Context(), jid)); record.Job.Target.Expr != "m" || record.Job.Calls[0].Args.String() != `["hi"]` || len(record.Returns) != 1 {
			t.Errorf("a minion's own job: %+v", record)
		}
	})
}

func TestAJidMayGainMinionsButNotOtherWork(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Nodegroups: target.Nodegroups{"second": {"G@role:b"}}})
		r.minion("a")
		r.minion("b")
		request := job.Request{JID: "7", Fun: "test.echo", Args: []any{"x"}}
		for _, request.Target = range []target.Target{target.List("a", "nobody"), target.Nodegroup("second")} {
			if receipt := must(r.Publish(t.Context(), request)); len(receipt.Minions) != 1 {
				t.Errorf("%v: %+v", request.Target, receipt)
			}
		}
		r.minion("c")
		all := target.Glob("*")
		for want, requests := range map[error][]job.Request{
			job.ErrConflict: {
				{JID: "7", Target: all, Fun: "cmd.run", Args: []any{"x"}},
				{JID: "7", Target: all, Fun: "test.echo", Args: []any{"y"}},
				{JID: "7", Target: all, Fun: "test.echo", Args: []any{"x"}, User: "eve"},
			},
			job.ErrNoMatch:         {{Target: target.Grain("role:z"), Fun: "f"}},
			job.ErrInvalid:         {{Target: target.PCRE("("), Fun: "f"}, {JID: "req", Target: all, Fun: "f"}},
			job.ErrUnauthenticated: {{Target: all, Fun: "f", Auth: &job.Credentials{}}, {Target: all, Fun: "f", Auth: &job.Credentials{Key: "guess"}}},
		} {
			for _, request := range requests {
				if _, err := r.Publish(t.Context(), request); !errors.Is(err, want) {
					t.Errorf("%+v: %v, want %v", request, err, want)
				}
			}
		}
		if got := must(r.Lookup(t.Context(), "7")).Minions; !slices.Equal(got, []string{"a", "b"}) || r.Stats().Published != 2 {
			t.Errorf("expected minions %v, %d published", got, r.Stats().Published)
		}
	})
}

func operators(rules ...eauth.Rule) eauth.Config {
	return eauth.Config{FailureDelay: -1, Backends: map[string]eauth.Backend{
		"sharedsecret": {Authenticator: eauth.SharedSecret("s3cret"), Users: map[string]eauth.ACL{"alice": must(eauth.NewACL(rules...))}},
	}}
}

func TestOperatorsAreHeldToTheirRulesAndLeaveNoSecrets(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		dir := t.TempDir()
		log := must(os.Create(filepath.Join(t.TempDir(), "log")))
		defer log.Close()
		logger := slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		r := start(t, master.Config{CacheDir: dir, PKIDir: t.TempDir(), Logger: logger, Operators: operators(eauth.Rule{On: "a*", Fun: "test.ping"}, eauth.Rule{On: "@jobs"})})
		r.minion("a")
		r.minion("b")
		password := job.Credentials{Eauth: "sharedsecret", User: "alice", Password: "s3cret"}
		token := must(r.Login(t.Context(), password)).Value
		for _, c := range []job.Credentials{password, {Token: token, User: "root"}} {
			reason := func(q interface{ Command() string }) string {
				reply := r.clear(new(payload.Builder).Text("cmd", q.Command()).Copy(must(message.Encode(q))).Build())
				if why := reply.Get("error"); why != nil && why.Len() != 2 {
					t.Errorf("Salt raises an error from a name and a message alone, not from %s", why)
				}
				text, _ := reply.Get("reason").Text()
				return text
			}
			got := []string{
				reason(message.Publish{Job: must(message.NewJob(job.Request{Target: target.Glob("a"), Fun: "test.ping"})), Auth: c}),
				reason(message.Publish{Job: must(message.NewJob(job.Request{Target: target.Glob("*"), Fun: "test.ping"})), Auth: c}),
				reason(message.Publish{Job: must(message.NewJob(job.Request{Target: target.Glob("a"), Fun: "cmd.run", Options: payload.Map{{Key: "auth_list", Value: []string{".*"}}}})), Auth: c}),
				reason(message.Runner{Call: job.Call{Fun: "jobs.list_jobs"}, Auth: c}),
				reason(message.Runner{Call: job.Call{Fun: "manage.down"}, Auth: c}),
				reason(message.Wheel{Call: job.Call{Fun: "key.list_all"}, Auth: c}),
			}
			if want := []string{"", "denied", "denied", "", "denied", "denied"}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		if _, err := r.Publish(t.Context(), job.Request{Target: target.Glob("a"), Fun: "cmd.run", Options: payload.Map{{Key: "auth_list", Value: []string{"test.*"}}}}); !errors.Is(err, job.ErrDenied) {
			t.Errorf("rules passed down by a syndic: %v", err)
		}
		private, _ := must(r.Wheel(t.Context(), job.Command{Fun: "key.gen"})).Value.Get("priv").Text()
		seen := r.runner("jobs.list_jobs") + fmt.Sprint(r.events()) + string(must(os.ReadFile(log.Name())))
		check(t, fs.WalkDir(os.DirFS(dir), "jobs", func(path string, _ fs.DirEntry, err error) error {
			content, _ := os.ReadFile(dir + "/" + path)
			seen += string(content)
			return err
		}))
		for _, secret := range []string{"s3cret", token, strings.Split(private, "\n")[1], string(must(os.ReadFile(must(filepath.Glob(dir + "/.*_key"))[0])))} {
			if strings.Contains(seen, secret) || !strings.Contains(seen, "alice") {
				t.Errorf("%q is on the bus, in the log or in the job cache", secret)
			}
		}
	})
}

func TestReturnsThatAreNotToBeStoredStayOffTheDisk(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		for _, noReturns := range []bool{true, false} {
			dir := t.TempDir()
			r := start(t, master.Config{PKIDir: t.TempDir(), CacheDir: dir, Stores: master.Stores{NoReturns: noReturns}})
			c := r.minion("m")
			must(r.Publish(t.Context(), job.Request{JID: "1", Target: target.Glob("*"), Fun: "f", Options: payload.Map{{Key: "nocache", Value: !noReturns}}}))
			r.ask(c, "_return", `{"jid": "1", "return": 5}`)
			onDisk := must(must(store.NewDiskJobs(dir, "")).Lookup(t.Context(), "1"))
			if len(onDisk.Returns) != 0 || len(must(r.Lookup(t.Context(), "1")).Returns) != 1 {
				t.Errorf("NoReturns %v: on disk %+v", noReturns, onDisk)
			}
		}
	})
}

func TestRunnersAndWheel(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{})
		type sumArgs struct{ A, B int }
		master.HandleRunner(r.Master, "math.divide", func(_ context.Context, a sumArgs) (int, error) { return a.A / a.B, nil })
		r.answer(r.minion("a"))
		r.minion("b")
		must(r.Publish(t.Context(), job.Request{JID: "20270102030405000006", Target: target.Glob("*"), Fun: "test.ping", User: "u", Metadata: map[string]int{"n": 1}}))
		synctest.Wait()
		const jid = "20270102030405000006"
		entry := `"Function":"test.ping","Arguments":[],"Target":"*","Target-type":"glob","User":"u","Metadata":{"n":1},"StartTime":"2027, Jan 02 03:04:05.000006"`
		for _, c := range []struct {
			words []any
			want  string
		}{
			{[]any{"math.divide", 6, "b=2"}, `3`},
			{[]any{"math.divide", 6, 0}, `"panic: runtime error: integer divide by zero"`},
			{[]any{"math.divide", "c=1"}, `"invalid arguments: unknown keyword arguments: c"`},
			{[]any{"no.such"}, `"'no.such' is not available"`},
			{[]any{"jobs.lookup_jid", jid, "missing=true"}, `{"a":true,"b":"Minion did not return"}`},
			{[]any{"jobs.exit_success", jid}, `{"a":true,"b":false}`},
			{[]any{"jobs.list_job", jid}, `{"jid":"` + jid + `",` + entry + `,"Minions":["a","b"],"Result":{"a":{"return":true,"retcode":0,"success":true}}}`},
			{[]any{"jobs.list_jobs", "search_function=test.*", "search_metadata={n: 1}", "start_time=2027-01-02"}, `{"` + jid + `":{` + entry + `}}`},
			{[]any{"jobs.list_jobs", "search_target=db*"}, `{}`},
			{[]any{"jobs.list_jobs_filter", 1}, `[{` + entry + `,"JID":"` + jid + `"}]`},
			{[]any{"manage.status"}, `{"up":["a"],"down":["b"]}`},
			{[]any{"manage.present"}, `["a"]`},
			{[]any{"manage.not_present"}, `["b"]`},
		} {
			if got := r.runner(c.words[0].(string), c.words[1:]...); got != c.want {
				t.Errorf("%v:\n got %s\nwant %s", c.words, got, c.want)
			}
		}
		for _, c := range [][3]string{
			{"key.reject", "b", `{"minions":["b"]}`},
			{"key.reject", "b include_accepted=true", `{"minions_rejected":["b"]}`},
			{"key.list", "rej", `{"minions_rejected":["b"]}`},
			{"key.accept_dict", "{minions_rejected:\x00[b]} include_rejected=true", `{"minions":["b"]}`},
			{"key.delete", "b*,c", `{}`},
			{"key.delete", "b", `key.delete: no key matches "b"`},
			{"key.gen_accept", "a", `{}`},
			{"key.glob_match", "*", `{"minions":["a"]}`},
		} {
			words := strings.Fields(c[1])
			words[0] = strings.ReplaceAll(words[0], "\x00", " ")
			args, kwargs := job.ParseWords(words)
			ret, err := r.Wheel(t.Context(), job.Command{Fun: c[0], Args: args, Kwargs: kwargs})
			value := ret.Value
			if value.String() != c[2] && fmt.Sprint(err) != c[2] {
				t.Errorf("%s %s: %s, %v", c[0], c[1], value, err)
			}
		}
	})
}
