// Package mine keeps the data that minions share with each other.
package mine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/internal/fleet"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// maxMine bounds one minion's mine, in bytes.
const maxMine = 64 << 20

// Config is what the service needs of its master.
type Config struct {
	Store store.Minions
	// Discard keeps nothing that minions send.
	Discard bool
	// Rules and Nodegroups return those that hold now.
	Rules      func() Rules
	Fleet      *fleet.Source
	Nodegroups func() target.Nodegroups
	// Sync returns once the store shows what other masters have written.
	Sync func(context.Context) error
	Log  *slog.Logger
}

type service struct {
	Config
	turns   gate.Keyed[string]
	version atomic.Uint64 // counts the changes
	answers answers
}

type rule struct{ minions, names *match.Regexp }

// Rules say who may read what. Nil lets all read.
type Rules []rule

// Compile reads Salt's mine_get.
func Compile(readers map[string][]string) (rules Rules, _ error) {
	if readers != nil {
		rules = Rules{}
	}
	for pattern, names := range readers {
		minions, err := match.CompileRegexp(pattern)
		if err != nil {
			return nil, fmt.Errorf("mine_get: %q: %w", pattern, err)
		}
		for _, name := range names {
			names, err := match.CompileRegexp(name)
			if err != nil {
				return nil, fmt.Errorf("mine_get: %q: %w", pattern, err)
			}
			rules = append(rules, rule{minions, names})
		}
	}
	return rules, nil
}

// Serve adds the routes.
func Serve(routes map[string]channel.Route, cfg Config) {
	s := &service{Config: cfg, answers: answers{places: make(gate.Gate, maxAnswers), views: make(gate.Gate, maxAnswers), shared: map[string]*answer{}}}
	channel.Serve(routes, s.get)
	channel.Serve(routes, func(ctx context.Context, minion string, q message.MineSend) (bool, error) {
		if q.Data.Kind() != payload.KindMap {
			return s.Discard, nil
		}
		return s.change(ctx, minion, q.Clear, func(old payload.Raw) (payload.Raw, bool) { return payload.Overlay(old, q.Data), true })
	})
	channel.Serve(routes, func(ctx context.Context, minion string, q message.MineDelete) (bool, error) {
		return s.change(ctx, minion, false, func(old payload.Raw) (payload.Raw, bool) {
			return new(payload.Builder).Copy(old, q.Name).Build(), true
		})
	})
	channel.Serve(routes, func(ctx context.Context, minion string, _ message.MineFlush) (bool, error) {
		return s.change(ctx, minion, false, func(old payload.Raw) (payload.Raw, bool) { return nil, old != nil })
	})
}

// change replaces a minion's mine by what edit makes of it, and returns edit's reply. A damaged mine counts as none.
func (s *service) change(ctx context.Context, minion string, fresh bool, edit func(old payload.Raw) (mine payload.Raw, reply bool)) (bool, error) {
	if s.Discard {
		return true, nil
	} else if err := s.turns.Enter(ctx, minion); err != nil {
		return false, err
	}
	defer s.turns.Leave(minion)
	// A minion does not wait for the reply to everything that it sends.
	ctx = context.WithoutCancel(ctx)
	var old payload.Raw
	err := s.Sync(ctx)
	if err == nil && !fresh {
		old, err = s.Store.Mine(ctx, minion)
	}
	if errors.Is(err, payload.ErrMalformed) {
		s.Log.WarnContext(ctx, "a damaged mine is replaced", "minion", minion, "error", err)
	} else if err != nil {
		return false, err
	}
	mine, reply := edit(old)
	if len(mine) > maxMine {
		s.Log.WarnContext(ctx, "mine refused", "minion", minion, "error", fmt.Sprintf("it would exceed %d bytes", maxMine))
		return false, nil
	}
	defer s.version.Add(1)
	return reply, s.Store.SaveMine(ctx, minion, mine)
}

func (s *service) mayRead(id, name string) bool {
	rules := s.Rules()
	return rules == nil || slices.ContainsFunc(rules, func(r rule) bool { return r.minions.MatchWhole(id) && r.names.MatchStart(name) })
}
