//go:build salt

package interop

import (
	"context"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	"github.com/saltwire/saltwire/crypt"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
)

const examplesPath = "github.com/saltwire/saltwire/examples/"

// clientKey is one key for all of our minions, as RSA keys are slow to make.
var clientKey = sync.OnceValue(func() *crypt.PrivateKey { return ct.Must(crypt.GenerateKey(crypt.Suite{})) })

// newAPILab configures a master for the users and clients of the client tests.
func newAPILab(t *testing.T, release string) *saltlab.Master {
	return saltlab.NewMaster(t, release, saltlab.Options{
		"external_auth": ct.ExternalAuth(), "sharedsecret": ct.Password, "netapi_enable_clients": saltapi.Clients(),
	})
}

func joinFleet(t *testing.T, fleet *ct.Fleet, lab *saltlab.Master, ids ...string) (stop func()) {
	_, logger := newLogBook(t)
	return fleet.Start(t, minion.Config{Masters: []string{saltlab.Addr(lab.RetPort)}, Key: clientKey(), Logger: logger}, ids...)
}

func openLocal(t *testing.T, lab *saltlab.Master) *client.Local {
	where, err := client.LoadConfig(lab.Dir, nil)
	ct.Check(t, err)
	local := ct.Must(client.NewLocal(where))
	t.Cleanup(func() { _ = local.Close() })
	return local
}

func serveGateway(t *testing.T, backend client.Backend, cfg saltapi.Config) (*saltapi.Handler, string) {
	cfg.Clients = saltapi.Clients()
	_, cfg.Logger = newLogBook(t)
	handler := ct.Must(saltapi.NewHandler(backend, cfg))
	server := httptest.NewServer(handler)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return handler, server.URL
}

func openRemote(t *testing.T, url string, requests int) *saltapi.Remote {
	remote := ct.Must(saltapi.NewRemote(saltapi.RemoteConfig{URL: url, Auth: ct.User("alice"), MaxRequests: requests}))
	t.Cleanup(func() { _ = remote.Close() })
	return remote
}

// insistent sends a job again if Salt's own salt-api has raised, as that of 3006 does now and
// then when calls overlap. The jid stays the same, so a minion runs the job once.
type insistent struct{ *saltapi.Remote }

func (b insistent) Publish(ctx context.Context, r job.Request) (job.Receipt, error) {
	for tries := 1; ; tries++ {
		receipt, err := b.Remote.Publish(ctx, r)
		if err == nil || tries == 3 || !strings.Contains(err.Error(), "An unexpected error occurred") {
			return receipt, err
		}
	}
}

func awaitAnswers(t *testing.T, backend client.Backend, tgt string, n int) {
	c := ct.Must(client.New(backend, client.Config{Timeout: time.Second, GatherTimeout: time.Second, SyndicWait: time.Second}))
	saltlab.Await(t, "answers from "+tgt, func() bool {
		run, err := c.Start(t.Context(), ct.Request(tgt, "test.ping"))
		if err != nil {
			return false
		}
		values, _ := client.Collect[bool](t.Context(), run)
		return len(values) == n
	})
}

// sideBySide runs subtests that mostly wait, whatever the limit on parallel tests is.
type sideBySide struct{ sync.WaitGroup }

func (s *sideBySide) run(t *testing.T, name string, test func(*testing.T)) {
	s.Go(func() { t.Run(name, test) })
}

// runSuite runs the cases on each back end, those that mostly wait beside the rest.
func runSuite(t *testing.T, fleet *ct.Fleet, backends map[string]client.Backend, untrimmed int) {
	cfg := client.Config{Timeout: 2 * time.Second, GatherTimeout: 10 * time.Second}
	_, cfg.Logger = newLogBook(t)
	var all sideBySide
	for name, backend := range backends {
		s := ct.Subject{
			Client: ct.Must(client.New(backend, cfg)), Backend: backend, Fleet: fleet,
			Patience: cfg.Timeout + cfg.GatherTimeout, Jobs: 8, Untrimmed: untrimmed, TrimmedForGood: name == "salt-api",
		}
		var busy sync.Mutex // a real master forks for each runner, and takes its time over each sign-in
		for _, c := range ct.Cases() {
			all.run(t, name+"/"+c.Name, func(t *testing.T) {
				if waits := strings.Contains(c.Name, "outcome") || strings.Contains(c.Name, "long") || c.Name == "batch"; !waits {
					busy.Lock()
					defer busy.Unlock()
				}
				c.Run(t, s)
			})
		}
	}
	all.Wait()
}

