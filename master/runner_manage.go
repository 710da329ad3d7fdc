package master

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

type pingArgs struct {
	Target payload.Raw `json:"tgt"`
	Type   string      `json:"tgt_type"`
	// Minions have the sum of these two to answer, in seconds. The defaults are 5 and 10.
	Timeout float64 `json:"timeout"`
	Gather  float64 `json:"gather_job_timeout"`
}

type statusArgs struct {
	Output bool `json:"output"`
	pingArgs
}

type downArgs struct {
	RemoveKeys bool `json:"removekeys"`
	pingArgs
}

type subsetArgs struct {
	Subset payload.Raw `json:"subset"`
}

type status struct {
	Up   []string `json:"up"`
	Down []string `json:"down"`
}

func (m *Master) addManageRunners() {
	HandleRunner(m, "manage.status", func(ctx context.Context, a statusArgs) (status, error) { return m.status(ctx, a.pingArgs) })
	HandleRunner(m, "manage.up", func(ctx context.Context, a pingArgs) ([]string, error) {
		s, err := m.status(ctx, a)
		return s.Up, err
	})
	HandleRunner(m, "manage.down", func(ctx context.Context, a downArgs) ([]string, error) {
		s, err := m.status(ctx, a.pingArgs)
		for _, id := range s.Down {
			if a.RemoveKeys && err == nil {
				err = m.Keys().Delete(ctx, id, auth.Accepted)
			}
		}
		return s.Down, err
	})
	for _, name := range []string{"present", "joined", "alived", "allowed", "list_state"} {
		HandleRunner(m, "manage."+name, func(ctx context.Context, a subsetArgs) ([]string, error) {
			s, err := m.attendance(ctx, a)
			return s.Up, err
		})
	}
	for _, name := range []string{"not_present", "not_joined", "not_alived", "not_allowed", "list_not_state"} {
		HandleRunner(m, "manage."+name, func(ctx context.Context, a subsetArgs) ([]string, error) {
			s, err := m.attendance(ctx, a)
			return s.Down, err
		})
	}
}

func (m *Master) status(ctx context.Context, a pingArgs) (status, error) {
	tgt := target.Glob("*")
	if !a.Target.IsNil() {
		var err error
		if tgt, err = target.Parse(a.Target, a.Type, ""); err != nil {
			return status{}, err
		}
	}
	patience := time.Duration((cmp.Or(a.Timeout, 5) + cmp.Or(a.Gather, 10)) * float64(time.Second))
	expected, returns, err := m.gather(ctx, job.Request{Target: tgt, Fun: "test.ping", Timeout: patience})
	if err != nil {
		return status{}, err
	}
	up := slices.AppendSeq([]string{}, maps.Keys(returns))
	slices.Sort(up)
	return status{up, slices.DeleteFunc(without(expected, up), m.isSyndic)}, nil
}

func (m *Master) attendance(ctx context.Context, a subsetArgs) (status, error) {
	present, err := m.Present(ctx)
	if err != nil {
		return status{}, err
	}
	fleet, err := m.currentFleet(ctx)
	asked := fleet.ids
	if a.Subset.Truthy() {
		asked = slices.DeleteFunc(strings.Split(strings.Join(a.Subset.Strings(), ","), ","), func(id string) bool { return !fleet.Has(id) })
		slices.Sort(asked)
	}
	absent := without(asked, present)
	return status{without(asked, absent), absent}, err
}

// gather publishes a quick job, and waits until all have answered or the request's timeout is over.
func (m *Master) gather(ctx context.Context, r job.Request) (expected []string, returns map[string]payload.Raw, err error) {
	r.JID = m.jids.Next()
	sub, err := m.Subscribe(ctx, "salt/job/"+r.JID+"/ret/*")
	if err != nil {
		return nil, nil, err
	}
	defer sub.Close()
	receipt, err := m.Publish(ctx, r)
	if errors.Is(err, job.ErrNoMatch) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, cmp.Or(r.Timeout, job.DefaultTimeout))
	defer cancel()
	returns = map[string]payload.Raw{}
	for left := len(receipt.Minions); left > 0 || receipt.Syndics; {
		e, err := sub.Next(waiting)
		if err != nil {
			if errors.Is(err, event.ErrGap) || waiting.Err() == nil || ctx.Err() != nil {
				return nil, nil, err // a minion must not be called down for a return that we missed
			}
			break
		}
		id, _ := e.Data.Get("id").Text()
		if _, listed := slices.BinarySearch(receipt.Minions, id); listed && returns[id] == nil {
			left--
		}
		returns[id] = e.Data.Get("return")
	}
	if !receipt.Syndics {
		return receipt.Minions, returns, nil
	}
	record, err := m.Lookup(ctx, r.JID) // it has the minions below the syndics too
	return record.Minions, returns, err
}
