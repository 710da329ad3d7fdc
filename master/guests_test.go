package master_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// saboteur is users' code that can be made to misbehave. The zero value behaves.
type saboteur struct {
	mode   atomic.Pointer[func(context.Context) error]
	calls  atomic.Int64
	inside atomic.Int64
}

var errDatabase = errors.New("the database is away")

func stalls(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
func fails(context.Context) error      { return errDatabase }
func panics(context.Context) error     { panic("a bug") }

func (s *saboteur) set(mode func(context.Context) error) { s.mode.Store(&mode) }
func (s *saboteur) mend()                                { s.mode.Store(nil) }

func (s *saboteur) act(ctx context.Context) error {
	s.calls.Add(1)
	s.inside.Add(1)
	defer s.inside.Add(-1)
	if mode := s.mode.Load(); mode != nil {
		return (*mode)(ctx)
	}
	return nil
}

// shakyJobs misbehaves before it stores a return, or after.
type shakyJobs struct {
	store.Jobs
	before, after saboteur
}

func newShakyJobs() *shakyJobs { return &shakyJobs{Jobs: store.NewMemoryJobs(0)} }

func (s *shakyJobs) SaveReturn(ctx context.Context, r job.Return) (bool, error) {
	if err := s.before.act(ctx); err != nil {
		return false, err
	}
	fresh, _ := s.Jobs.SaveReturn(ctx, r)
	return fresh, s.after.act(ctx)
}

// shakyMinions misbehaves when it is asked for grains.
type shakyMinions struct {
	store.Minions
	saboteur
	only  string // if set, the one minion that is affected
	mines atomic.Int64
}

func (s *shakyMinions) Grains(ctx context.Context, id string) (payload.Raw, error) {
	if s.only == "" || s.only == id {
		if err := s.act(ctx); err != nil {
			return nil, err
		}
	}
	return s.Minions.Grains(ctx, id)
}

func (s *shakyMinions) Mine(ctx context.Context, id string) (payload.Raw, error) {
	s.mines.Add(1)
	time.Sleep(time.Millisecond)
	return s.Minions.Mine(ctx, id)
}

// try sends a command, and gives up on its reply after five seconds.
func (r *rig) try(c *channel.Client, cmd string, fields payload.Raw) (payload.Raw, error) {
	ctx, cancel := context.WithTimeout(r.ctx, 5*time.Second)
	defer cancel()
	if cmd == "_pillar" {
		return c.DoPrivate(ctx, cmd, fields)
	}
	return c.Do(ctx, cmd, fields)
}

func (r *rig) count(prefix string) (n int) {
	for _, tag := range r.tags() {
		if strings.HasPrefix(tag, prefix) {
			n++
		}
	}
	return n
}

func acl(rules ...eauth.Rule) eauth.ACL { return must(eauth.NewACL(rules...)) }
