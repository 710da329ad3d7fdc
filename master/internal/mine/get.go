package mine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/recent"
	"github.com/saltwire/saltwire/internal/reply"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

const (
	// maxAnswers bounds the different answers that are in memory at once, and maxAnswer the size of each.
	maxAnswers = 8
	maxAnswer  = 120 << 20
	// shareFor is how long an answer is given to those who ask later. Changes through this
	// master end that at once, so it bounds only the age of what others have changed.
	shareFor = time.Second
)

// answers lets all who ask the same question share the work, as a whole fleet does in one highstate.
type answers struct {
	places, views gate.Gate
	mu            sync.Mutex
	shared        map[string]*answer
}

// answer is what the mines have for a question, before the rules of their entries are applied.
type answer struct {
	users   int
	version uint64
	began   time.Time
	done    chan struct{}
	placed  bool

	err     error
	entries [][]entry // for each name
	guards  []message.GuardedValue
	views   recent.Map[string, payload.Raw] // encoded answers, by the verdicts on the guards
	viewing sync.Mutex
}

type entry struct {
	minion string
	value  payload.Raw
	guard  int // in answer.guards, or -1
}

func (s *service) get(ctx context.Context, minion string, q message.MineGet) (payload.Raw, error) {
	names := q.Names.Strings()
	if text, ok := q.Names.Text(); ok {
		names = strings.Split(text, ",")
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	byName := q.Names.Kind() == payload.KindList || len(names) > 1
	names = slices.DeleteFunc(names, func(name string) bool { return !s.mayRead(minion, name) })
	tgt, err := q.Parse()
	var matcher *target.Matcher
	if err == nil {
		matcher, err = target.CompileExact(tgt, s.Nodegroups())
	}
	if err != nil {
		s.Log.WarnContext(ctx, "the mine has no answer for a bad target", "minion", minion, "error", err)
	}
	if err != nil || len(names) == 0 {
		return new(payload.Builder).Build(), nil
	}
	a, err := s.share(ctx, fmt.Sprintf("%q %q %q", q.Type, []byte(q.Expr), names), func(ctx context.Context, a *answer) error {
		return s.gather(ctx, a, matcher, names)
	})
	if err != nil {
		return nil, err
	}
	verdicts, err := s.judge(ctx, minion, a.guards)
	if err != nil {
		return nil, err
	}
	if len(a.guards) > 1 { // many minions may each have a view of their own
		if err := s.answers.views.Enter(ctx); err != nil {
			return nil, err
		}
		defer reply.Defer(ctx, s.answers.views.Leave)
	}
	return a.view(names, byName, verdicts), nil
}

// share returns the answer to a question, which stays in memory until the replies made from it have been sealed.
func (s *service) share(ctx context.Context, question string, gather func(context.Context, *answer) error) (*answer, error) {
	all := &s.answers
	all.mu.Lock()
	a, version := all.shared[question], s.version.Load()
	first := a == nil || !a.began.IsZero() && (a.version != version || time.Since(a.began) > shareFor)
	if first {
		a = &answer{done: make(chan struct{})}
		all.shared[question] = a
	}
	a.users++
	all.mu.Unlock()
	defer reply.Defer(ctx, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if a.users--; a.users == 0 {
			all.drop(question, a)
		}
	})
	if first {
		a.err = all.places.Enter(ctx)
		all.mu.Lock()
		a.placed, a.version, a.began = a.err == nil, s.version.Load(), time.Now()
		if all.mu.Unlock(); a.err == nil {
			a.err = gather(ctx, a)
		}
		if a.err != nil {
			all.mu.Lock()
			all.drop(question, a)
			all.mu.Unlock()
		}
		close(a.done)
	}
	select {
	case <-a.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if errors.Is(a.err, context.Canceled) && ctx.Err() == nil { // the one who asked first has gone
		return s.share(ctx, question, gather)
	}
	return a, a.err
}

// drop frees an answer's place, and gives it to nobody else. The caller holds the lock.
func (all *answers) drop(question string, a *answer) {
	if a.placed {
		a.placed = false
		all.places.Leave()
	}
	if all.shared[question] == a {
		delete(all.shared, question)
	}
}

// gather fails as a whole, since a list that lacks a member would end up in configuration files.
func (s *service) gather(ctx context.Context, a *answer, matcher *target.Matcher, names []string) error {
	view, err := s.Fleet.Now(ctx)
	if err != nil {
		return err
	}
	minions, _, err := view.Matches(matcher)
	if err != nil {
		return err
	}
	a.entries = make([][]entry, len(names))
	guards, size := map[string]int{}, 0
	for _, id := range minions {
		values, err := store.MineEntries(ctx, s.Store, id, names)
		if err != nil {
			return err
		}
		for i, value := range values {
			e := entry{id, value, -1}
			var guarded message.GuardedValue
			if message.Decode(value, &guarded) == nil && guarded.Version != nil {
				if e.value = guarded.Value; guarded.Readers != nil {
					rule := string(guarded.Readers) + string(guarded.ReadersType)
					if _, known := guards[rule]; !known {
						guards[rule], a.guards = len(a.guards), append(a.guards, guarded)
					}
					e.guard = guards[rule]
				}
			}
			if size += len(value); size > maxAnswer {
				return fmt.Errorf("%w: the answer from the mine is over %d bytes", job.ErrInvalid, maxAnswer)
			} else if e.value != nil {
				a.entries[i] = append(a.entries[i], e)
			}
		}
	}
	return nil
}

// judge returns a 1 for each rule that is known to let the minion read. A rule that cannot be judged denies.
func (s *service) judge(ctx context.Context, minion string, guards []message.GuardedValue) ([]byte, error) {
	verdicts := make([]byte, len(guards))
	if len(guards) == 0 {
		return verdicts, nil
	}
	view, err := s.Fleet.Now(ctx)
	if err != nil {
		return nil, err
	}
	for i, guard := range guards {
		kind, isText := guard.ReadersType.Text()
		tgt, err := target.Parse(guard.Readers, kind, "")
		if err != nil || guard.ReadersType != nil && (!isText || kind == "") {
			continue
		}
		if matcher, err := target.Compile(tgt, s.Nodegroups()); err == nil && matcher.Covers(view, []string{minion}) {
			verdicts[i] = 1
		}
	}
	return verdicts, view.Err()
}

// view encodes the entries that some verdicts allow. The latest few are kept for others.
func (a *answer) view(names []string, byName bool, verdicts []byte) payload.Raw {
	encode := func() payload.Raw {
		var all payload.Builder
		for i, name := range names {
			size := 0
			for _, e := range a.entries[i] {
				size += len(e.minion) + len(e.value) + 3
			}
			values := new(payload.Builder).Grow(size)
			for _, e := range a.entries[i] {
				if e.guard < 0 || verdicts[e.guard] == 1 {
					values.Raw(e.minion, e.value)
				}
			}
			if found := values.Build(); !byName {
				return found
			} else if found.Len() > 0 {
				all.Raw(name, found)
			}
		}
		return all.Build()
	}
	a.viewing.Lock()
	defer a.viewing.Unlock()
	key := fmt.Sprint(byName) + string(verdicts)
	encoded, made := a.views.Get(key)
	if !made {
		encoded, a.views.Size = encode(), 2
		a.views.Put(key, encoded)
	}
	return encoded
}
