//go:build salt

package interop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

// tally counts things by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name]++
}

func (t *tally) snapshot() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}

// balancedFleet is our minions, whose connections go to the members in turn.
type balancedFleet struct {
	minions           []*minion.Minion
	ran, acknowledged tally // by "jid/id"
}

func startBalancedFleet(t *testing.T, labs []*saltlab.Master, first *ourMaster, n int) *balancedFleet {
	var next atomic.Int64
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		lab := labs[int(next.Add(1))%len(labs)]
		port := lab.PublishPort
		if strings.HasSuffix(addr, ":4506") {
			port = lab.RetPort
		}
		return new(net.Dialer).DialContext(ctx, network, saltlab.Addr(port))
	}
	key, err := crypt.GenerateKey(crypt.Suite{})
	if err != nil {
		t.Fatal(err)
	}
	f := new(balancedFleet)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for i := range n {
		id := fmt.Sprint("m", i)
		m, err := minion.New(minion.Config{
			ID: id, Masters: []string{"balancer.invalid"}, Key: key, GrainSources: minion.GrainSources{NoCore: true},
			Transport: transport.ClientConfig{Dial: dial}, RequestTimeout: 5 * time.Second, Retry: retry.Policy{Backoff: retry.Exponential(50*time.Millisecond, time.Second)},
			Hooks: minion.Hooks{OnReturn: func(_ context.Context, r job.Return, err error) {
				if err == nil {
					f.acknowledged.add(r.JID + "/" + id)
				}
			}},
		})
		if err := errors.Join(err, first.Keys().Seed(t.Context(), id, key.Public())); err != nil {
			t.Fatal(err)
		}
		minion.Handle(m, "count.me", func(ctx context.Context, _ struct{}) (bool, error) {
			j, _ := minion.JobOf(ctx)
			f.ran.add(j.JID + "/" + id)
			return true, nil
		})
		running.Go(func() { _ = m.Run(t.Context()) })
		if err := m.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		f.minions = append(f.minions, m)
	}
	return f
}

// awaitAll waits until one job reaches every minion, and none holds a return.
func (f *balancedFleet) awaitAll(t *testing.T, m *ourMaster) {
	t.Helper()
	var ids []string
	for _, each := range f.minions {
		ids = append(ids, each.ID())
	}
	saltlab.Await(t, "the whole fleet to answer", func() bool { return len(m.try(t, 3*time.Second, ids, "count.me")) == len(ids) })
}

