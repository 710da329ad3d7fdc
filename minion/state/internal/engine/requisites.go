package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/payload"
)

// verdict is what a state's requisites say. Several may be found, of which one wins.
type verdict uint

const (
	met verdict = 1 << iota
	// unmet means that a requisite has not run yet.
	unmet
	failed
	watched
	// The others come in pairs: a prereq, an onfail or an onchanges has nothing to act on, or it has.
	noPrereq
	prereqMet
	noFailure
	noChanges
	changesMet
)

func (v verdict) has(some verdict) bool { return v&some != 0 }

func verdictOf(kind string, rec *record) verdict {
	switch base := strings.TrimSuffix(strings.TrimSuffix(kind, "_any"), "_all"); {
	case rec == nil:
		return unmet
	case base == compile.OnFail && rec.Status == Succeeded:
		return noFailure
	case base == compile.OnChanges && (rec.Status == Failed || !rec.Changed()):
		return noChanges
	case base == compile.OnChanges:
		return changesMet
	case base != compile.OnFail && rec.Status == Failed:
		return failed
	case base == compile.Watch && rec.Changed():
		return watched
	case base == compile.Prereq && rec.Status == Pending:
		return prereqMet
	case base == compile.Prereq:
		return noPrereq
	case rec.notRun:
		return 0
	}
	return met
}

func (r *Run) weigh(c *compile.Chunk, done *results) verdict {
	var byKind [12]verdict
	for kind, other := range c.Needs() {
		rec := done.byTag[other.Tag]
		if kind == compile.Prereq {
			rec = r.trials.byTag[other.Tag]
		}
		byKind[slices.Index(compile.Requisites, kind)] |= verdictOf(kind, rec)
	}
	var all verdict
	for i, v := range byKind {
		if kind := compile.Requisites[i]; kind == compile.OnFail || strings.HasSuffix(kind, "_any") {
			if v.has(met | watched) {
				v &^= failed
			}
			if v.has(met) {
				v &^= noFailure
			}
		}
		all |= v
	}
	switch {
	case all.has(unmet):
		return unmet
	case all.has(failed):
		return failed
	case all.has(noPrereq) && all.has(prereqMet):
		return met
	case all.has(noPrereq):
		return noPrereq
	case all.has(noFailure) && !all.has(changesMet):
		return noFailure
	case all.has(noChanges) && !all.has(changesMet):
		return noChanges
	case all.has(watched):
		return watched
	case all.has(noFailure):
		return noFailure
	}
	return met
}

var notRunComments = map[verdict]string{
	noPrereq: "No changes detected", noFailure: "State was not run because onfail req did not change",
	noChanges: "State was not run because none of the onchanges reqs changed",
}

func (r *Run) notRun(c *compile.Chunk, status Status, comment string) *record {
	return &record{Result: Result{Status: status, Comment: comment, Name: c.Name}, of: c, number: r.next(), start: time.Now(), notRun: true}
}

// maxRounds is how often Salt tries to meet the requisites of one state.
const maxRounds = 20

// step runs one state if its requisites allow it, and before it those that have not run. Total is for the progress event.
func (r *Run) step(c *compile.Chunk, done *results, total, round int) {
	r.stopIfEnded()
	switch v := r.weigh(c, done); {
	case v == unmet:
		if r.catchUp(c, done, total, round); done.failHard {
			return
		}
	case v == failed && r.trials.byTag[c.Tag] != nil:
		rec := r.trials.byTag[c.Tag]
		rec.Changes, rec.Name, rec.number = nil, c.Name, r.next()
		done.set(c.Tag, rec)
	case v == failed || notRunComments[v] != "":
		status, comment := Succeeded, notRunComments[v]
		if v == failed {
			status, comment = Failed, "One or more requisite failed: "+strings.Join(r.failures(c, done), ", ")
		}
		if done.set(c.Tag, r.notRun(c, status, comment)); c.Trial {
			r.trials.set(c.Tag, done.byTag[c.Tag])
		}
	case c.Trial:
		r.trials.set(c.Tag, r.call(c, false, nil))
	default:
		rec := r.call(c, c.Fun == modWatch, nil)
		if v == watched && !rec.Changed() && !rec.SkipWatch {
			var changed []*compile.Chunk
			for kind, other := range c.Needs() {
				if kind == compile.Watch && done.byTag[other.Tag].Changed() {
					changed = append(changed, other)
				}
			}
			rec = r.call(c, true, changed)
		}
		done.set(c.Tag, rec)
	}
	if rec := done.byTag[c.Tag]; rec != nil {
		r.announce(c, rec, total)
	}
}

