package engine

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
)

// modWatch is Salt's name for the function with which a state reacts.
const modWatch = "mod_watch"

type retry struct {
	until                     bool
	attempts, interval, splay int64
}

// readRetry takes the default for each value of the wrong type, as Salt does.
func readRetry(a *Args) *retry {
	if !a.Has("retry") || a.Has("parallel") {
		return nil
	}
	r := &retry{until: true, attempts: 2, interval: 30}
	switch value := a.Value("retry").(type) {
	case bool:
		if !value {
			r.attempts = 0
		}
	case *py.Dict:
		r.until = value.Get("until") != false
		for key, into := range map[string]*int64{"attempts": &r.attempts, "interval": &r.interval, "splay": &r.splay} {
			if n, ok := py.AsInt(value.Get(key)); ok {
				if *into = n; n < 0 || n > 1<<31 {
					a.Refuse("retry", "numbers from 0 to 2^31")
				}
			}
		}
	}
	return r
}

// stopIfEnded unwinds a run that has been killed.
func (r *Run) stopIfEnded() {
	if r.Ctx.Err() != nil {
		panic(py.Interrupt(context.Cause(r.Ctx)))
	}
}

func (r *Run) next() int64 {
	r.count++
	return r.count - 1
}

// call runs a state as often as its retry asks, or with react its reaction to the changed states.
func (r *Run) call(c *compile.Chunk, react bool, changed []*compile.Chunk) *record {
	p := r.plans[c]
	if react && p.Watch == nil {
		name := c.Module + "." + modWatch
		return &record{Result: Result{Status: Failed, Name: c.Name,
			Comment: fmt.Sprintf("State '%s' was not found in SLS '%s'\nReason: '%[1]s' is not available.\n", name, py.Str(c.SLS()))}, number: r.next()}
	}
	isTrial, history := c.Trial, ""
	rec := r.attempt(c, p, react, changed)
	if isTrial || p.retry == nil {
		return rec
	} else if r.DryRun {
		rec.Comment = fmt.Sprintf("%s  The state would be retried every %d seconds (with a splay of up to %d seconds) a maximum of %d times or until a result of %s is returned",
			rec.commentText(), p.retry.interval, p.retry.splay, p.retry.attempts, py.Repr(p.retry.until))
		return rec
	}
	start := rec.start
	for n := int64(1); n < p.retry.attempts && rec.Status != StatusOf(p.retry.until); n++ {
		history += fmt.Sprintf("Attempt %d: Returned a result of \"%s\", with the following comment: \"%s\"\n", n, py.Repr(rec.Status.value()), rec.commentText())
		_ = function.Sleep(r.Ctx, time.Duration(p.retry.interval+rand.Int64N(p.retry.splay+1))*time.Second) // the attempt sees the end
		r.Source.Changed()
		rec = r.attempt(c, p, react, changed)
	}
	rec.Comment, rec.start, rec.duration = history+rec.Comment, start, time.Since(start)
	return rec
}

func (r *Run) attempt(c *compile.Chunk, p *plan, react bool, changed []*compile.Chunk) *record {
	r.stopIfEnded()
	rec, start, dry := &record{of: c}, time.Now(), r.DryRun || c.Trial
	err := py.Try(func() {
		switch verdicts, skip := r.judge(&p.conditions); {
		case skip:
			rec.Comment, rec.SkipWatch, rec.conditions = strings.Join(verdicts, "\n"), true, verdicts
		case react:
			rec.Result = p.Watch(dry, changed)
		default:
			rec.Result = p.Apply(dry)
		}
		if p.checkCmd != nil {
			r.check(&p.conditions, rec)
		}
	})
	if r.stopIfEnded(); err != nil {
		rec.Result, rec.conditions = Say(Failed, "An exception occurred in this state: %v", err), nil
	}
	if rec.Name == nil {
		rec.Name = c.Name
	}
	if rec.Status == Failed && !dry { // without its comment, which may have a secret
		r.Parts.Host.Log.WarnContext(r.Ctx, "a state has failed", "state", c.Module+"."+c.Fun, "id", c.ID, "sls", c.SLS())
	}
	if !dry && (rec.Changed() || rec.Status == Failed) {
		r.Source.Changed()
	}
	if c.Trial {
		c.Trial = false
	} else {
		rec.number, rec.start, rec.duration = r.next(), start, time.Since(start)
	}
	return rec
}
