package reactor

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/master"
)

// workers is how many events of different minions one rule acts on at once.
const workers = 8

// Run implements [master.Module].
func (r *Reactor) Run(ctx context.Context, _ *master.Master) error {
	var events *event.Subscription
	select {
	case events = <-r.events:
		defer func() { r.events <- events }() // for the call that follows a panic
	case <-ctx.Done():
		return nil
	}
	var group sync.WaitGroup
	defer group.Wait()
	// Each rule's queue is a bus, which holds its source back while the rule makes progress.
	host, queues := &guest.Host{Life: ctx, Log: r.log}, map[string]*event.Bus{}
	enqueue := func(name string, e event.Event, act func(context.Context, event.Event) error) {
		if queues[name] == nil {
			queues[name] = event.NewBus(event.BusConfig{})
			if waiting, err := queues[name].Subscribe(ctx); err == nil {
				// A call that outlasts its context keeps its place, so there are more places than workers.
				lane := host.Lane(name, 8*workers, cmp.Or(r.Timeout, 10*time.Minute))
				group.Go(func() { r.work(ctx, name, waiting, lane, act) })
			}
		}
		_ = queues[name].Relay(ctx, e) // it was valid on the master's bus
	}
	for e, err := range events.Events(ctx) {
		if r.noteGap(ctx, "the reactor", err); err != nil || !r.reactsTo(e.Tag) {
			continue
		}
		e = r.causes.arrive(e)
		// The files of all rules that match are taken together, as in Salt. So the first of those rules has the queue.
		if first, _ := r.filesFor(e.Tag); first != "" && !fromReaction(e) {
			enqueue("the reactions to "+first, e, r.react)
		}
		for _, h := range r.handlers {
			if match.Glob(h.glob, e.Tag) {
				enqueue(h.name, e, func(ctx context.Context, e event.Event) error {
					chain, err := r.causes.of(ctx, e)
					if err != nil || slices.Contains(chain, h.name) {
						return err
					}
					return h.act(withChain(ctx, chain, h.name), r.master, e)
				})
			}
		}
	}
	return nil
}

func (r *Reactor) noteGap(ctx context.Context, name string, err error) {
	if gap, ok := errors.AsType[*event.GapError](err); ok {
		r.lost.Add(uint64(gap.Missed))
		r.log.ErrorContext(ctx, "events were not acted on", "by", name, "error", err)
	}
}

func (r *Reactor) filesFor(tag string) (firstGlob string, files []string) {
	for _, rule := range *r.rules.Load() {
		if match.Glob(rule.glob, tag) {
			firstGlob, files = cmp.Or(firstGlob, rule.glob), append(files, rule.files...)
		}
	}
	return firstGlob, files
}

func (r *Reactor) reactsTo(tag string) bool {
	first, _ := r.filesFor(tag)
	return first != "" || slices.ContainsFunc(r.handlers, func(h handler) bool { return match.Glob(h.glob, tag) })
}

// fromReaction is Salt's own rule for SLS files: none reacts to a runner or wheel function that another has called.
func fromReaction(e event.Event) bool {
	user, _ := e.Data.Get("user").Text()
	return user == reactorUser && (strings.HasPrefix(e.Tag, "salt/run/") || strings.HasPrefix(e.Tag, "salt/wheel/"))
}

// work deals a rule's events out to its workers, by the minion that they are about, or else by their tag.
func (r *Reactor) work(ctx context.Context, name string, waiting *event.Subscription, lane *guest.Lane, act func(context.Context, event.Event) error) {
	var group sync.WaitGroup
	defer group.Wait()
	var shares [workers]chan event.Event
	for i := range shares {
		shares[i] = make(chan event.Event, 4)
		defer close(shares[i])
		group.Go(func() {
			for e := range shares[i] {
				err := guest.Do(ctx, lane, func(ctx context.Context) error { return act(ctx, e) })
				if r.ran.Add(1); err != nil && ctx.Err() == nil {
					r.failed.Add(1)
					r.log.ErrorContext(ctx, "a reaction failed", "in", name, "tag", e.Tag, "error", err)
				}
			}
		})
	}
	seed := maphash.MakeSeed()
	for e, err := range waiting.Events(ctx) {
		if r.noteGap(ctx, name, err); err == nil {
			id, _ := e.Data.Get("id").Text()
			shares[maphash.String(seed, cmp.Or(id, e.Tag))%workers] <- e
		}
	}
}
