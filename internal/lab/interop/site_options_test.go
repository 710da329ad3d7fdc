//go:build salt

package interop

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/reactor"
	"github.com/saltwire/saltwire/master/store/postgres"
	"github.com/saltwire/saltwire/payload"
)

// The servers that these name are all away, which must not keep a master from starting.
func TestTheStarterTakesWhatSitesUse(t *testing.T) {
	t.Parallel()
	program := saltlab.Build(t, examplesPath+"master")
	const database = "\nreturner.pgjsonb.host: 127.0.0.1\nreturner.pgjsonb.port: $PORT"
	for _, c := range []struct {
		options string
		salt    bool // it needs Salt on the host
		refused string
	}{
		{options: "reactor: [{salt/minion/*/start: [salt://start.sls]}]\nping_on_rotate: true\nmaster_stats: true\njob_cache_store_endtime: true"},
		{options: "fileserver_backend: [git, roots]\ngitfs_provider: pygit2\ngitfs_remotes: ['https://127.0.0.1:$PORT/a.git': [root: salt, base: main]]\n" +
			"ext_pillar: [git: ['__env__ https://127.0.0.1:$PORT/a.git': [root: pillar]]]"},
		{options: "master_job_cache: pgjsonb\nevent_return: pgjsonb" + database},
		{options: "external_auth: {ldap: {ops%: [.*]}}\nauth.ldap.uri: ldap://127.0.0.1:$PORT\nauth.ldap.binddn: uid={{ username }},dc=lab"},
		{salt: true, options: "external_auth: {pam: {ann: [.*]}, crew: {}, rest: {^url: 'http://127.0.0.1:$PORT'}}\neauth_acl_module: rest\n" +
			"engines: [notes: {word: started}]\nmaster_tops: {roles: {}}\nmaster_job_cache: notes\nevent_return: [notes, pgjsonb]" + database},
		{options: "fips_mode: true\ncache: redis\nenable_ssh_minions: true", refused: "fips_mode cache enable_ssh_minions"},
	} {
		lab := newSite(t, saltlab.Latest)
		options := fmt.Sprintf("extension_modules: %s/modules\nrunner_dirs: []\nnotes_dir: %[1]s\n", lab.Dir) + strings.ReplaceAll(c.options, "$PORT", fmt.Sprint(saltlab.FreePort(t)))
		if saltlab.WriteFiles(t, lab.Dir, map[string]string{"master.d/site.conf": options}); !c.salt {
			lab.Configure(saltlab.Options{"saltwire": saltlab.Options{"salt_python": filepath.Join(lab.Dir, "none")}})
		}
		if c.refused != "" {
			r := saltlab.Exec(t, "", program, "-c", lab.Dir)
			for name := range strings.FieldsSeq(c.refused) {
				if r.Code == 0 || !strings.Contains(r.Stderr, name+": not supported") {
					t.Errorf("%s is not refused by name: %+v", name, r)
				}
			}
			continue
		}
		lab.Program = program
		lab.Start()
		console := openConsole(t, lab)
		saltlab.Await(t, "the master to answer", func() bool {
			_, err := console.Client.Wheel(withPatience(t), job.Command{Fun: "key.list_all"})
			return err == nil
		})
		if strings.Contains(options, "endtime") {
			_, err := console.Runner(withPatience(t), job.Command{Fun: "fileserver.update"})
			check(t, err)
			saltlab.Await(t, "an end time", func() bool {
				r, _ := console.Runner(withPatience(t), job.Command{Fun: "jobs.list_jobs"})
				return strings.Contains(r.Value.String(), `"EndTime":"20`)
			})
		}
		if code := lab.Stop(); code != 0 {
			t.Errorf("with %q the master ends with %d", c.options, code)
		}
	}
}

func TestInAClusterEachEventIsActedOnOnce(t *testing.T) {
	t.Parallel()
	_, urls := saltlab.StartNATS(t, 1, "")
	labs := saltlab.NewMembers(t, 2, saltlab.Options{"saltwire": saltlab.Options{"nats": urls}})
	var mu sync.Mutex
	acted := map[string]int{}
	var members []*ourMaster
	var reactors []*reactor.Reactor
	saltlab.WriteFiles(t, labs[0].Dir, map[string]string{"again.sls": "again: {local.test.echo: [tgt: '*', arg: [again]]}"})
	for _, lab := range labs {
		r := reactor.Module()
		r.Add("salt/job/*/ret/*", filepath.Join(labs[0].Dir, "again.sls"))
		reactor.On(r, "count/*", func(ctx context.Context, m *master.Master, e event.Event) error {
			mu.Lock()
			acted[e.Tag]++
			mu.Unlock()
			return m.Fire(ctx, event.Event{Tag: "count/echo"})
		})
		members, reactors = append(members, join(t, lab, r)), append(reactors, r)
	}
	ran := func() (n uint64) { return reactors[0].Stats().Ran + reactors[1].Stats().Ran }
	// Each minion returns to its own member, and so half of the returns come in where their job was not published.
	for i, id := range []string{"a", "b"} {
		runMinion(t, labs[i].NewMinion(saltlab.Latest, id, nil)).await(t)
	}
	saltlab.Await(t, "both minions to subscribe", func() bool { return members[0].Stats().Subscribers+members[1].Stats().Subscribers == 2 })
	jobs, err := members[0].Subscribe(t.Context(), "salt/job/*/new", "last")
	check(t, err)
	defer jobs.Close()

	const events = 50
	consoles := []console{openConsole(t, labs[0]), openConsole(t, labs[1])}
	for i := range events {
		check(t, consoles[i%2].Fire(t.Context(), event.Event{Tag: fmt.Sprint("count/", i)}))
	}
	run, err := consoles[0].Start(t.Context(), job.Request{Target: target.Glob("*"), Fun: "test.ping"})
	check(t, err)
	_, err = client.Collect[payload.Raw](withPatience(t), run)
	check(t, err)
	// The reactor has seen each event and its echo, the two returns, and the four of the two jobs that those have caused.
	saltlab.Await(t, "the reactions", func() bool { return ran() >= 2*events+6 })
	time.Sleep(300 * time.Millisecond)
	check(t, members[1].Fire(t.Context(), event.Event{Tag: "last"}))
	published := 0
	for e, err := range jobs.Events(withPatience(t)) {
		if check(t, err); e.Tag == "last" {
			break
		} else if e.Data.Get("fun").String() == `"test.echo"` {
			published++
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if published != 2 || ran() != 2*events+6 || len(acted) != events || strings.Count(fmt.Sprint(acted), ":1") != events {
		t.Errorf("%d jobs were published, the rules ran %d times, and the events were acted on so often: %v", published, ran(), acted)
	}

	database := postgres.Config{URL: "postgres://" + saltlab.Addr(saltlab.FreePort(t)), Jobs: true}
	cfg := master.Config{Ephemeral: true, Endpoints: []master.Endpoint{master.Loopback(nil)}, Peers: members[0].Config().Peers, Modules: []master.Module{database.Module()}}
	if _, err := master.New(cfg); !strings.Contains(fmt.Sprint(err), "master_job_cache") {
		t.Errorf("a cluster with its jobs in PostgreSQL: %v", err)
	}
}
