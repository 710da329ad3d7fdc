//go:build salt

package interop

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// site is a master with all that testdata/site has, and a real minion. It notes what it sees, to be compared.
type site struct {
	*testing.T
	lab    *saltlab.Master
	minion *saltlab.Node
	client *client.Client
	git    saltlab.Repository
	db     *saltlab.Postgres
	seen   map[string]string
}

// newSite writes the files, in which $DIR stands for the master's folder, and $GIT for its folder git.
func newSite(t *testing.T, release string) *saltlab.Master {
	rest := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); r.FormValue("password") != "sesame" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = fmt.Fprint(w, `["test.echo", {"@runner": ["notes.who"]}]`)
	}))
	t.Cleanup(rest.Close)
	lab, files := saltlab.NewMaster(t, release, saltlab.Options{"worker_threads": 3}), map[string]string{}
	check(t, fs.WalkDir(os.DirFS("testdata/site"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = strings.NewReplacer("$DIR", lab.Dir, "$GIT", lab.Dir+"/git", "$REST", rest.URL).Replace(readFile(t, "testdata/site", name))
		}
		return err
	}))
	saltlab.WriteFiles(t, lab.Dir, files)
	lab.Configure(saltlab.Options{"saltwire": saltlab.Options{"salt_python": filepath.Join(saltlab.Bin(t, release), "python")}})
	return lab
}

func startSite(t *testing.T, program string) *site {
	s := &site{T: t, lab: newSite(t, saltlab.Latest), seen: map[string]string{}}
	s.git, s.db = saltlab.InitRepository(t, s.lab.Dir+"/git"), saltlab.StartPostgres(t)
	s.git.Commit("master", nil)
	s.lab.Configure(s.db.NewDatabase(t, saltlab.Latest, "salt"))
	s.lab.Configure(ldapOptions(startDirectory(t), nil))
	pam := saltlab.WrapPAM(t, saltlab.Latest, map[string]string{"lab-pia": "sesame"})
	s.lab.Configure(pam)
	s.lab.Program = program
	s.lab.Start()
	s.minion = s.lab.NewMinion(saltlab.Latest, "web1", nil)
	s.minion.Start()
	s.lab.AwaitMinions("web1")
	cfg, err := client.LoadConfig(s.lab.Dir, nil)
	check(t, err)
	cfg.Client.Timeout = saltlab.Patience
	s.client, err = client.Open(cfg)
	check(t, err)
	t.Cleanup(func() { _ = s.client.Close() })
	for name, want := range pam {
		if got, err := s.run(nil, "notes.option", map[string]any{"name": name}); got.String() != fmt.Sprintf("%q", want) {
			t.Fatalf("a login would reach the host's PAM, as Salt's code has %s for %s (%v)", got, name, err)
		}
	}
	return s
}

func (s *site) see(what string, value payload.Raw, err error) {
	if s.seen[what] = value.String(); err != nil {
		s.seen[what] = "fails"
		s.Logf("%s: %.200q", what, err)
	}
}

func (s *site) call(who *job.Credentials, fun string, args ...any) (payload.Raw, error) {
	run, err := s.client.Start(s.Context(), job.Request{Target: target.List("web1"), Fun: fun, Args: args, Auth: who})
	if err != nil {
		return nil, err
	}
	values, err := client.Collect[payload.Raw](s.Context(), run)
	return sorted(values["web1"]), err
}

func (s *site) run(who *job.Credentials, fun string, kwargs map[string]any) (payload.Raw, error) {
	r, err := s.client.Runner(withPatience(s.T), job.Command{Fun: fun, Kwargs: kwargs, Auth: who})
	return sorted(r.Value), err
}

func (s *site) awaitNote(name, text string) string {
	var note []byte
	saltlab.Await(s, name+" in the notes", func() bool {
		note, _ = os.ReadFile(filepath.Join(s.lab.Dir, name+".note"))
		return strings.Contains(string(note), text)
	})
	return string(note)
}

// sorted puts the keys of all maps in order.
func sorted(value payload.Raw) payload.Raw {
	var items []payload.Raw
	for key, item := range value.Fields() {
		items = append(items, slices.Concat(key, sorted(item)))
	}
	if slices.SortFunc(items, func(a, b payload.Raw) int { return bytes.Compare(a, b) }); items != nil {
		return append(payload.AppendMapHeader(nil, len(items)), slices.Concat(items...)...)
	}
	for item := range value.Items() {
		items = append(items, sorted(item))
	}
	if items != nil {
		return payload.List(items...)
	}
	return value
}

