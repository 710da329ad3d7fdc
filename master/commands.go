package master

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"sync/atomic"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/internal/function"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

// maxRunning bounds the operators' runners, the minions' runners and the wheel functions at work, each by itself.
const maxRunning = 256

// commands has a master's runners and wheel functions, and runs them.
type commands struct {
	master                          *Master
	runners, wheel                  function.Table
	ofOperators, ofMinions, ofWheel *guest.Lane
}

func newCommands(m *Master) *commands {
	lane := func(name string) *guest.Lane { return m.host.Lane(name, maxRunning, m.cfg.Timeouts.Command) }
	return &commands{master: m, ofOperators: lane("a runner"), ofMinions: lane("a minion's runner"), ofWheel: lane("a wheel function")}
}

func (s *commands) table(wheel bool) *function.Table {
	if wheel {
		return &s.wheel
	}
	return &s.runners
}

// authorize checks an operator's command, and gives it a jid.
func (s *commands) authorize(ctx context.Context, credentials *job.Credentials, name string, c Command) (_ Command, err error) {
	if c.Call.Fun == "" {
		return c, fmt.Errorf("%w: fun is missing", job.ErrInvalid)
	} else if c.Caller, err = s.master.operator(ctx, credentials, name); err != nil {
		return c, err
	} else if c.Wheel && !c.Caller.ACL.AllowsWheel(c.Call) || !c.Wheel && !c.Caller.ACL.AllowsRunner(c.Call) {
		return c, fmt.Errorf("%w: %.80q for %q", job.ErrDenied, c.Call.Fun, c.Caller.Name)
	}
	c.JID = s.master.newJID()
	return c, s.master.peers.Sync(ctx)
}

func (s *commands) startRunner(ctx context.Context, credentials *job.Credentials, name string, call job.Call) (string, error) {
	c, err := s.authorize(ctx, credentials, name, Command{Call: call})
	if err == nil {
		_, err = guest.Go(ctx, s.ofOperators, func(ctx context.Context) { s.execute(ctx, c) })
	}
	if err != nil {
		return "", err
	}
	return c.JID, nil
}

func (s *commands) runWheel(ctx context.Context, credentials *job.Credentials, name string, call job.Call) (message.Outcome, error) {
	c, err := s.authorize(ctx, credentials, name, Command{Call: call, Wheel: true})
	if err != nil {
		return message.Outcome{}, err
	}
	return s.await(ctx, s.ofWheel, c)
}

func (s *commands) runForMinion(ctx context.Context, minion eauth.Operator, call job.Call) (payload.Raw, error) {
	outcome, err := s.await(ctx, s.ofMinions, Command{Call: call, JID: s.master.newJID(), Caller: minion, FromMinion: true})
	return outcome.Value, err
}

// await runs a command whose caller waits for it. An error after it has begun has the class Unknown.
func (s *commands) await(ctx context.Context, lane *guest.Lane, c Command) (message.Outcome, error) {
	var begun atomic.Bool
	outcome, err := guest.Call(ctx, lane, func(ctx context.Context) (message.Outcome, error) {
		begun.Store(true)
		return s.execute(ctx, c), nil
	})
	if err != nil && begun.Load() {
		err = fmt.Errorf("%w: %w", job.ErrUnconfirmed, err)
	}
	return outcome, err
}

// execute runs a command between its two events. After a failure the value describes it.
func (s *commands) execute(ctx context.Context, c Command) message.Outcome {
	step := event.Runner{JID: c.JID, Wheel: c.Wheel, Stage: event.StageNew, Fun: c.Call.Fun, User: c.Caller.Name, Args: shownArgs(c.Call)}
	s.master.fire(ctx, event.Redact(event.Build(step)))
	wraps := layers(s.master.cfg.Middleware, func(w Middleware) (func(context.Context, Command, func(context.Context, Command) (payload.Raw, error)) (payload.Raw, error), bool) {
		return w.Command, w.Command != nil
	})
	value, err := guest.Contain(context.WithValue(ctx, commandKey{}, c), s.master.log, c.Call.Fun, func(ctx context.Context) (payload.Raw, error) {
		return wrap(wraps, s.invoke)(ctx, c)
	})
	if failure, described := errors.AsType[*job.CommandError](err); described && failure.Value != nil {
		value = failure.Value
	} else if err != nil {
		value = payload.Text(err.Error())
	}
	step.Stage, step.Value, step.Success = event.StageReturn, value, err == nil
	last := event.Build(step)
	shown := event.Redact(last)
	if !c.Wheel && (!c.FromMinion || !s.master.cfg.Stores.NoPeerRuns) {
		ctx := context.WithoutCancel(ctx)
		err := s.recordRunner(ctx, s.master.jobs, c, last.Data)
		// The bus adds a few fields before it measures an event.
		fits := len(last.Data)+1024 < cmp.Or(min(s.master.cfg.Events.MaxEventSize, event.MaxSize), event.MaxSize)
		if s.master.local != nil && (!fits || !bytes.Equal(shown.Data, last.Data)) {
			err = errors.Join(err, s.recordRunner(ctx, s.master.local, c, last.Data))
		}
		if err != nil {
			s.master.log.ErrorContext(ctx, "cannot store a runner's result", "jid", c.JID, "error", err)
		}
	}
	s.master.fire(ctx, shown)
	outcome := message.Outcome{JID: c.JID, User: c.Caller.Name, Tag: path.Dir(last.Tag), Value: value, Success: err == nil}
	outcome.Fun, _ = last.Data.Get("fun").Text()
	return outcome
}

// shownArgs is the arguments as Salt's events have them: the keywords come last, in a map without a mark.
func shownArgs(call job.Call) payload.Raw {
	shown, keywords := call.Split()
	var named payload.Builder
	for _, keyword := range keywords {
		named.Raw(keyword.Name, keyword.Value)
	}
	if len(keywords) > 0 {
		shown = append(shown, named.Build())
	}
	return payload.List(shown...)
}

func (s *commands) invoke(ctx context.Context, c Command) (payload.Raw, error) {
	f := s.table(c.Wheel).Find(c.Call.Fun)
	if f == nil {
		return nil, fmt.Errorf("'%s' %w", c.Call.Fun, ErrNoFunction)
	}
	return f(context.WithValue(ctx, commandKey{}, c), c.Call)
}

// recordRunner stores an outcome as Salt does: as the master's return, whose value is the whole event.
func (s *commands) recordRunner(ctx context.Context, jobs store.Jobs, c Command, outcome payload.Raw) error {
	j := job.Job{JID: c.JID, Target: target.Glob(s.master.cfg.ID), Calls: []job.Call{{Fun: "runner." + c.Call.Fun, Args: c.Call.Args}}, User: c.Caller.Name}
	j.Raw = j.Load()
	if _, err := jobs.Save(ctx, j, nil); err != nil {
		return err
	}
	r, err := job.ParseReturn(new(payload.Builder).Text("jid", c.JID).Text("id", s.master.cfg.ID).Bool("runner", true).Raw("return", outcome).Build())
	if err == nil {
		_, err = jobs.SaveReturn(ctx, r)
	}
	return err
}
