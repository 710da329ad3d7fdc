// Package library has the states of Salt's that the minion has itself.
//
// Each reads only the arguments that it treats as Salt does, so that any other keeps the run from starting.
package library

import (
	"maps"
	"sync"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
)

type (
	table  = map[string]engine.Definition
	args   = engine.Args
	step   = engine.Step
	result = engine.Result
)

const (
	succeeded = engine.Succeeded
	failed    = engine.Failed
	pending   = engine.Pending
)

var say = engine.Say

// States has them by their names.
var States = sync.OnceValue(func() table {
	all := testStates()
	for _, more := range []table{fileStates(), cmdStates(), serviceStates(), moduleStates(), grainsStates(), timerStates()} {
		for name, d := range maps.All(more) {
			d.OnHost = true
			all[name] = d
		}
	}
	return all
})

// always is a step with one result.
func always(r result) func(bool) result { return func(bool) result { return r } }

// reported reads a function's dict with a result, a comment and changes.
func reported(value py.Value) result {
	d := py.NeedDict(value)
	changes, _ := d.Get("changes").(*py.Dict)
	return result{Status: engine.StatusOf(py.Truthy(d.Get("result"))), Comment: py.Str(d.Get("comment")), Changes: changes}
}