// reactions has the minion send an event, and notes the results of the first n jobs, runners and wheel functions that follow.
func (s *site) reactions(tag string, n int) {
	sub, err := s.client.Backend().Subscribe(s.Context(), "salt/job/*/ret/*", "salt/run/*/ret", "salt/wheel/*/ret")
	check(s.T, err)
	defer sub.Close()
	_, err = s.call(nil, "event.send", tag, map[string]any{"who": "me", "n": 5})
	check(s.T, err)
	var results []string
	for ctx := withPatience(s.T); len(results) < n; {
		e, err := sub.Next(ctx)
		if err != nil {
			s.Fatalf("after %s came only %q: %v", tag, results, err)
		}
		fun, _ := e.Data.Get("fun").Text()
		value := e.Data.Get("return")
		if fun == "wheel.key.finger" {
			value = payload.Bool(value.Get("minions").Get("web1") != nil)
		}
		if !slices.Contains([]string{"event.send", "saltutil.find_job", "runner.notes.note"}, fun) {
			results = append(results, fmt.Sprint(fun, " by ", e.Data.Get("user"), " of ", sorted(e.Data.Get("fun_args")), ": ", sorted(value)))
		}
	}
	slices.Sort(results)
	s.seen["reactions to "+tag] = strings.Join(results, "\n")
}

// states keeps of an orchestration what does not change from run to run.
func states(result payload.Raw) payload.Raw {
	var kept payload.Builder
	for key, state := range result.Get("data").Get("site_master").Fields() {
		kept.Entry(key, payload.List(state.Get("result"), state.Get("changes").Get("return"), payload.Bool(state.Get("changes").Get("ret").Get("web1").Truthy())))
	}
	return kept.Raw("retcode", result.Get("retcode")).Build()
}

func (s *site) functions() {
	for fun, kwargs := range map[string]map[string]any{
		"notes.add": {"a": 1, "b": 2}, "notes.missing": nil, "manage.versions": nil, "cache.pillar": {"tgt": "web*"},
		"fileserver.envs": nil, "fileserver.file_list": nil, "fileserver.dir_list": {"saltenv": "base"},
		"match.compound_matches":     {"expr": "I@db:primary and web*", "minion_id": "web1"},
		"state.orchestrate_show_sls": {"mods": "orch.deploy"},
	} {
		value, err := s.run(nil, fun, kwargs)
		s.see(fun, value, err)
	}
	value, err := s.run(nil, "cache.grains", map[string]any{"tgt": "os:*", "tgt_type": "grain"})
	s.see("cache.grains", value.Get("web1").Get("kernel"), err)
	value, err = s.run(nil, "doc.wheel", nil)
	s.see("doc.wheel", payload.List(value.Get("key.accept"), payload.Bool(value.Get("notes.double") != nil)), err)
	value, err = s.run(nil, "state.orchestrate", map[string]any{"mods": "orch.deploy", "pillar": map[string]int{"a": 41}})
	s.see("an orchestration", states(value), err)
	value, err = s.run(nil, "state.orchestrate", map[string]any{"mods": "orch.broken"})
	s.see("a failed orchestration", payload.List(states(value), payload.Bool(err != nil)), nil)
	value, err = s.run(nil, "jobs.last_run", map[string]any{"function": "state.sls"})
	for _, entry := range value.Fields() {
		if s.see("the last run", entry.Get("Result").Get("web1").Get("success"), err); s.lab.Program != "" && entry.Get("EndTime").Len() != 28 {
			s.Errorf("no end time, which Salt keeps only on disk, in %s", entry)
		}
	}
	for fun, kwargs := range map[string]map[string]any{"notes.double": {"n": 4}, "config.values": nil} {
		r, err := s.client.Wheel(s.Context(), job.Command{Fun: fun, Kwargs: kwargs})
		if fun == "config.values" {
			r.Value = r.Value.Get("peer_run")
		}
		s.see(fun, r.Value, err)
	}
	for _, words := range [][]any{{"publish.runner", "notes.add", []int{7}}, {"publish.runner", "notes.who"}, {"state.show_top"}} {
		value, err := s.call(nil, words[0].(string), words[1:]...)
		s.see(fmt.Sprint(words...), value, err)
	}
}

func (s *site) logins() {
	var mu sync.Mutex
	see := func(what string, value payload.Raw, err error) { mu.Lock(); defer mu.Unlock(); s.see(what, value, err) }
	var all sync.WaitGroup
	defer all.Wait()
	for _, who := range []job.Credentials{
		{Eauth: "crew", User: "ann", Password: "sesame"}, {Eauth: "crew", User: "ann", Password: "guess"}, {Eauth: "crew", User: "bob", Password: "sesame"},
		{Eauth: "ldap", User: "lena", Password: "sesame"}, {Eauth: "ldap", User: "lena", Password: "guess"}, {Eauth: "ldap", User: "lars", Password: "sesame"},
		{Eauth: "pam", User: "lab-pia", Password: "sesame"}, {Eauth: "pam", User: "lab-pia", Password: "guess"},
		{Eauth: "rest", User: "rita", Password: "sesame"}, {Eauth: "rest", User: "rita", Password: "guess"},
	} {
		name := fmt.Sprint(who.User, " with ", who.Password, ": ")
		all.Go(func() { // side by side, as a wrong password takes a second
			for _, fun := range []string{"test.echo", "test.arg_repr"} {
				if who.Eauth == "rest" { // beside that login, Salt gives the tokens of all others no rights
					value, err := s.call(&who, fun, "x")
					see(name+fun, payload.Bool(value != nil), err)
				}
			}
			for _, fun := range []string{"notes.who", "notes.add"} {
				value, err := s.run(&who, fun, nil)
				see(name+fun, value, err)
			}
		})
	}
}

