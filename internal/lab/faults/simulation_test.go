package faults

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/internal/memnet"
	"github.com/saltwire/saltwire/job/target"
)

const (
	steps = 24
	// recovery is the time in which every link must have been found dead and replaced.
	recovery = 3 * time.Minute
)

// A bubble fails if a goroutine is left in it, so each seed shows too that none leaks.
func TestSimulationKeepsEveryPromise(t *testing.T) {
	seeds := 200
	if fullSize {
		seeds = 3000
	}
	keyDir := t.TempDir()
	// The first master writes the owner's key, which the others then share.
	bubble.Test(t, func(t *testing.T) { newWorld(t, 0, new(memnet.Network), keyDir, newLedger(t, 0, 0)).addSite("") })
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			bubble.Test(t, func(t *testing.T) { simulate(t, seed, keyDir) })
		})
	}
}

func simulate(t *testing.T, seed uint64, keyDir string) {
	w := newWorld(t, seed, new(memnet.Network), keyDir, newLedger(t, steps+1, 4))
	var story strings.Builder
	w.logger = slog.New(slog.NewTextHandler(&story, &slog.HandlerOptions{Level: slog.LevelWarn}))
	defer func() {
		if w.end(); t.Failed() {
			t.Logf("seed %d:\n%s", seed, &story)
		}
	}()
	a, b, lower := w.addSite("", syndicID), w.addSite("", syndicID), w.addSite("")
	w.addSyndic(lower, a, b)
	protocol := func() int { return w.random.IntN(len(protocols)) }
	w.addMember(protocol(), w.addLink(), false, a)
	w.addMember(protocol(), w.addLink(), w.random.IntN(2) == 0, a, b)
	w.addMember(protocol(), w.addLink(), false, lower)

	for range steps {
		time.Sleep(w.upTo(20 * time.Second))
		w.logger.Warn(w.step([][]*site{{a}, {a}, {b}, {a, b}, {lower}}))
	}
	w.heal()
	w.logger.Warn("all is healed")
	time.Sleep(recovery)
	await(t, 5*time.Second, w.unrest)
	if why := w.rollCall(a, b); why != "" {
		t.Errorf("with all healed, %s", why)
	}
	await(t, 5*time.Second, w.unrest)
	w.audit()
	if lost := w.syndic.Stats().Lost; lost > 0 && !strings.Contains(story.String(), "job not passed on") {
		t.Errorf("the syndic lost %d events or returns", lost)
	}
}

// step does one thing at random, and says what.
func (w *world) step(routes [][]*site) string {
	s, m := pick(w, w.sites), pick(w, w.members)
	switch n := w.random.IntN(20); {
	case n < 7:
		whom := pick(w, []target.Target{target.Glob("*"), target.Compound("m*"), target.List(m.ID(), pick(w, w.members).ID())})
		via, takes := pick(w, routes), w.upTo(time.Minute)
		return fmt.Sprintf("job %d for %v takes %v, through %d masters from %d", w.call(whom, takes, via...), whom, takes, len(via), via[0].number)
	case n < 8:
		// The cut falls at some step of the exchange, often between the publish and its reply.
		s.link.Delay(relay.Down, time.Second)
		number := w.call(target.Glob("*"), 0, s)
		time.Sleep(time.Duration(w.random.Int64N(int64(3 * time.Second))))
		s.link.Cut()
		return fmt.Sprintf("job %d through master %d, whose client is cut off", number, s.number)
	case n < 14:
		return w.strikeLink(30 * time.Second)
	case n < 15:
		s.rotate()
		return fmt.Sprint("rotate master ", s.number)
	case n < 16:
		s.stop()
		return fmt.Sprint("stop master ", s.number)
	case n < 17:
		s.stop()
		s.start()
		return fmt.Sprint("restart master ", s.number)
	case n < 18:
		w.remove(m)
		return "remove " + m.ID()
	default:
		w.heal()
		return "heal all"
	}
}
