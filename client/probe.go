package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// prober is the part of a watch that asks quiet minions whether they still run the
// job. It works in rounds, and gives up after one in which none has said so.
type prober struct {
	due       time.Time            // of the next round, or of the end of this one
	asking    bool                 // whether a round is under way
	running   map[string]time.Time // who has shown signs of work in this round
	deaf      bool                 // whether answers may have been missed in this round
	heard     bool                 // whether the bus has shown this round's probe, and so is not behind
	survivors []string             // who has said so since the last look
	prefix    string               // of the probes' jids
	lastSent  time.Time            // of the job or its latest probe
	sent      int
	awaySince time.Time   // since when no probe has got through
	outage    *retry.Loop // paces the probes since then
	refusal   error       // why the master will take none
}

func (w *watch) gatherTimeout() time.Duration {
	window := w.c.cfg.GatherTimeout
	if option, ok := w.request.Options.Get("gather_job_timeout"); ok {
		raw, _ := payload.Marshal(option)
		if seconds, _ := raw.Float(); seconds > 0 {
			window = time.Duration(min(seconds, 1e6) * float64(time.Second))
		}
	}
	if w.syndics {
		window += w.c.cfg.SyndicWait
	}
	return window
}

func (w *watch) sawRunning(id string) {
	if w.asking {
		w.running[id] = time.Now()
	}
}

func (w *watch) missedAnswers() { w.deaf = true }

func (w *watch) isProbe(jid string) bool { return w.prefix != "" && strings.HasPrefix(jid, w.prefix) }

// sawProbe starts a round's time anew, so that a bus that lags takes none of it from the minions.
func (w *watch) sawProbe() {
	if w.asking && !w.heard {
		w.heard, w.awaySince, w.due = true, time.Time{}, time.Now().Add(w.gatherTimeout())
	}
}

func (w *watch) takeAnswer(id string, answer payload.Raw) {
	works := answer.Kind() == payload.KindMap && answer.Truthy()
	if works || w.ids[id] == relaying {
		w.expect([]string{id})
	}
	if works {
		w.sawRunning(id)
		w.survivors = append(w.survivors, id)
	}
}

// ask publishes saltutil.find_job, under a jid of the form that Salt's unique_jid gives.
func (w *watch) ask(ctx context.Context, whom target.Target) error {
	if w.prefix == "" {
		w.prefix = w.request.JID + "_" + strconv.Itoa(100_000+rand.IntN(900_000))
	}
	w.sent++
	w.c.probes.Add(1)
	probe := job.Request{
		Target: whom, Fun: "saltutil.find_job", Args: []any{w.request.JID}, JID: w.prefix + strconv.Itoa(w.sent),
		Timeout: w.c.cfg.GatherTimeout, Auth: w.request.Auth, User: w.request.User,
	}
	ctx, cancel := context.WithTimeout(ctx, w.c.cfg.MaxOutage)
	defer cancel()
	_, err := w.c.backend.Publish(ctx, probe)
	w.lastSent = time.Now()
	return err
}

// nextRound ends a round or starts one, and reports whether the wait is over.
func (w *watch) nextRound(ctx context.Context) (over bool, err error) {
	if w.c.backlog.holds(w.lastSent, w.gatherTimeout()) {
		w.due = time.Now().Add(w.request.Timeout)
		return false, nil
	} else if w.asking {
		return w.endRound(ctx)
	}
	whom := target.List(w.with(awaited)...)
	if !w.syndicsBy.IsZero() { // there may be minions that we have not heard of
		whom = w.request.Target
	}
	if w.awaySince.IsZero() {
		w.awaySince, w.outage = time.Now(), w.c.cfg.Retry.Loop()
	}
	err = w.ask(ctx, whom)
	if ctx.Err() != nil {
		return true, context.Cause(ctx)
	}
	if err != nil && w.c.cfg.Retry.Class(err) != retry.Permanent {
		return w.waitForMaster(err)
	}
	w.refusal, w.heard = err, err != nil // a refused probe has no event
	w.asking, w.deaf, w.running, w.due = true, false, map[string]time.Time{}, time.Now().Add(w.gatherTimeout())
	return false, nil
}

func (w *watch) waitForMaster(err error) (over bool, _ error) {
	if left := w.c.cfg.MaxOutage - time.Since(w.awaySince); left > 0 {
		if pause, again := w.outage.Pause(err); again {
			w.due = time.Now().Add(min(pause, left))
			return false, nil
		}
	}
	if !errors.Is(err, ErrUnreachable) {
		err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return true, err
}

func (w *watch) endRound(ctx context.Context) (over bool, err error) {
	w.asking = false
	var latest time.Time
	for id, at := range w.running {
		if w.ids[id] == awaited && at.After(latest) {
			latest = at
		}
	}
	if w.deaf || !latest.IsZero() {
		w.due, w.awaySince = latest.Add(w.request.Timeout), time.Time{}
		return false, nil
	}
	w.catchUp(ctx) // a bus can lose an event and show no gap
	switch {
	case w.awaiting == len(w.stored) && len(w.ids) > 0:
		return w.awaiting > 0 && !time.Now().Before(w.syndicsBy), nil
	case !w.heard:
		return w.waitForMaster(errors.New("its events do not arrive"))
	case time.Now().Before(w.syndicsBy):
		w.due = w.syndicsBy
		return false, nil
	}
	return true, nil
}
