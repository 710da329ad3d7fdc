package faults

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// guests are the stores, sources and hooks of one site, of which one at a time misbehaves.
type guests struct{ mischief atomic.Pointer[mischief] }

type mischief struct {
	guest, how string
	// over ends the stall of a guest that ignores its context.
	over chan struct{}
}

var (
	guestNames = []string{"keys", "generations", "jobs", "returns", "minions", "pillar", "files", "hooks"}
	mischiefs  = []string{"fails", "panics", "stalls", "hangs", "loses its answer"}
	errAway    = errors.New("the database is away")
)

func (g *guests) start(guest, how string) {
	g.mend()
	g.mischief.Store(&mischief{guest, how, make(chan struct{})})
}

func (g *guests) mend() {
	if old := g.mischief.Swap(nil); old != nil {
		close(old.over)
	}
}

// visit calls f as a guest would, in its present mood.
func visit[T any](ctx context.Context, g *guests, guest string, f func() (T, error)) (none T, _ error) {
	m := g.mischief.Load()
	if m == nil || m.guest != guest {
		return f()
	}
	switch m.how {
	case "panics":
		panic("a bug in " + guest)
	case "stalls":
		select {
		case <-ctx.Done():
		case <-m.over:
		}
	case "hangs":
		<-m.over
	case "loses its answer":
		_, _ = f()
	}
	return none, errAway
}

type guestKeys struct {
	auth.KeyStore
	*guests
}

func (s guestKeys) Get(ctx context.Context, state auth.KeyState, id string) (*crypt.PublicKey, error) {
	return visit(ctx, s.guests, "keys", func() (*crypt.PublicKey, error) { return s.KeyStore.Get(ctx, state, id) })
}

type guestGenerations struct {
	auth.GenerationStore
	*guests
}

func (s guestGenerations) Current(ctx context.Context) (auth.Generation, error) {
	return visit(ctx, s.guests, "generations", func() (auth.Generation, error) { return s.GenerationStore.Current(ctx) })
}

type guestJobs struct {
	store.Jobs
	*guests
}

func (s guestJobs) Save(ctx context.Context, j job.Job, minions []string) (job.Job, error) {
	return visit(ctx, s.guests, "jobs", func() (job.Job, error) { return s.Jobs.Save(ctx, j, minions) })
}

func (s guestJobs) SaveReturn(ctx context.Context, r job.Return) (bool, error) {
	return visit(ctx, s.guests, "returns", func() (bool, error) { return s.Jobs.SaveReturn(ctx, r) })
}

type guestMinions struct {
	store.Minions
	*guests
}

func (s guestMinions) Mine(ctx context.Context, id string) (payload.Raw, error) {
	return visit(ctx, s.guests, "minions", func() (payload.Raw, error) { return s.Minions.Mine(ctx, id) })
}

type guestFiles struct {
	fileserver.Source
	*guests
}

func (s guestFiles) Hash(ctx context.Context, env, name string) (fileserver.Hash, error) {
	return visit(ctx, s.guests, "files", func() (fileserver.Hash, error) { return s.Source.Hash(ctx, env, name) })
}

// invite restarts a site with guests in place of all its own parts.
func (s *site) invite() *guests {
	g, stores, stored := new(guests), &s.cfg.Stores, s.cfg.Hooks.OnReturn
	s.stop()
	stores.Keys, stores.Generations = guestKeys{stores.Keys, g}, guestGenerations{stores.Generations, g}
	stores.Jobs, stores.Minions = guestJobs{stores.Jobs, g}, guestMinions{stores.Minions, g}
	s.cfg.Files = guestFiles{fileserver.FS(fstest.MapFS{"file": {Data: []byte("content")}}), g}
	s.cfg.Pillar = pillar.Func(func(ctx context.Context, _ pillar.Request) (map[string]int, error) {
		return visit(ctx, g, "pillar", func() (map[string]int, error) { return map[string]int{"a": 1}, nil })
	})
	hook := func(ctx context.Context) { _, _ = visit(ctx, g, "hooks", func() (any, error) { return nil, nil }) }
	s.cfg.Hooks = master.Hooks{
		OnSignIn:  func(ctx context.Context, _ auth.Applicant, _ auth.Outcome) { hook(ctx) },
		OnPublish: func(ctx context.Context, _ job.Job, _ job.Receipt) { hook(ctx) },
		OnReturn:  func(ctx context.Context, r job.Return) { stored(ctx, r); hook(ctx) },
	}
	s.start()
	return g
}