func (r *Run) failures(c *compile.Chunk, done *results) (names []string) {
	for _, other := range c.Needs() {
		rec := r.trials.byTag[other.Tag]
		if rec == nil {
			rec = done.byTag[other.Tag]
		}
		if rec != nil && rec.Status == Failed {
			names = append(names, py.Str(other.SLS())+"."+other.ID)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *Run) catchUp(c *compile.Chunk, done *results, total, round int) {
	// Python's stack ends a descent that prereqs keep going.
	if r.depth++; r.depth > 2*len(r.Chunks)+maxRounds*maxRounds {
		panic(py.Exceed("the prereqs of %s lead in a circle", c.ID))
	}
	defer func() { r.depth-- }()
	for _, other := range c.Needs() {
		if done.byTag[other.Tag] == nil {
			if r.step(other, done, total, 0); r.failsHard(other, done) {
				done.failHard = true
				return
			}
		}
	}
	switch v := r.weigh(c, done); {
	case c.Trial && v == noPrereq:
		r.trials.set(c.Tag, r.notRun(c, Succeeded, notRunComments[v]))
	case c.Trial:
		rec := r.call(c, false, nil)
		if r.trials.set(c.Tag, rec); v == watched && !rec.Changed() {
			rec.Changes, rec.Status = py.NewDict("watch", "watch"), Pending
		}
	case round+1 >= maxRounds:
		done.set(c.Tag, &record{Result: Result{Status: Failed, Name: c.Name, Comment: "Recursive requisite found"}, of: c, number: r.count})
	default:
		r.step(c, done, total, round+1)
	}
	done.failHard = done.failHard || r.failsHard(c, done)
}

func (r *Run) failsHard(c *compile.Chunk, done *results) bool {
	hard, rec := r.FailHard, done.byTag[c.Tag]
	if own, ok := c.Data.Lookup("failhard"); ok {
		hard = py.Truthy(own)
	}
	return hard && !r.DryRun && rec != nil && rec.Status == Failed
}

// announce fires the event that a state has ended.
func (r *Run) announce(c *compile.Chunk, rec *record, total int) {
	asked := c.Data.Get("fire_event")
	if !r.Events && !py.Truthy(asked) {
		return
	}
	jid, data := py.Value(nil), new(payload.Builder).Raw("ret", rec.encode())
	if r.JID != "" {
		jid = r.JID
	}
	tag := "salt/state_result/" + py.Str(jid) + "/" + r.Parts.ID + "/"
	if name, ok := asked.(string); ok {
		tag += name
	} else if asked == true {
		tag += py.Str(rec.Name)
	} else {
		tag = "salt/job/" + py.Str(jid) + "/prog/" + r.Parts.ID + "/" + py.Str(rec.number)
		data.Int("len", int64(total))
	}
	_ = r.Parts.Outbox.Post(r.Ctx, message.Event{Tag: tag, Data: data.Build(), JID: py.ToRaw(jid)}) // it logs an overflow
}

func (r *Run) steps(chunks []*compile.Chunk) *results {
	done := new(results)
	for _, c := range chunks {
		if done.failHard {
			done.failHard = false
			break
		} else if done.byTag[c.Tag] != nil {
			continue
		} else if r.step(c, done, len(chunks), 0); r.failsHard(c, done) {
			break
		}
	}
	return done
}

// All runs the prepared states, and then those that listen. Like its kin it panics with a *py.Error if the run is killed.
func (r *Run) All() Report {
	done := r.steps(r.Chunks)
	listeners, missing := r.listeners(done)
	done.update(r.steps(listeners))
	for _, tag := range missing.tags {
		missing.byTag[tag].number = r.next()
	}
	done.update(missing)
	return done.report()
}

// One runs the states of one id, each after its requisites.
func (r *Run) One(id string) Report {
	all := new(results)
	for _, c := range r.Chunks {
		if c.ID == id {
			done := new(results)
			r.step(c, done, len(r.Chunks), 0)
			all.update(done)
		}
	}
	return all.report()
}

// Single runs the only state, without regard to requisites and events.
func (r *Run) Single() Report {
	var done results
	done.set(r.Chunks[0].Tag, r.call(r.Chunks[0], false, nil))
	return done.report()
}