func runKeys(t *testing.T, backends map[string]client.Backend) {
	for name, backend := range backends {
		t.Run(name+"/keys", func(t *testing.T) { ct.Keys(t, ct.Subject{Client: ct.Must(client.New(backend, client.Config{}))}) })
	}
}

func TestClientDrivesRealMasters(t *testing.T) {
	t.Parallel()
	for _, release := range []string{saltlab.V3006, saltlab.V3008} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			lab := newAPILab(t, release)
			api, realURL := lab.NewAPI(nil)
			python := lab.NewMinion(release, "python", nil)
			saltlab.WriteFiles(t, lab.PKIDir, map[string]string{"minions/absent": clientKey().Public().PEM()})
			startAll(lab.Node, api, python)
			fleet, local := new(ct.Fleet), openLocal(t, lab)
			joinFleet(t, fleet, lab, ct.Live()...)
			awaitAnswers(t, local, "[wp]*", len(ct.Live())+1)
			_, ourURL := serveGateway(t, openLocal(t, lab), saltapi.Config{})
			backends := map[string]client.Backend{"local": local, "gateway": openRemote(t, ourURL, 0), "salt-api": insistent{openRemote(t, realURL, 2)}}

			untrimmed := 0
			if release == saltlab.V3006 { // its master now and then drops a return whose event fills the bus's socket
				untrimmed = 30_000
			}
			var all sideBySide
			all.run(t, "suite", func(t *testing.T) { runSuite(t, fleet, backends, untrimmed) })
			all.run(t, "states", func(t *testing.T) { checkStates(t, lab, local) })
			all.Wait()
			t.Run("starters", func(t *testing.T) { checkStarters(t, lab) })
			if release == saltlab.Latest {
				t.Run("pepper", func(t *testing.T) { checkPepper(t, ourURL) })
				t.Run("answers", func(t *testing.T) { compareAnswers(t, realURL, ourURL) })
			}
			runKeys(t, backends)
		})
	}
}

func TestClientDrivesOurMaster(t *testing.T) {
	t.Parallel()
	lab := newAPILab(t, saltlab.Latest)
	saltlab.WriteFiles(t, lab.PKIDir, map[string]string{"minions/absent": clientKey().Public().PEM()})
	m, fleet := serveMaster(t, lab), new(ct.Fleet)
	joinFleet(t, fleet, lab, ct.Live()...)
	_, url := serveGateway(t, m.Master, saltapi.Config{})
	backends := map[string]client.Backend{"master": m.Master, "local": openLocal(t, lab), "gateway": openRemote(t, url, 0)}
	runSuite(t, fleet, backends, 0)
	runKeys(t, backends)
}

func checkStates(t *testing.T, lab *saltlab.Master, backend client.Backend) {
	saltlab.WriteFiles(t, lab.StatesDir, map[string]string{
		"mixed.sls": "first: test.succeed_with_changes\nsecond:\n  test.fail_without_changes:\n    - name: other\n",
	})
	c := ct.Must(client.New(backend, client.Config{GatherTimeout: saltlab.Patience}))
	results := 0
	for r, err := range client.Results[job.StateRun](t.Context(), ct.Must(c.Start(t.Context(), ct.Request("python", "state.apply", "mixed")))) {
		ct.Check(t, err)
		ct.Is(t, "a failed state", r.Err, client.ErrFailed)
		if sum := r.Value.Summary(); sum.Succeeded != 1 || sum.Changed != 1 || len(sum.Failures) != 1 || sum.Failures[0].Name != "other" {
			t.Errorf("got %+v from %s", sum, r.Return.Value)
		}
		results++
	}
	// Salt would keep the password of this job in its cache.
	r := ct.Request("web1", "test.ping")
	r.Auth = new(ct.User("bob"))
	record := ct.Must(backend.Lookup(t.Context(), ct.Must(c.Publish(t.Context(), r)).JID))
	if load := record.Job.Raw.String(); results != 1 || record.Job.User != "bob" || strings.Contains(load, ct.Password) {
		t.Errorf("%d results; the cache has %s", results, load)
	}
	_, err := c.Start(t.Context(), job.Request{Target: r.Target, Fun: r.Fun, Auth: &job.Credentials{}})
	ct.Is(t, "empty credentials", err, job.ErrUnauthenticated)
}
