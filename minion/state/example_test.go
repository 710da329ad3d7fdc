package state_test

import (
	"context"
	"fmt"
	"log"

	"github.com/saltwire/saltwire/minion/state"
	"github.com/saltwire/saltwire/salttest"
)

type deployArgs struct {
	Name    string
	Version string `salt:"required"`
}

func ExampleHandle() {
	versions := map[string]string{}
	deploy := func(_ context.Context, a deployArgs, dryRun bool) (state.Result, error) {
		old := versions[a.Name]
		if old == a.Version {
			return state.Result{Comment: "It is up to date"}, nil
		} else if !dryRun {
			versions[a.Name] = a.Version
		}
		return state.Result{Changes: map[string]string{"old": old, "new": a.Version}}, nil
	}
	restart := func(context.Context, deployArgs, bool) (state.Result, error) {
		return state.Result{Changes: map[string]bool{"restarted": true}}, nil
	}
	deployed := state.Handle("app.deployed", deploy, restart)

	states := salttest.NewStates(fatal{}, deployed)
	for range 2 {
		results := states.Apply(`
settings: test.succeed_with_changes
shop:
  app.deployed:
    - version: v2
    - watch: [settings]`)
		fmt.Println(results[1].Changes)
	}
	// Output:
	// {"new":"v2","old":""}
	// {"restarted":true}
}

type fatal struct{}

func (fatal) Helper()                           {}
func (fatal) Cleanup(func())                    {}
func (fatal) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
