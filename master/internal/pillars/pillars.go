// Package pillars serves minions their pillar, and keeps it and their grains for targets.
package pillars

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/internal/reply"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// AtOnce bounds the pillars that are being made or wait to be sealed.
const AtOnce = 64

// Config is what the service needs of its master.
type Config struct {
	// Source is nil if pillars are empty, and Data if nothing is kept.
	Source pillar.Source
	Lane   *guest.Lane
	Data   store.Minions
	// Refreshed is told of each minion whose data has been stored.
	Refreshed func(ctx context.Context, minion string)
	Log       *slog.Logger
}

type service struct {
	Config
	places gate.Gate
	turns  gate.Keyed[string]
}

// Serve adds the route.
func Serve(routes map[string]channel.Route, cfg Config) {
	channel.Serve(routes, (&service{Config: cfg, places: make(gate.Gate, AtOnce)}).serve)
}

// serve gives no reply after an error that may pass, so that the minion keeps the pillar that it has.
func (s *service) serve(ctx context.Context, minion string, q message.Pillar) (payload.Raw, error) {
	if q.External.Truthy() {
		s.Log.WarnContext(ctx, "a minion may not choose an external pillar", "minion", minion)
		return pillar.Failed(), nil
	}
	request := pillar.Request{Minion: minion, Grains: q.Grains, SaltEnv: string(q.SaltEnv), PillarEnv: string(q.PillarEnv), Override: q.Override, Extra: q.Extra}.Normal()
	data, err := s.make(ctx, request)
	if err != nil && !refusal.Lasts(err) {
		return nil, err
	} else if err != nil {
		s.Log.ErrorContext(ctx, "cannot make a pillar", "minion", minion, "error", err)
		data = pillar.Failed()
	}
	if s.Data == nil {
		return data, nil
	}
	// Targets are matched against the last good pillar that the minion was to hold, not one made for a single call.
	kept := data
	if request.Override != nil || q.Passing || data.Get("_errors").Truthy() {
		kept = nil
	}
	if err := s.Data.SaveData(ctx, minion, request.Grains, kept); refusal.Lasts(err) {
		s.Log.ErrorContext(ctx, "cannot store a minion's data", "minion", minion, "error", err)
	} else if err != nil {
		return nil, err
	} else {
		s.Refreshed(ctx, minion)
	}
	return data, nil
}

// make gives a minion one place at most. A source that is stuck keeps the minion's turn, so retries cannot take more.
func (s *service) make(ctx context.Context, r pillar.Request) (payload.Raw, error) {
	if s.Source == nil {
		return payload.Overlay(nil, r.Override), nil
	} else if err := s.turns.Enter(ctx, r.Minion); err != nil {
		return nil, err
	}
	var claimed atomic.Bool // by whoever is to end the turn
	defer func() {
		if !claimed.Swap(true) {
			s.turns.Leave(r.Minion)
		}
	}()
	if err := s.places.Enter(ctx); err != nil {
		return nil, err
	}
	defer reply.Defer(ctx, s.places.Leave)
	return guest.Call(ctx, s.Lane, func(ctx context.Context) (payload.Raw, error) {
		if claimed.Swap(true) {
			return nil, ctx.Err()
		}
		defer s.turns.Leave(r.Minion)
		data, err := s.Source.Pillar(ctx, r)
		if _, bad := payload.Parse(data); err == nil && (bad != nil || data.Kind() != payload.KindMap) {
			err = retry.Mark(errors.New("the source's pillar is not a map"), retry.Permanent)
		}
		return data, err
	})
}