// push changes a file and the pillar in git, and notes what the minion then gets.
func (s *site) push() {
	s.git.Commit("master", map[string]string{"states/motd": "new", "pillar/app.sls": "app: {version: 2}"})
	value, err := s.run(nil, "fileserver.update", nil)
	s.see("fileserver.update", value, err)
	value, err = s.run(nil, "git_pillar.update", nil)
	s.see("git_pillar.update", payload.Bool(value.Get("master "+s.git.URL()) != nil), err)
	saltlab.Await(s, "the push to show", func() bool { // Salt skips an update while its timed one runs
		file, _ := s.call(nil, "cp.get_file_str", "salt://motd")
		value, err = s.call(nil, "pillar.items")
		return file.String() == `"new"` && value.Get("app").Get("version").String() == "2"
	})
	s.see("the pillar after a push", value, err)
}

// tables notes what a dashboard would read, and what Salt's own command does.
func (s *site) tables() {
	const ofReactions = "fun IN ('test.arg_clean', 'test.echo') AND jid <= (SELECT max(jid) FROM salt_returns WHERE fun = 'test.arg_clean')"
	s.seen["salt_returns"] = s.db.SQL(s, "salt", `SELECT fun, id, success, return, full_ret->'fun_args', full_ret->'retcode' FROM salt_returns WHERE `+ofReactions+` ORDER BY return::text;
		SELECT DISTINCT fun, id, success, return->'return' FROM salt_returns WHERE fun = 'runner.fileserver.envs'`)
	s.seen["salt_events"] = s.db.SQL(s, "salt", "SELECT tag, master_id, data->'id', data->'data'->'who' FROM salt_events ORDER BY id")
	s.seen["salt-run"] = s.lab.Run("salt-run", "jobs.lookup_jid", s.db.SQL(s, "salt", "SELECT max(jid) FROM salt_returns WHERE fun = 'test.arg_clean'"))
}

func (s *site) pepper(gateway string) {
	api, url := s.lab.NewAPI(nil)
	api.Program = gateway
	api.Start()
	defer api.Stop()
	r := saltlab.Exec(s, "", saltlab.Pepper(s), "-u", url, "-a", "crew", "--username=ann", "--password=sesame", "--client=runner", "state.orchestrate", "mods=orch.deploy")
	answer, err := payload.FromJSON([]byte(r.Stdout))
	for result := range answer.Get("return").Items() {
		answer = states(sorted(result.Get("data").Get("return")))
	}
	if check(s.T, err); answer.String() != strings.Replace(s.seen["an orchestration"], "42", "1", 1) {
		s.Errorf("pepper through %q: %+v", gateway, r)
	}
}

func (s *site) observe(gateways ...string) map[string]string {
	stats, err := s.client.Backend().Subscribe(s.Context(), "salt/stats/*")
	check(s.T, err)
	defer stats.Close()
	s.reactions("site/new/one", 4)
	s.reactions("site/old", 3)
	s.reactions("site/python", 1)
	s.functions()
	s.logins()
	for _, gateway := range gateways {
		s.pepper(gateway)
	}
	s.push()
	s.tables()
	s.awaitNote("started", "started")
	s.awaitNote("scheduled", "scheduled")
	s.seen["event_return"] = s.awaitNote("events", "site/python")
	for e, err := range stats.Events(withPatience(s.T)) {
		if check(s.T, err); e.Data.Get("stats").Get("_return").Get("runs").Truthy() {
			break
		}
	}
	return s.seen
}

func TestASiteWorksAsUnderSaltsMaster(t *testing.T) {
	t.Parallel()
	var salts, ours map[string]string
	var both sync.WaitGroup
	both.Go(func() { t.Run("Salt", func(t *testing.T) { salts = startSite(t, "").observe() }) })
	t.Run("ours", func(t *testing.T) {
		s := startSite(t, saltlab.Build(t, modulePath+"/examples/master"))
		ours = maps.Clone(s.observe("", saltlab.Build(t, modulePath+"/examples/api")))
		s.reload()
	})
	both.Wait()
	for _, what := range slices.Sorted(maps.Keys(salts)) {
		if ours[what] != salts[what] {
			t.Errorf("%s:\nours %.1500s\nSalt %.1500s", what, ours[what], salts[what])
		}
	}
	if salts["lab-pia with sesame: notes.who"] != `"lab-pia"` || salts["lena with sesame: notes.who"] != `"lena"` {
		t.Error("a login by PAM or LDAP does not work under Salt")
	}
	if failed := strings.Count(fmt.Sprint(salts), ":fails"); len(salts) < 50 || failed > 19 {
		t.Errorf("of %d results, %d are failures: %q", len(salts), failed, salts)
	}
}
