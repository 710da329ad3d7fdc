package faults

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/syndic"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport"
)

const syndicID = "syndic"

var (
	fullSize = os.Getenv("SALTWIRE_SOAK") != ""
	suite    = crypt.Suite{Key: crypt.Ed25519}
)

// pace has the times of a world. The zero value has the library's defaults.
type pace struct {
	limits   transport.Limits
	timeout  time.Duration
	retry    retry.Policy
	patience client.Config
}

// world is a fleet whose every connection passes a link that can fail.
type world struct {
	pace
	t       *testing.T
	random  *rand.Rand
	network network
	ledger  *ledger
	logger  *slog.Logger
	// keyDir has the owner's key, which all masters share.
	keyDir    string
	masterKey *crypt.PrivateKey
	// modules is nil unless the roles have them.
	modules *modules

	sites   []*site
	members []*member
	syndic  *syndic.Syndic
	links   []*relay.Link
	// local are the links that carry a bus too, and deaf those of them that have lost bytes.
	local, deaf []*relay.Link
	calls       sync.WaitGroup
	endings     []func()
}

// member is a minion, with the masters that it works for.
type member struct {
	*minion.Minion
	number   int
	sites    []*site
	failover bool
}

func newWorld(t *testing.T, seed uint64, n network, keyDir string, l *ledger) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), network: n, ledger: l, keyDir: keyDir, masterKey: newKey(t)}
	t.Cleanup(w.end)
	return w
}

func newKey(t *testing.T) *crypt.PrivateKey {
	key, err := crypt.GenerateKey(suite)
	must(t, err)
	return key
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	must(w.t, err)
}

func (w *world) atEnd(f func()) { w.endings = append(w.endings, f) }

// end stops everything, and can be called again.
func (w *world) end() {
	for _, f := range slices.Backward(w.endings) {
		f()
	}
	w.endings = nil
	w.calls.Wait()
	for _, l := range w.links {
		_ = l.Close()
	}
}

// background runs a role, which must not end until stop is called.
func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil || ctx.Err() == nil {
			t.Errorf("a role ended with %v", err)
		}
	})
	return func() { cancel(); running.Wait() }
}

func (w *world) background(run func(context.Context) error) (stop func()) {
	return background(w.t, run)
}

func (w *world) addLink() relay.DialFunc {
	link := new(relay.Link)
	w.links = append(w.links, link)
	return link.Dialer(w.network.Dial)
}

func (w *world) transport(protocol int, dial relay.DialFunc) transport.ClientConfig {
	return transport.ClientConfig{Protocol: protocols[protocol], Dial: dial, Limits: w.limits}
}

func requestAddrs(sites []*site, protocol int) (addrs []string) {
	for _, s := range sites {
		addrs = append(addrs, s.requestAddr(protocol))
	}
	return addrs
}

func memberID(number int) string { return fmt.Sprintf("m%04d", number) }

func (w *world) addMember(protocol int, dial relay.DialFunc, failover bool, sites ...*site) {
	m := &member{number: len(w.members), sites: sites, failover: failover}
	cfg := minion.Config{
		ID: memberID(m.number), Masters: requestAddrs(sites, protocol), Failover: failover, Key: newKey(w.t), Suite: suite,
		Transport: w.transport(protocol, dial), RequestTimeout: w.timeout, Retry: w.retry, Logger: w.logger,
		GrainSources: minion.GrainSources{NoCore: true}, Mine: minion.Mine{Interval: -1},
		Hooks: minion.Hooks{OnReturn: func(_ context.Context, r job.Return, err error) { w.ledger.noteAcknowledged(r, err) }},
	}
	if w.modules != nil {
		w.modules.equipMinion(&cfg)
	}
	var err error
	m.Minion, err = minion.New(cfg)
	w.must(err)
	minion.Handle(m.Minion, workFun, func(ctx context.Context, o order) (proof, error) {
		w.ledger.noteRun(proof{o.Job, m.number})
		select {
		case <-time.After(o.takes()):
		case <-ctx.Done():
		}
		return proof{o.Job, m.number}, nil
	})
	w.members = append(w.members, m)
	w.accept(m)
	w.atEnd(w.background(m.Run))
}

func (w *world) addSyndic(lower *site, uppers ...*site) {
	protocol := w.random.IntN(len(protocols))
	var err error
	w.syndic, err = syndic.New(lower.backend(), syndic.Config{
		ID: syndicID, Masters: requestAddrs(uppers, protocol), Ephemeral: true, Suite: suite,
		Transport: w.transport(protocol, w.addLink()), RequestTimeout: w.timeout, Retry: w.retry, Logger: w.logger,
	})
	w.must(err)
	for _, s := range uppers {
		w.must(s.master.Keys().Seed(context.Background(), syndicID, w.syndic.PublicKey()))
	}
	w.atEnd(w.background(w.syndic.Run))
}

// await waits until unmet has no more complaint.
func await(t *testing.T, step time.Duration, unmet func() string) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(step) {
		why := unmet()
		if why == "" {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("still after five minutes: %s", why)
		}
	}
}

// unrest names something that is not connected, or still has work.
func (w *world) unrest() string {
	for _, m := range w.members {
		want := len(m.sites)
		if m.failover {
			want = 1
		}
		if s := m.Stats(); s.Connected != want || s.Running+s.Queued+s.Held+s.HeldBytes > 0 {
			return fmt.Sprintf("%s has %+v", m.ID(), s)
		}
	}
	if w.syndic != nil {
		if s := w.syndic.Stats(); s.Connected != len(w.sites)-1 || s.BacklogBytes > 0 {
			return fmt.Sprintf("the syndic has %+v", s)
		}
	}
	for _, s := range w.sites {
		if n := s.client.Stats().Watching; n > 0 {
			return fmt.Sprintf("the client of master %d follows %d jobs", s.number, n)
		}
	}
	return ""
}
