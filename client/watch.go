package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

// standing is what a watch knows of one id.
type standing uint8

const (
	unheard  standing = iota
	awaited           // expected, or known to run the job
	relaying          // a syndic, which returns only if a minion shares its id
	settled           // its outcome is known
)

// watch follows one jid. It has no goroutine: its reader drives it.
type watch struct {
	c       *Client
	request job.Request
	sub     *event.Subscription
	close   func()

	began    time.Time
	ids      map[string]standing
	awaiting int
	ready    []outcome
	// syndicsBy is when syndics must have reported. It is zero if no more minions can turn up.
	syndicsBy time.Time
	syndics   bool

	killed atomic.Bool
	prober
	recovery
}

// maxJID leaves room for the suffix of a probe.
const maxJID = 100

func (c *Client) watch(ctx context.Context, r job.Request) (*watch, error) {
	if err := job.CheckID(r.JID); err != nil {
		return nil, fmt.Errorf("%w: %w", job.ErrInvalid, err)
	} else if len(r.JID) > maxJID || r.Timeout < 0 {
		return nil, fmt.Errorf("%w: the jid is over %d bytes, or the timeout is negative", job.ErrInvalid, maxJID)
	}
	// The globs cover the probes too, whose jids start with the job's.
	sub, err := c.backend.Subscribe(ctx, "salt/job/"+r.JID+"*", "syndic/*/salt/job/"+r.JID+"*/new")
	if err != nil {
		return nil, err
	}
	c.watching.Add(1)
	return &watch{c: c, request: r, sub: sub, ids: map[string]standing{}, close: sync.OnceFunc(func() {
		_ = sub.Close()
		c.watching.Add(-1)
	})}, nil
}

// named returns the ids of a target that can select no others.
func named(t target.Target) []string {
	switch {
	case t.Type == target.TypeList && t.Words != nil:
		return t.Words
	case t.Type == target.TypeList:
		return strings.Split(t.Expr, ",")
	case (t.Type == "" || t.Type == target.TypeGlob) && t.Expr != "" && !strings.ContainsAny(t.Expr, "*?["):
		return []string{t.Expr}
	}
	return nil
}

func (w *watch) begin(receipt job.Receipt) *Run {
	w.syndics, w.due = receipt.Syndics, time.Now().Add(w.request.Timeout)
	w.began = time.Now()
	w.lastSent = w.began
	w.expect(receipt.Minions)
	if ids := named(w.request.Target); w.syndics && ids != nil {
		w.expect(ids)
	} else if w.syndics {
		w.syndicsBy = time.Now().Add(w.c.cfg.SyndicWait)
	}
	w.lack(receipt.Missing)
	whom := w.request.Target
	if !receipt.Syndics && len(receipt.Minions) > 0 { // the job may have changed what its target matches
		whom = target.List(receipt.Minions...)
	}
	return &Run{Receipt: receipt, follow: w.follow, release: w.close, kill: func(ctx context.Context) error { return w.kill(ctx, whom) }}
}

func (w *watch) set(id string, s standing) {
	if w.ids[id] == awaited {
		w.awaiting--
	}
	if w.ids[id] = s; s == awaited {
		w.awaiting++
	}
}

func (w *watch) expect(ids []string) {
	for _, id := range ids {
		if s := w.ids[id]; s == unheard || s == relaying {
			w.set(id, awaited)
			w.sawRunning(id)
		}
	}
}

// lack takes the listed ids that have no key here. Below a syndic they may have one.
func (w *watch) lack(ids []string) {
	if w.syndics {
		w.expect(ids)
		return
	}
	for _, id := range ids {
		if w.ids[id] == unheard {
			w.settle(absent(id, ErrNoKey))
		}
	}
}

func (w *watch) settle(o outcome) {
	if w.ids[o.Minion] != settled {
		w.set(o.Minion, settled)
		delete(w.trimmed, o.Minion)
		w.ready = append(w.ready, o)
	}
}

func (w *watch) with(s standing) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.ids)), func(id string) bool { return w.ids[id] != s })
}

func (w *watch) follow(ctx context.Context, yield func(outcome) bool) error {
	var err error
	for over, finished := false, false; ; {
		for _, o := range w.ready {
			if !yield(o) {
				return nil
			}
		}
		switch w.ready = nil; {
		case finished:
			return err
		case len(w.stored) > 0 && ctx.Err() == nil:
			w.readStored(ctx)
		case len(w.stored) > 0:
			w.stored, over, err = nil, true, context.Cause(ctx)
		case over:
			finished, err = true, w.finish(err)
		default:
			over, err = w.step(ctx)
		}
	}
}

