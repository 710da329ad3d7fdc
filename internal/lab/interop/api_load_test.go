//go:build salt

package interop

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/saltapi"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
)

// poller is a dashboard that asks for many minions' grains at once, and looks up jobs.
type poller struct {
	ct.Caller
	ids   []string
	jid   string
	calls sync.WaitGroup

	mu       sync.Mutex
	outcomes map[string]int
}

func (p *poller) get(t *testing.T, path, proof string) {
	p.calls.Go(func() {
		a := p.Do(t, "GET "+path, "")
		outcome := fmt.Sprint(a.Status)
		if a.Status == http.StatusOK && !strings.Contains(a.Body, proof) {
			t.Errorf("%s: a success without its result: %s", path, a.Body)
		} else if a.Status == http.StatusTooManyRequests && a.Header.Get("Retry-After") == "" {
			t.Errorf("%s: no Retry-After", path)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.outcomes[outcome]++
	})
}

// round starts calls, and does not wait for them.
func (p *poller) round(t *testing.T, calls, lookups int) {
	for i := range calls {
		id := p.ids[i%len(p.ids)]
		p.get(t, "/minions/"+id, `"id":"`+id+`"`)
	}
	for range lookups {
		p.get(t, "/jobs/"+p.jid, `"Function":"grains.items"`)
	}
}

// tally waits for the calls, and returns how many had each status.
func (p *poller) tally(t *testing.T, phase string) map[string]int {
	p.calls.Wait()
	outcomes := p.outcomes
	p.outcomes = map[string]int{}
	t.Logf("%s: %v", phase, outcomes)
	return outcomes
}

func heapInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestGatewayNeverAnswersWithNothingBehindASyndic(t *testing.T) {
	t.Parallel()
	calls, lookups, rounds, pause := 12, 1, 2, time.Second
	cfg := saltapi.Config{MaxCalls: 30, Client: client.Config{MaxOutage: 2 * time.Second}}
	soak := os.Getenv("SALTWIRE_SOAK") != ""
	if soak {
		calls, lookups, rounds, pause, cfg = 60, 2, 12, 5*time.Second, saltapi.Config{}
	}
	upper, lower := newAPILab(t, saltlab.Latest), saltlab.NewMaster(t, saltlab.Latest, nil)
	upper.Configure(saltlab.Options{"order_masters": true})
	if soak {
		upper.Configure(saltlab.Options{"worker_threads": 3})
	}
	syndic := lower.NewSyndic("relay", upper, nil)
	startAll(upper.Node, lower.Node)
	syndic.Start()
	var fleet ct.Fleet
	joinFleet(t, &fleet, upper, "near1", "near2")
	joinFleet(t, &fleet, lower, "far1", "far2", "far3")
	stopLast := joinFleet(t, &fleet, lower, "far4")
	local := openLocal(t, upper)
	awaitAnswers(t, local, "far1,far2,far3,far4,near1,near2", 6)
	handler, url := serveGateway(t, local, cfg)
	p := &poller{
		Caller: ct.Caller{Client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, URL: url}.Login(t, "alice"),
		ids:    []string{"near1", "far1", "far2", "near2", "far3", "far4"}, outcomes: map[string]int{},
	}
	p.jid = p.Do(t, "GET /minions/far1", "").Header.Get(saltapi.HeaderJID)

	t.Run("a glob reaches both levels", func(t *testing.T) {
		ct.Expect(t, "far1=true far2=true far3=true far4=true near1=true near2=true")(
			ct.Must(client.New(local, client.Config{})).Start(t.Context(), ct.Request("*", "test.ping")))
	})
	for range rounds {
		p.round(t, calls, lookups)
		time.Sleep(pause)
	}
	if got := p.tally(t, "healthy"); got["200"] != rounds*(calls+lookups) {
		t.Errorf("healthy: %v", got)
	}

	stopLast()
	syndic.Signal(syscall.SIGSTOP)
	var heap []int64
	for range max(rounds/2, 2) {
		p.round(t, 10*calls, 0)
		time.Sleep(pause)
		heap = append(heap, heapInUse())
	}
	if t.Logf("heap after each round of overload: %v", heap); soak && heap[len(heap)-1] > heap[1]+16<<20 {
		t.Error("the heap grows")
	}
	syndic.Signal(syscall.SIGCONT)
	if soak { // lets the calls for the stopped minion run out
		if got := p.tally(t, "overloaded"); got["429"] == 0 || got["504"] == 0 {
			t.Errorf("overloaded: %v", got)
		}
		p.round(t, calls, lookups)
		time.Sleep(pause / 5)
	}
	upper.Kill()
	saltlab.Await(t, "a free place", func() bool { return handler.Stats().Calls == 0 })
	p.round(t, calls, lookups)
	got := p.tally(t, "overloaded, then without a master")
	if got["503"] < calls || !soak && got["429"] == 0 || got["500"] > 0 {
		t.Errorf("got %v", got)
	}
}