// errands has one request for each guest that not every request needs.
var errands = map[string]func(context.Context, *channel.Client) error{
	"files": func(ctx context.Context, c *channel.Client) error {
		_, err := channel.Ask(ctx, c, message.FileHash{File: message.File{Path: "file", SaltEnv: "base"}})
		return err
	},
	"pillar": func(ctx context.Context, c *channel.Client) error {
		_, err := channel.Ask(ctx, c, message.Pillar{})
		return err
	},
	"minions": func(ctx context.Context, c *channel.Client) error {
		_, err := channel.Ask(ctx, c, message.MineGet{Target: message.TargetOf(target.Glob("*")), Names: payload.Text("ip")})
		return err
	},
}

func TestSimulationOutlastsItsGuests(t *testing.T) {
	seeds, keyDir := 40, t.TempDir()
	if fullSize {
		seeds = 1000
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { bubble.Test(t, func(t *testing.T) { simulateGuests(t, seed, keyDir) }) })
	}
}

func simulateGuests(t *testing.T, seed uint64, keyDir string) {
	const steps = 12
	w := newWorld(t, seed, new(memnet.Network), keyDir, newLedger(t, 2*steps+2, 3))
	s := w.addSite("")
	g := s.invite()
	defer g.mend()
	for protocol := range protocols {
		w.addMember(protocol, w.addLink(), false, s)
	}
	bystander := w.addBystander(s)
	await(t, time.Second, w.unrest)
	w.rollCall(s)
	time.Sleep(recovery)
	before := bubbleGoroutines()
	for range steps {
		guest, how := pick(w, guestNames), pick(w, mischiefs)
		w.call(target.Glob("m*"), w.upTo(time.Minute), s)
		time.Sleep(time.Second)
		g.start(guest, how)
		if w.call(target.Glob("m*"), 0, s); guest != "keys" && guest != "generations" {
			for name, errand := range errands {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				if err := errand(ctx, bystander); err != nil && name != guest {
					t.Errorf("while %s %s, a request for %s: %v", guest, how, name, err)
				}
				cancel()
			}
		}
		time.Sleep(w.upTo(4 * time.Minute))
		g.mend()
	}
	time.Sleep(recovery)
	await(t, 5*time.Second, w.unrest)
	if why := w.rollCall(s); why != "" {
		t.Errorf("with all mended, %s", why)
	}
	time.Sleep(recovery)
	// The server keeps up to 64 idle workers, and each minion its pooled connections.
	if w.audit(); bubbleGoroutines() > before+100 {
		t.Errorf("goroutines grew from %d to %d", before, bubbleGoroutines())
	}
	guest := pick(w, guestNames)
	g.start(guest, "hangs")
	time.Sleep(2 * time.Second)
	for _, errand := range errands {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		_ = errand(ctx, bystander) // it only occupies the guest
		cancel()
	}
	start := time.Now()
	if s.stop(); time.Since(start) > 6*time.Second {
		t.Errorf("with %s hanging, the master took %v to end", guest, time.Since(start))
	}
}

// bubbleGoroutines counts those of the one simulation that runs.
func bubbleGoroutines() int {
	synctest.Wait()
	return runtime.NumGoroutine()
}

const bystanderID = "bystander"

// addBystander returns a minion's channel that takes no jobs.
func (w *world) addBystander(s *site) *channel.Client {
	identity, err := auth.NewIdentity(auth.IdentityConfig{ID: bystanderID, Key: newKey(w.t)})
	w.must(err)
	w.must(s.master.Keys().Seed(context.Background(), bystanderID, identity.Key().Public()))
	protocol := w.random.IntN(len(protocols))
	c, err := channel.NewClient(channel.ClientConfig{Addr: s.requestAddr(protocol), Identity: identity, Transport: w.transport(protocol, w.network.Dial)})
	w.must(err)
	w.must(errands["files"](context.Background(), c))
	w.atEnd(func() { _ = c.Close() })
	return c
}
