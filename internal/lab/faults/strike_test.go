package faults

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/saltwire/saltwire/internal/lab/relay"
)

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

// upTo returns a time below a bound. Short ones are as likely as long ones, by their magnitude.
func (w *world) upTo(bound time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(bound >> w.random.IntN(8))))
}

// strikeLink starts or ends a fault on one link, and says which.
func (w *world) strikeLink(longestDelay time.Duration) string {
	i := w.random.IntN(len(w.links))
	link, dir := w.links[i], pick(w, []relay.Direction{relay.Up, relay.Down, relay.Down, relay.Both})
	var what string
	switch w.random.IntN(8) {
	case 0, 1:
		link.Cut()
		what = "cut"
	case 2, 3:
		d := w.upTo(longestDelay)
		link.Delay(dir, d)
		what = fmt.Sprint("delay by ", d)
	case 4:
		link.Discard(dir)
		what = "discard"
		if slices.Contains(w.local, link) {
			w.deaf = append(w.deaf, link)
		}
	case 5:
		link.Stall(dir)
		what = "stall"
	case 6:
		link.Refuse()
		link.Cut()
		what = "refuse"
	default:
		link.Heal()
		what = "heal"
	}
	return fmt.Sprintf("link %d, direction %d: %s", i, dir, what)
}

func (s *site) rotate() {
	if s.master != nil {
		s.must(s.master.Rotate(context.Background()))
	}
}

// remove deletes a minion's key on all its masters, if they are up.
func (w *world) remove(m *member) {
	if slices.ContainsFunc(m.sites, func(s *site) bool { return s.master == nil }) || w.ledger.isBarred(m.number) {
		return
	}
	for _, s := range m.sites {
		w.must(s.master.Keys().Delete(context.Background(), m.ID()))
	}
	w.ledger.bar(m.number, true)
}

func (w *world) accept(m *member) {
	w.ledger.bar(m.number, false)
	for _, s := range m.sites {
		w.must(s.master.Keys().Seed(context.Background(), m.ID(), m.PublicKey()))
	}
}

// heal ends all faults. Connections that have lost bytes stay mute, for their ends to find out.
func (w *world) heal() {
	for _, s := range w.sites {
		s.start()
	}
	for _, l := range w.links {
		l.Heal()
	}
	// Salt's bus has no heartbeat. It is the system that ends such a connection, by keepalive.
	for _, l := range w.deaf {
		l.Cut()
	}
	w.deaf = nil
	for _, m := range w.members {
		if w.ledger.isBarred(m.number) {
			w.accept(m)
		}
	}
}