func TestAClusterOutlivesEachOfItsParts(t *testing.T) {
	t.Parallel()
	servers, urls := saltlab.StartNATS(t, 3, "")
	labs := saltlab.NewMembers(t, 3, saltlab.Options{"auto_accept": false, "saltwire": saltlab.Options{"nats": saltlab.Options{"url": urls, "timeout": 3}}})
	first := join(t, labs[0])
	for _, lab := range labs[1:] {
		lab.Program = saltlab.Build(t, "github.com/saltwire/saltwire/examples/master")
		lab.Start()
	}
	fleet := startBalancedFleet(t, labs, first, 9)
	events, err := first.Subscribe(t.Context(), "salt/job/*/ret/*", "key")
	if err != nil {
		t.Fatal(err)
	}
	var emitted, refused tally
	var workers sync.WaitGroup
	defer workers.Wait()
	defer events.Close()
	workers.Go(func() {
		for e, err := range events.Events(t.Context()) {
			if err != nil {
				t.Errorf("events: %v", err)
			}
			emitted.add(strings.NewReplacer("salt/job/", "", "/ret", "").Replace(e.Tag))
		}
	})
	streaming, stop := context.WithCancel(t.Context())
	defer stop()
	workers.Go(func() {
		var jids job.IDSource
		for ; streaming.Err() == nil; time.Sleep(50 * time.Millisecond) {
			jid := jids.Next() + "_1"
			if _, err := first.Publish(t.Context(), job.Request{JID: jid, Target: target.Glob("*"), Fun: "count.me"}); errors.Is(err, job.ErrUnavailable) {
				refused.add(jid)
			} else if err != nil && !errors.Is(err, job.ErrUnconfirmed) {
				t.Errorf("publish: %v", err)
			}
		}
	})

	for _, victim := range append([]*saltlab.Node{labs[1].Node, labs[2].Node}, servers...) {
		victim.Kill()
		fleet.awaitAll(t, first)
		victim.Start()
		fleet.awaitAll(t, first)
	}
	for _, server := range servers {
		server.Kill()
	}
	_, err = first.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "count.me"})
	if !errors.Is(err, job.ErrUnavailable) || retry.Classify(err) != retry.Wait || !strings.Contains(err.Error(), "NATS") {
		t.Errorf("without NATS: %v", err)
	}
	startAll(servers...)
	fleet.awaitAll(t, first)
	stop()
	saltlab.Await(t, "every return to be acknowledged and fired", func() bool {
		acknowledged, fired := fleet.acknowledged.snapshot(), emitted.snapshot()
		for name := range fleet.ran.snapshot() {
			if acknowledged[name] == 0 || fired[name] == 0 {
				return false
			}
		}
		return true
	})
	stored, fired, unsent := map[string]bool{}, emitted.snapshot(), refused.snapshot()
	for name, runs := range fleet.ran.snapshot() {
		jid, _, _ := strings.Cut(name, "/")
		if !stored[name] {
			record, _ := first.Lookup(t.Context(), jid)
			for _, r := range record.Returns {
				stored[jid+"/"+r.Minion] = true
			}
		}
		if fired[name] > 0 && (runs != 1 || fired[name] != 1 || !stored[name] || unsent[jid] > 0) {
			t.Errorf("%s ran %d times, was fired %d times; stored: %v; refused: %d", name, runs, fired[name], stored[name], unsent[jid])
		}
	}
	var signIns uint64
	for _, m := range fleet.minions {
		signIns += m.Stats().SignIns
	}
	t.Logf("%d returns, %d publishes refused, %d sign-ins", len(stored), len(unsent), signIns)
	if fired["key"] > 0 || signIns != uint64(len(fleet.minions)) {
		t.Errorf("%d rotations and %d sign-ins", fired["key"], signIns)
	}
}

func TestAKeyDeletedOnOneMemberIsGoneOnAll(t *testing.T) {
	t.Parallel()
	_, url := saltlab.StartNATS(t, 1, "")
	labs := saltlab.NewMembers(t, 3, saltlab.Options{"auto_accept": false, "saltwire": saltlab.Options{"nats": url}})
	members := []*ourMaster{join(t, labs[0]), join(t, labs[1]), join(t, labs[2])}
	fleet := startBalancedFleet(t, labs, members[0], 6)
	stay := []string{"m3", "m4", "m5"}
	for i, m := range members {
		id := fmt.Sprint("m", i)
		if err := m.Keys().Delete(t.Context(), id); err != nil {
			t.Fatal(err)
		}
		deleted := time.Now()
		// The removed minion matches this target too, and would run the job if it could read it.
		receipt, err := members[(i+1)%3].Publish(t.Context(), job.Request{Target: target.Compound("not nobody"), Fun: "count.me"})
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Until(deleted.Add(time.Second)))
		for _, other := range members {
			if _, err := other.Keys().Get(t.Context(), auth.Accepted, id); !errors.Is(err, auth.ErrNoKey) {
				t.Errorf("%s a second later: %v", id, err)
			}
		}
		m.run(t, stay, "count.me")
		saltlab.Await(t, "the others to run the job", func() bool {
			ran := fleet.ran.snapshot()
			return ran[receipt.JID+"/m3"]+ran[receipt.JID+"/m4"]+ran[receipt.JID+"/m5"] == 3
		})
		if fleet.ran.snapshot()[receipt.JID+"/"+id] > 0 {
			t.Errorf("%s ran the next job", id)
		}
	}
}
