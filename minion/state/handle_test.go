package state_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/state"
	"github.com/saltwire/saltwire/payload"
)

func TestWhatAStateInGoReturns(t *testing.T) {
	var r rig
	odd := state.Handle("odd.state", func(ctx context.Context, a struct{ Name string }, _ bool) (state.Result, error) {
		switch a.Name {
		case "panics":
			panic("boom")
		case "fails":
			return state.Result{Comment: "half", Changes: struct{ FirstHalf bool }{true}}, errors.New("no more")
		case "garbles":
			return state.Result{Changes: "text"}, nil
		}
		return state.Result{Changes: r.Pillar(ctx)}, nil
	})
	r = newRig(t, files{"a.sls": "panics: odd.state\nfails: odd.state\ngarbles: odd.state\nchanges: odd.state\nwatches: {odd.state: [watch: [changes]]}"}, nil, odd)
	for dry, changed := range map[bool]string{false: "true", true: "null"} {
		value, code := r.apply("a", keywords{"test": dry, "pillar": keywords{"given": 1}})
		for id, want := range map[string]string{
			"panics": `"result":false,"comment":"An exception occurred in this state: panic: boom`, "fails": `{"first_half":true},"result":false,"comment":"half\nno more"`,
			"garbles": `"result":false,"comment":"the state's changes: want a map`, "changes": `{"given":1},"result":` + changed, "watches": `{"given":1},"result":` + changed,
		} {
			if got := resultOf(value, id).String(); code != 2 || !strings.Contains(got, want) {
				t.Errorf("with test=%t it ends with %d, and %s gives %.200s", dry, code, id, got)
			}
		}
	}
}

func TestArgumentsOfAStateInGoAreCheckedBeforeTheRun(t *testing.T) {
	sized := state.Handle("queue.sized", func(context.Context, struct {
		Size int `salt:"required"`
	}, bool) (state.Result, error) {
		return state.Result{}, nil
	})
	for args, want := range map[string]string{"": "size", "size: many": "size", "size: 1, colour: red": "colour"} {
		r := newRig(t, files{"a.sls": first + "q: {queue.sized: [" + args + "]}"}, nil, sized)
		if value, code := r.apply("a", nil); code != 1 || !strings.Contains(value.String(), want) || r.names() != nil {
			t.Errorf("[%s] gives %s", args, value)
		}
	}
}

func TestModuleRefusesBadNames(t *testing.T) {
	named := func(name string) state.State {
		return state.Handle(name, func(context.Context, struct{}, bool) (state.Result, error) { return state.Result{}, nil })
	}
	for _, states := range [][]state.State{{named("plain")}, {named("a.b"), named("a.b")}, {{}}} {
		if _, err := minion.New(minion.Config{ID: "m", Modules: []minion.Module{state.Module(states...)}}); err == nil || !strings.Contains(err.Error(), "given twice") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRunsTakeTurns(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		stalls := state.Handle("odd.stalls", func(ctx context.Context, _ struct{}, _ bool) (state.Result, error) {
			<-ctx.Done()
			return state.Result{}, nil
		})
		r := newRig(t, files{"stalls.sls": "a: odd.stalls\nb: {file.managed: [name: $DIR/b]}", "quick.sls": "a: test.nop"}, nil, stalls)
		ctx, kill := context.WithCancel(t.Context())
		killed, queued := make(chan error), make(chan payload.Raw, 1)
		go func() { _, _, err := r.try(ctx, "state.apply", nil, "stalls"); killed <- err }()
		synctest.Wait()
		go func() {
			value, _, _ := r.try(t.Context(), "state.apply", keywords{"queue": true}, "quick")
			queued <- value
		}()
		synctest.Wait()
		for _, kwargs := range []keywords{nil, {"queue": 2}} {
			if value, code := r.apply("quick", kwargs); code != 1 || !strings.Contains(value.String(), `The function \"state.apply\" is running as PID`) {
				t.Errorf("beside another, a run with %v gives %s", kwargs, value)
			}
		}
		if value, code := r.apply("quick", keywords{"concurrent": true}); code != 0 {
			t.Errorf("a concurrent run gives %s", value)
		}
		if value, _, _ := r.try(t.Context(), "state.running", nil); value.Len() != 2 || len(queued) > 0 {
			t.Errorf("state.running gives %s, and %d queued runs have ended", value, len(queued))
		}
		if kill(); !errors.Is(<-killed, context.Canceled) || r.names() != nil {
			t.Errorf("a killed run has gone on to make %v", r.names())
		}
		if value := <-queued; resultOf(value, "a") == nil {
			t.Errorf("the queued run gives %s", value)
		}
	})
}
