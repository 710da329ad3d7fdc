package syndic

import (
	"slices"
	"sync"

	"github.com/saltwire/saltwire/payload"
)

// maxRemembered bounds the jobs and their awaited minions together. The oldest jobs go first.
const maxRemembered = 200_000

// route is what is known of one job.
type route struct {
	// askers are the upper masters that published it. A job from below has none.
	askers []int
	// awaited are the minions that have not returned. It is nil until the lower master has named them.
	awaited map[string]struct{}
	// record describes a job from below, until its first return takes it up.
	record payload.Raw
}

func (r *route) weight() int { return 1 + len(r.awaited) + len(r.record)/64 }

type routes struct {
	mu     sync.Mutex
	byJID  map[string]*route
	order  []string
	weight int
}

// update changes a job's route, which it makes if need be.
func (t *routes) update(jid string, change func(*route)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.byJID[jid]
	if r == nil {
		r = new(route)
		t.byJID[jid], t.order = r, append(t.order, jid)
	} else {
		t.weight -= r.weight()
	}
	change(r)
	for t.weight += r.weight(); t.weight > maxRemembered && len(t.order) > 1; t.order = t.order[1:] {
		t.weight -= t.byJID[t.order[0]].weight()
		delete(t.byJID, t.order[0])
	}
}

func (t *routes) ask(jid string, upper int) {
	t.update(jid, func(r *route) {
		if !slices.Contains(r.askers, upper) {
			r.askers = append(slices.Clip(r.askers), upper)
		}
	})
}

func (t *routes) askers(jid string) []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.byJID[jid]; r != nil {
		return r.askers
	}
	return nil
}

func (t *routes) expect(jid string, minions []string, record payload.Raw) {
	t.update(jid, func(r *route) {
		if r.awaited == nil {
			r.awaited = make(map[string]struct{}, len(minions))
		}
		for _, id := range minions {
			r.awaited[id] = struct{}{}
		}
		if r.askers == nil {
			r.record = record
		}
	})
}

// returned notes a return, and gives the record that should go with it.
func (t *routes) returned(jid, minion string) (record payload.Raw) {
	t.update(jid, func(r *route) {
		if delete(r.awaited, minion); r.awaited != nil && len(r.awaited) == 0 {
			r.awaited = map[string]struct{}{} // frees the buckets
		}
		record, r.record = r.record, nil
	})
	return record
}

// open returns the jobs from above that may lack returns.
func (t *routes) open() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.order), func(jid string) bool {
		r := t.byJID[jid]
		return r.askers == nil || r.awaited != nil && len(r.awaited) == 0
	})
}

// awaits reports whether the lower master has named a job's minions, and whether this one has yet to return.
func (t *routes) awaits(jid, minion string) (named, awaited bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.byJID[jid]; r != nil {
		_, awaited = r.awaited[minion]
		return r.awaited != nil, awaited
	}
	return false, false
}
