package pillar

import (
	"context"
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/payload"
)

// Prepare insists on the first pillar. Later the last one serves, while a master is slow to give another.
func (s *Store) Prepare(ctx context.Context, l *uplink.Link) error {
	moved := s.Masters.Failover && s.Masters.Latest() != l
	s.mu.Lock()
	old := *s.pillars[l]
	s.pillars[l].stale = old.stale || moved
	s.mu.Unlock()
	switch {
	case old.data == nil:
		if err := s.load(ctx, l, false); !errors.Is(err, ErrIncomplete) {
			return err
		}
	// A master that still honours the last sign-in has the grains too, and is spared a whole fleet's pillars.
	case moved || old.stale || old.signIns != l.Stats().SignIns:
		s.renew(l).Within(masters.Patience)
	}
	return nil
}

// Refresh reports the grains to each connected master, and loads its pillar. It goes on asking one that does not answer.
func (s *Store) Refresh(ctx context.Context, cleanCache bool) error {
	s.mu.Lock()
	for _, p := range s.pillars {
		p.stale = true
	}
	s.mu.Unlock()
	if s.Masters.Local != nil {
		return s.load(ctx, s.Masters.Latest(), cleanCache)
	}
	return s.Masters.Each(ctx, func(l *uplink.Link) error {
		err := s.load(ctx, l, cleanCache)
		if err != nil && !errors.Is(err, ErrIncomplete) {
			s.renew(l)
		}
		return err
	})
}

// Report is Refresh for a change of the grains, which a master has even if it sends a pillar with errors.
func (s *Store) Report(ctx context.Context) error {
	if err := s.Refresh(ctx, false); !errors.Is(err, ErrIncomplete) {
		return err
	}
	return nil
}

// renew asks for the pillar in the background, for as long as the link is up and the retry policy allows.
func (s *Store) renew(l *uplink.Link) guest.Done {
	ctx, state := s.Masters.Session(l), s.links[l]
	s.mu.Lock()
	defer s.mu.Unlock()
	if state.again = state.renewing == ctx; state.again || ctx.Err() != nil {
		return nil
	}
	state.renewing = ctx
	return s.Host.Crew.Go(func() {
		for loop := s.Retry.Loop(); ; {
			err := s.load(ctx, l, false)
			if err == nil || errors.Is(err, ErrIncomplete) || ctx.Err() != nil {
				break
			}
			s.Host.Log.WarnContext(ctx, "the last pillar stays in use", "master", l.Addr(), "error", err)
			if loop.Next(ctx, err) != nil {
				break
			}
		}
		s.mu.Lock()
		again := state.again && state.renewing == ctx
		if state.renewing == ctx {
			state.renewing = nil
		}
		s.mu.Unlock()
		if again { // the request that has just ended may have had older grains
			s.renew(l)
		}
	})
}

// ask adds the grains to a request.
func (s *Store) ask(ctx context.Context, l *uplink.Link, q message.Pillar) (payload.Raw, error) {
	if q.Grains = s.Grains.All(); s.Masters.Local != nil {
		return masters.Ask(ctx, s.Masters, q)
	}
	data, err := uplink.Ask(ctx, l, q)
	if err == nil && data.Kind() != payload.KindMap {
		return nil, fmt.Errorf("%s sent %s in place of a pillar (see its log)", l.Addr(), data.Kind())
	}
	return data, err
}

func (s *Store) load(ctx context.Context, l *uplink.Link, cleanCache bool) error {
	s.mu.Lock()
	s.asked++
	asked := s.asked
	s.mu.Unlock()
	data, err := s.ask(ctx, l, message.Pillar{PillarEnv: message.Name(s.PillarEnv), SaltEnv: message.Name(s.SaltEnv), CleanCache: cleanCache})
	if err != nil {
		return err
	}
	signIns, newRules := l.Stats().SignIns, false
	s.mu.Lock()
	if p := s.pillars[l]; p.asked < asked {
		p.asked, p.signIns, newRules = asked, signIns, p.take(data)
	}
	s.mu.Unlock()
	if newRules {
		s.saveRules(ctx)
	}
	s.reportUnsupported(ctx, l)
	s.Notify()
	if err = Problems(data); err != nil {
		s.Host.Log.WarnContext(ctx, "the pillar is incomplete; the last whole one stays in use, if there is one", "master", l.Addr(), "error", err)
	}
	return err
}
