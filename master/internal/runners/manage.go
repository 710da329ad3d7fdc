package runners

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master/internal/fleet"
	"github.com/saltwire/saltwire/master/internal/function"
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

func (m runners) addManage(table *function.Table) {
	function.Add(table, "manage.status", func(ctx context.Context, a statusArgs) (status, error) { return m.status(ctx, a.pingArgs) })
	function.Add(table, "manage.up", func(ctx context.Context, a pingArgs) ([]string, error) {
		s, err := m.status(ctx, a)
		return s.Up, err
	})
	function.Add(table, "manage.down", func(ctx context.Context, a downArgs) ([]string, error) {
		s, err := m.status(ctx, a.pingArgs)
		for _, id := range s.Down {
			if a.RemoveKeys && err == nil {
				err = m.Master.Keys().Delete(ctx, id, auth.Accepted)
			}
		}
		return s.Down, err
	})
	for _, name := range []string{"present", "joined", "alived", "allowed", "list_state"} {
		function.Add(table, "manage."+name, func(ctx context.Context, a subsetArgs) ([]string, error) {
			s, err := m.attendance(ctx, a)
			return s.Up, err
		})
	}
	for _, name := range []string{"not_present", "not_joined", "not_alived", "not_allowed", "list_not_state"} {
		function.Add(table, "manage."+name, func(ctx context.Context, a subsetArgs) ([]string, error) {
			s, err := m.attendance(ctx, a)
			return s.Down, err
		})
	}
}

func (m runners) status(ctx context.Context, a pingArgs) (status, error) {
	tgt := target.Glob("*")
	if !a.Target.IsNil() {
		var err error
		if tgt, err = target.Parse(a.Target, a.Type, ""); err != nil {
			return status{}, err
		}
	}
	patience := time.Duration((cmp.Or(a.Timeout, 5) + cmp.Or(a.Gather, 10)) * float64(time.Second))
	expected, returns, err := m.Gather(ctx, job.Request{Target: tgt, Fun: "test.ping", Timeout: patience})
	if err != nil {
		return status{}, err
	}
	up := slices.AppendSeq([]string{}, maps.Keys(returns))
	slices.Sort(up)
	return status{up, slices.DeleteFunc(fleet.Without(expected, up), func(id string) bool { return slices.Contains(m.Syndics, id) })}, nil
}

func (m runners) attendance(ctx context.Context, a subsetArgs) (status, error) {
	present, err := m.Master.Present(ctx)
	if err != nil {
		return status{}, err
	}
	view, err := m.Fleet.Now(ctx)
	if err != nil {
		return status{}, err
	}
	asked := view.IDs()
	if a.Subset.Truthy() {
		asked = slices.DeleteFunc(strings.Split(strings.Join(a.Subset.Strings(), ","), ","), func(id string) bool { return !view.Has(id) })
		slices.Sort(asked)
	}
	absent := fleet.Without(asked, present)
	return status{fleet.Without(asked, absent), absent}, nil
}
