package salttest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/minion/state"
	"github.com/saltwire/saltwire/salttest"
)

func ExampleStates_Converge() {
	t := new(exampleT)
	defer t.end()
	queues := map[string]int{}
	present := state.Handle("queue.present", func(_ context.Context, a struct {
		Name string
		Size int `default:"10"`
	}, dryRun bool) (state.Result, error) {
		if queues[a.Name] == a.Size {
			return state.Result{}, nil
		} else if !dryRun {
			queues[a.Name] = a.Size
		}
		return state.Result{Changes: map[string]int{"size": a.Size}}, nil
	})

	results := salttest.NewStates(t, present).Converge("orders: {queue.present: [size: 5]}")
	fmt.Println(results[0].ID, results[0].Changes)
	// Output: orders {"size":5}
}

func TestConvergeFindsStatesThatMisbehave(t *testing.T) {
	change := state.Result{Changes: map[string]bool{"done": true}}
	for want, f := range map[string]func(calls int, dry bool) (state.Result, error){
		"second run has changed [a]": func(int, bool) (state.Result, error) { return change, nil },
		"changes of [a] and []":      func(calls int, _ bool) (state.Result, error) { return map[int]state.Result{0: change}[calls], nil },
		"changes of [] and []":       func(_ int, dry bool) (state.Result, error) { return map[bool]state.Result{false: change}[dry], nil },
		"failed in a dry run: no":    func(int, bool) (state.Result, error) { return change, errors.New("no") },
	} {
		calls := -1
		odd := state.Handle("odd.state", func(_ context.Context, _ struct{}, dry bool) (state.Result, error) { calls++; return f(calls, dry) })
		if err := saltlab.Within(func(t saltlab.TB) { salttest.NewStates(t, odd).Converge("a: odd.state") }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
