//go:build salt

package interop

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/periodic"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func TestRealMinionsRunEveryJobOfABurstAroundTwoRotations(t *testing.T) {
	t.Parallel()
	jobs := 24
	if os.Getenv("SALTWIRE_SOAK") != "" {
		jobs = 100
	}
	lab := saltlab.NewMaster(t, saltlab.Latest, nil)
	nodes := map[string]*saltlab.Node{}
	for name, link := range allTransports(t, lab) {
		for _, release := range saltlab.Supported() {
			if id := name + "-" + release[:4]; name != "ws" || release != saltlab.V3006 {
				nodes[id] = lab.NewMinion(release, id, link)
			}
		}
	}
	m, ids := serveMaster(t, lab), slices.Sorted(maps.Keys(nodes))
	startAll(slices.Collect(maps.Values(nodes))...)
	m.awaitPing(t, ids...)
	sub, err := m.Subscribe(t.Context(), "salt/job/burst*/ret/*")
	check(t, err)
	defer sub.Close()
	var group sync.WaitGroup
	for i := range jobs {
		group.Go(func() {
			if time.Sleep(time.Duration(i) * 2 * time.Millisecond); i == 0 || i == jobs/2 {
				if err := m.Rotate(t.Context()); err != nil {
					t.Error(err)
				}
			}
			if _, err := m.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "test.true", JID: fmt.Sprint("burst", i)}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	ran := map[string]int{}
	for range jobs * len(ids) {
		ctx, cancel := context.WithTimeout(t.Context(), saltlab.Patience)
		e, err := sub.Next(ctx)
		if cancel(); err != nil {
			t.Fatalf("of %d jobs these were run: %v", jobs, ran)
		}
		ran[path.Base(e.Tag)]++
	}
}

// Salt's older commands read the bus far more slowly than a fleet can fill it.
func TestSaltsCommandPrintsAllOfABurstOfLargeReturns(t *testing.T) {
	t.Parallel()
	const minions, size = 1000, 50 << 10
	for release, framing := range map[string]string{saltlab.V3006: "prefixed", saltlab.V3007: "bare"} {
		lab := saltlab.NewMaster(t, release, saltlab.Options{"saltwire": saltlab.Options{"event_framing": framing}})
		key, err := crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519})
		check(t, err)
		m := serveMaster(t, lab, func(cfg *master.Config) {
			cfg.Key, cfg.Suite = key, crypt.Suite{Key: crypt.Ed25519}
			cfg.Stores.Keys, cfg.Stores.Generations = new(auth.MemoryKeys), new(auth.MemoryGenerations) // spares 2,000 syncs
		})
		published, err := m.Subscribe(t.Context(), "salt/job/*/new")
		check(t, err)
		jid := sync.OnceValue(func() string {
			e, _ := published.Next(t.Context())
			return path.Base(path.Dir(e.Tag))
		})
		var fleet sync.WaitGroup
		for i := range minions {
			identity, err := auth.NewIdentity(auth.IdentityConfig{ID: fmt.Sprint("m", i), Key: key})
			check(t, err)
			c, err := channel.NewClient(channel.ClientConfig{Addr: m.Addr(), Identity: identity, Transport: transport.ClientConfig{Protocol: zeromq.Protocol()}})
			check(t, err)
			_, err = c.Do(t.Context(), "_file_envs", nil)
			check(t, err)
			fleet.Go(func() {
				defer c.Close()
				load := new(payload.Builder).Text("jid", jid()).Text("return", strings.Repeat("x", size)).Int("retcode", 0).Bool("success", true).Build()
				_ = retry.DoIdempotent(t.Context(), retry.Policy{}, func(ctx context.Context) error { _, err := c.Do(ctx, "_return", load); return err })
			})
		}
		// 3007 asks only its socket whether more has come, so it overlooks a last event that it has read ahead.
		ticking, stop := context.WithCancel(t.Context())
		fleet.Go(func() {
			periodic.Every(ticking, time.Second, func() { _ = m.Fire(ticking, event.Event{Tag: "tick"}) })
		})
		result := lab.Try("salt", "*", "app.report", "-t", "60", "--out=json")
		stop()
		if got := strings.Count(result.Stdout, strings.Repeat("x", size)); got != minions {
			t.Errorf("%s printed %d returns: %.300s", release, got, result.Stderr)
		}
		_ = published.Close()
		fleet.Wait()
		m.stop()
	}
}

func TestAMinionWithResourcesRunsAJobForItsHostAlone(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, nil)
	saltlab.WriteFiles(t, lab.PillarDir, map[string]string{"top.sls": "base: {'*': [res]}", "res.sls": "resources: {dummy: {resource_ids: [res1, res2]}}"})
	m, node := serveMaster(t, lab), lab.NewMinion(saltlab.Latest, "res-host", saltlab.Options{"resource_types": []string{"dummy"}})
	node.Start()
	m.awaitPing(t, "res-host")
	sub, err := m.Subscribe(t.Context(), "salt/job/host/ret/*")
	check(t, err)
	defer sub.Close()
	_, err = m.Publish(t.Context(), job.Request{Target: target.Glob("res*"), Fun: "cmd.run", Args: []any{"sleep 2; echo host"}, JID: "host"})
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), saltlab.Patience)
	defer cancel()
	if e, err := sub.Next(ctx); err != nil || e.Data.Get("return").String() != `"host"` || strings.Contains(m.log.String(), "resources are not served") {
		t.Errorf("got %s, %v", e.Data, err)
	}
}

func TestSaltsOwnClientsTakeOurRefusals(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{
		"external_auth": saltlab.Options{"auto": saltlab.Options{"bob": []string{"test.ping"}}}, "netapi_enable_clients": []string{"runner", "wheel"},
	})
	api, address := lab.NewAPI(nil)
	serveMaster(t, lab)
	api.Start()
	for client, fun := range map[string]string{"runner": "jobs.list_jobs", "wheel": "key.list_all"} {
		answer, err := http.PostForm(address+"/run", url.Values{"client": {client}, "fun": {fun}, "eauth": {"auto"}, "username": {"bob"}, "password": {"x"}})
		check(t, err)
		if answer.Body.Close(); answer.StatusCode != http.StatusUnauthorized {
			t.Errorf("a %s that is denied: %s", client, answer.Status)
		}
	}
	if result := lab.Try("salt-run", "-a", "auto", "--username", "bob", "--password", "x", "jobs.list_jobs"); !strings.Contains(result.Stdout+result.Stderr, job.ErrDenied.Error()) {
		t.Errorf("salt-run: %+v", result)
	}
}
