package eauth

import (
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// Scope is what a master knows of the minions that a job can reach.
type Scope struct {
	// Fleet may be nil. Then no rule for some minions grants anything.
	Fleet      target.Fleet
	Nodegroups target.Nodegroups
	// OrderMasters says that jobs also go to minions that are not in Fleet.
	OrderMasters bool
}

// AllowsJob reports whether each of the job's calls is granted on all the
// minions that its target might select. A rule for some minions grants nothing
// if that set is empty, or not known.
func (a ACL) AllowsJob(j job.Job, scope Scope) bool {
	if a.unrestricted {
		return true
	}
	reach := sync.OnceValue(func() []string { return scope.reach(j.Target) })
	covered := map[string]bool{"*": true}
	covers := func(on string) bool {
		if _, known := covered[on]; !known {
			covered[on] = len(reach()) > 0 && scope.covers(on, j.Target, reach())
		}
		return covered[on]
	}
	for _, call := range j.Calls {
		args := split(call)
		if !slices.ContainsFunc(a.entries, func(e entry) bool {
			return !isCommand(e.on) && e.allows(call.Fun, args) && covers(e.on)
		}) {
			return false
		}
	}
	return len(j.Calls) > 0
}

func (s Scope) reach(t target.Target) []string {
	m, err := target.Compile(t, s.Nodegroups)
	if err != nil || s.Fleet == nil {
		return nil
	}
	minions, closed := m.Reach(s.Fleet)
	if s.OrderMasters && !closed {
		return nil
	}
	return minions
}

func (s Scope) covers(on string, asked target.Target, minions []string) bool {
	m, err := target.Compile(target.Compound(on), s.Nodegroups)
	return err == nil && (isSame(on, asked) || m.Covers(s.Fleet, minions))
}

// isSame reports whether a target is a rule's own. It then stays within the rule whatever the minions' data.
func isSame(on string, t target.Target) bool {
	if t.Words != nil || t.Delimiter != "" && t.Delimiter != target.DefaultDelimiter {
		return false
	}
	prefix, ok := map[target.Type]string{
		target.TypeGrain: "G@", target.TypeGrainPCRE: "P@", target.TypePillar: "I@", target.TypePillarPCRE: "J@", target.TypeIPCIDR: "S@",
	}[t.Type]
	return t.Type == target.TypeCompound && t.Expr == on || ok && prefix+t.Expr == on && len(strings.Fields(on)) == 1
}

// AllowsRunner reports whether a runner, such as jobs.list_jobs, is granted.
func (a ACL) AllowsRunner(call job.Call) bool { return a.allowsCommand("@runner", call) }

// AllowsWheel reports whether a wheel function, such as key.accept, is granted.
func (a ACL) AllowsWheel(call job.Call) bool { return a.allowsCommand("@wheel", call) }

// AllowsEvents reports whether the event stream is granted.
func (a ACL) AllowsEvents() bool {
	return a.unrestricted || slices.ContainsFunc(a.entries, func(e entry) bool { return e.whole && e.on == "@events" })
}

func (a ACL) allowsCommand(kind string, call job.Call) bool {
	module, name, ok := strings.Cut(call.Fun, ".")
	if a.unrestricted || !ok || strings.Contains(name, ".") {
		return a.unrestricted
	}
	args := split(call)
	return slices.ContainsFunc(a.entries, func(e entry) bool {
		return (e.on == kind || e.on == kind+"s") && e.allows(call.Fun, args) || e.on == "@"+module && e.allows(name, args)
	})
}

type arguments func() ([]payload.Raw, []job.Keyword)

func split(call job.Call) arguments { return sync.OnceValues(call.Split) }

func (e entry) allows(fun string, args arguments) bool {
	return e.whole || slices.ContainsFunc(e.functions, func(f function) bool {
		return f.name.MatchStart(fun) && (f.forms == nil || slices.ContainsFunc(f.forms, func(o form) bool { return o.fits(args()) }))
	})
}

func (f form) fits(args []payload.Raw, kwargs []job.Keyword) bool {
	fits := func(re *match.Regexp, value payload.Raw) bool { return re == nil || re.MatchStart(pytext.Str(value)) }
	for i, re := range f.args {
		if i >= len(args) || !fits(re, args[i]) {
			return false
		}
	}
	for name, re := range f.kwargs {
		if !slices.ContainsFunc(kwargs, func(k job.Keyword) bool { return k.Name == name && fits(re, k.Value) }) {
			return false
		}
	}
	return true
}