// step deals with one event or one timer, and reports whether the wait is over.
func (w *watch) step(ctx context.Context) (over bool, err error) {
	w.killSurvivors(ctx)
	complete := w.awaiting == 0 && len(w.ids) > 0
	if complete && w.syndicsBy.IsZero() {
		return true, nil
	}
	wake := w.due
	if complete {
		wake = w.syndicsBy
	}
	lookup := !w.lookupAt.IsZero() && w.lookupAt.Before(wake)
	if lookup {
		wake = w.lookupAt
	}
	switch e, err := w.next(ctx, wake); {
	case err == nil:
		w.take(ctx, e)
	case errors.Is(err, event.ErrGap):
		w.catchUp(ctx)
		w.missedAnswers()
	case ctx.Err() != nil:
		return true, context.Cause(ctx)
	case !errors.Is(err, errWake):
		return true, fmt.Errorf("%w: %w", ErrUnreachable, err)
	case lookup:
		w.catchUp(ctx)
	case complete:
		return true, nil
	default:
		return w.nextRound(ctx)
	}
	return false, nil
}

var errWake = errors.New("a timer is due")

// next prefers what has arrived to any deadline, so that a slow reader makes no minion silent.
func (w *watch) next(ctx context.Context, wake time.Time) (event.Event, error) {
	if !w.sub.Buffered() {
		wait, cancel := context.WithDeadline(ctx, wake)
		defer cancel()
		if e, err := w.sub.Next(wait); err == nil || !errors.Is(err, wait.Err()) {
			return e, err
		} else if !w.sub.Buffered() {
			return e, errWake
		}
	}
	return w.sub.Next(context.WithoutCancel(ctx))
}

// finish gives every minion that is still awaited its outcome.
func (w *watch) finish(cause error) error {
	why := ErrSilent
	if cause != nil {
		why = fmt.Errorf("%w: %w", ErrSilent, cause)
	} else if w.refusal != nil {
		why = fmt.Errorf("%w, and could not be asked: %w", ErrSilent, w.refusal)
	}
	for _, id := range w.with(awaited) {
		if t, ok := w.trimmed[id]; ok {
			w.settle(t.outcome())
		} else if err := w.unreadable[id]; err != nil {
			w.settle(absent(id, fmt.Errorf("%w in a form that can be read: %w", ErrSilent, err)))
		} else {
			w.settle(absent(id, why))
		}
	}
	if cause != nil {
		return &UnknownError{JID: w.request.JID, Err: cause}
	} else if len(w.with(settled)) == 0 {
		return fmt.Errorf("job %s: %w", w.request.JID, ErrNoAnswer)
	}
	return nil
}

func (w *watch) take(ctx context.Context, e event.Event) {
	if e.FromMinion() {
		w.takeStep(e)
		return
	}
	if strings.HasPrefix(e.Tag, "syndic/") {
		w.takeSyndic(ctx, e)
		return
	}
	jid, rest, _ := strings.Cut(strings.TrimPrefix(e.Tag, "salt/job/"), "/")
	id, isReturn := strings.CutPrefix(rest, "ret/")
	switch {
	case jid != w.request.JID:
		if isReturn && w.isProbe(jid) {
			w.takeAnswer(id, e.Data.Get("return"))
		} else if isReturn && strings.HasPrefix(jid, w.killPrefix()) {
			w.takeKill(id, e.Data)
		} else if rest == "new" && w.isProbe(jid) {
			w.sawProbe()
		}
	case rest == "new":
		w.expect(listed(e, "minions"))
		w.lack(listed(e, "missing"))
	case isReturn && w.ids[id] != settled:
		w.takeReturn(id, e)
	}
}

func (w *watch) takeStep(e event.Event) {
	typed, _ := event.Parse(e) // its Minion is the sender, whatever the tag says
	if step, ok := typed.(event.State); ok && step.JID == w.request.JID && w.ids[step.Minion] == awaited {
		w.ready = append(w.ready, outcome{Minion: step.Minion, step: &step})
	}
}

// takeSyndic takes a lower master's list of the minions that it expects.
func (w *watch) takeSyndic(ctx context.Context, e event.Event) {
	syndic, _, _ := strings.Cut(strings.TrimPrefix(e.Tag, "syndic/"), "/")
	if jid := path.Base(path.Dir(e.Tag)); jid != w.request.JID {
		if w.isProbe(jid) {
			w.c.backlog.note(syndic, w.lastSent)
		}
		return
	}
	w.c.backlog.note(syndic, w.began)
	below := listed(e, "minions")
	if _, answered := w.trimmed[syndic]; w.ids[syndic] == awaited && !answered && !slices.Contains(below, syndic) {
		w.set(syndic, relaying)
		_ = w.ask(ctx, target.List(syndic)) // any answer shows that a minion has this id too
	}
	if !w.syndics && named(w.request.Target) == nil {
		w.syndicsBy = time.Now().Add(w.c.cfg.SyndicWait)
	}
	w.syndics = true
	w.expect(below)
}

// listed returns a list of ids, or nothing if the bus has trimmed it.
func listed(e event.Event, key string) []string {
	return slices.DeleteFunc(e.Data.Get(key).Strings(), func(id string) bool { return id == event.Trimmed })
}
