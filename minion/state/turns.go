package state

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// exclusive are the functions that Salt does not run beside each other, and outputs those whose returns are shown as a highstate.
var (
	outputs   = strings.Fields("apply test highstate sls sls_id top single template template_str")
	exclusive = append(strings.Fields("high low show_highstate show_lowstate show_states show_low_sls show_sls show_top sls_exists id_exists show_state_usage"), outputs...)
)

// outputOf returns the outputter of a function.
func outputOf(fun string) string {
	if slices.Contains(outputs, strings.TrimPrefix(fun, "state.")) {
		return "highstate"
	}
	return ""
}

// turns has the runs that have begun or wait, in their order of arrival.
type turns struct {
	mu   sync.Mutex
	runs []*turn
}

type turn struct {
	fun, jid string
	since    time.Time
	ended    chan struct{}
}

// turnKey marks the context of a run, within which a state may start another.
type turnKey struct{ *turns }

// describe returns Salt's sentence for each run but one.
func (t *turns) describe(except *turn) (lines []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, run := range t.runs {
		if run != except {
			lines = append(lines, run.String())
		}
	}
	return lines
}

func (t *turn) String() string {
	return fmt.Sprintf(`The function "%s" is running as PID %d and was started at %s with jid %s`, t.fun, os.Getpid(), t.since.UTC().Format("2006, Jan 02 15:04:05.000000"), t.jid)
}

// join returns the runs that came earlier.
func (t *turns) join(own *turn) (earlier []*turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	earlier, t.runs = slices.Clone(t.runs), append(t.runs, own)
	return earlier
}

func (t *turns) leave(own *turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runs = slices.DeleteFunc(t.runs, func(run *turn) bool { return run == own })
	close(own.ended)
}

// takeTurns is middleware, so that it also covers the runs that go to Salt.
func (m *module) takeTurns(next minion.Handler) minion.Handler {
	return func(ctx context.Context, call job.Call) (any, error) {
		name, isState := strings.CutPrefix(call.Fun, "state.")
		if !isState || !slices.Contains(exclusive, name) || ctx.Value(turnKey{&m.turns}) != nil {
			return next(ctx, call)
		}
		queue, concurrent := m.patience(ctx, call)
		own := &turn{fun: call.Fun, jid: jidOf(ctx), since: time.Now(), ended: make(chan struct{})}
		earlier := m.turns.join(own)
		defer m.turns.leave(own)
		limit, isNumber := queue.Int()
		var conflicts []string
		for _, run := range earlier {
			if values.IsTrue(queue) || isNumber && (limit == 0 || int64(len(earlier)) < limit) {
				select {
				case <-run.ended:
				case <-ctx.Done():
					return nil, context.Cause(ctx)
				}
			} else if !concurrent {
				conflicts = append(conflicts, run.String())
			}
		}
		if conflicts != nil {
			return minion.Result{Value: conflicts, Retcode: codeCompiler, Out: outputOf(call.Fun)}, nil
		}
		return next(context.WithValue(ctx, turnKey{&m.turns}, own), call)
	}
}

// patience returns a call's arguments queue and concurrent.
func (m *module) patience(ctx context.Context, call job.Call) (queue payload.Raw, concurrent bool) {
	_, keywords := function.Split(ctx, call)
	for _, k := range keywords {
		if k.Name == "queue" {
			queue = k.Value
		}
		concurrent = concurrent || k.Name == "concurrent" && k.Value.Truthy()
	}
	if queue.IsNil() {
		queue, _ = m.parts.Option(ctx, "state_queue") // which is always known
	}
	return queue, concurrent
}

func jidOf(ctx context.Context) string {
	if j := function.ScopeOf(ctx).Job; j != nil {
		return j.JID
	}
	return ""
}
