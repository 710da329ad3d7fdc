//go:build salt

package interop

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
)

// absentFleet is the size of a run: minions that are accepted but away, those that are there, and the jobs.
type absentFleet struct{ absent, live, toLists, toAll int }

func TestAbsentMinionsAndAStuckReaderCostNoReturnAndNoMemory(t *testing.T) {
	t.Parallel()
	size := absentFleet{2000, 10, 600, 20}
	if os.Getenv("SALTWIRE_SOAK") != "" {
		size = absentFleet{10_000, 100, 100_000, 1000}
	}
	for name, program := range map[string]string{"disk": "examples/master", "memory": "internal/lab/interop/memorymaster"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab := saltlab.NewMaster(t, saltlab.Latest, nil)
			lab.Program = saltlab.Build(t, "github.com/saltwire/saltwire/"+program)
			size.start(t, lab)
			peak := size.load(t, lab)
			if name == "disk" { // the salt command reads the job from there
				out := lab.Try("salt", "-b", "25%", "*", "test.echo", "batched", "--out=txt", "-t", "10").Stdout
				if got := strings.Count(out, ": batched"); got != size.live {
					t.Errorf("salt -b printed %d returns of %d", got, size.live)
				}
			}
			if peak = max(peak, lab.Usage().Memory); peak > 150<<20 {
				t.Errorf("the master grew to %d MiB", peak>>20)
			}
		})
	}
}

func (f absentFleet) start(t *testing.T, lab *saltlab.Master) {
	key, err := crypt.GenerateKey(crypt.Suite{})
	if err != nil {
		t.Fatal(err)
	}
	keys := map[string]string{}
	for i := range f.absent {
		keys[fmt.Sprint("away", i)] = key.Public().PEM()
	}
	saltlab.WriteFiles(t, filepath.Join(lab.PKIDir, "minions"), keys)
	lab.Start()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for i := range f.live {
		m, err := minion.New(minion.Config{
			ID: fmt.Sprint("live", i), Masters: []string{saltlab.Addr(lab.RetPort)}, Key: key, GrainSources: minion.GrainSources{NoCore: true},
			Security: minion.Security{InsecureUnsignedPublishes: true}, // spares the test most of its work
		})
		if err != nil {
			t.Fatal(err)
		}
		running.Go(func() { _ = m.Run(t.Context()) })
		if err := m.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

// load publishes the jobs, counts every return on the bus, and returns the master's peak memory.
func (f absentFleet) load(t *testing.T, lab *saltlab.Master) (peak int64) {
	cfg, err := client.LoadConfig(lab.Dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	backend, err := client.NewLocal(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer backend.Close()
	var jids job.IDSource
	// run sends a job, or the probe that a client sends after one, and waits for the live minions.
	run := func(ctx context.Context, n int) error {
		ids := []string{fmt.Sprint("live", n%f.live)}
		for i := range 99 {
			ids = append(ids, fmt.Sprint("away", (n*99+i)%f.absent))
		}
		request, want := job.Request{JID: jids.Next(), Target: target.List(ids...), Fun: "test.ping"}, 1
		if n%(f.toLists/f.toAll+1) == 0 {
			request.Target, want = target.Glob("*"), f.live
		} else if n%2 == 0 {
			request.Fun, request.Args = "saltutil.find_job", []any{"1"}
		}
		ctx, cancel := context.WithTimeout(ctx, saltlab.Patience)
		defer cancel()
		returns, err := backend.Subscribe(ctx, "salt/job/"+request.JID+"/ret/*")
		if err != nil {
			return err
		}
		defer returns.Close()
		for _, err = backend.Publish(ctx, request); err == nil && want > 0; want-- {
			_, err = returns.Next(ctx)
		}
		return err
	}
	const stages = 10
	for stage, each := 0, (f.toLists+f.toAll)/stages; stage < stages; stage++ {
		// A reader that never reads, and a writer that dies in the middle of an event.
		bus := event.MasterAddress(lab.SockDir)
		for _, path := range []string{bus.Pub, bus.Pull} {
			conn, err := net.DialTimeout("unix", path, time.Minute)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if path == bus.Pull {
				_, _ = conn.Write([]byte("\x82\xa4head"))
				_ = conn.Close()
			}
		}
		group, ctx := errgroup.WithContext(t.Context())
		group.SetLimit(8)
		for n := stage * each; n < (stage+1)*each; n++ {
			if group.Go(func() error { return run(ctx, n) }); n%(each/5) == 0 {
				peak = max(peak, lab.Usage().Memory)
			}
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
		t.Logf("after %d jobs: %d MiB, at most %d", (stage+1)*each, lab.Usage().Memory>>20, peak>>20)
	}
	return peak
}
