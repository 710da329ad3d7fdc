package state

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
	"github.com/saltwire/saltwire/payload"
)

// A Func makes the host be as its arguments say, and returns what it had to change. In a dry run
// it changes nothing, and returns what it would change. An error or a panic fails the state.
//
// Its context ends when the job is killed. With it, [minion.Minion.Pillar] gives the pillar of the run.
type Func[In any] func(ctx context.Context, in In, dryRun bool) (Result, error)

// Result is what a state has done. It also counts beside an error.
type Result struct {
	// Changes is a map or a struct. It is nil or empty if all was as it should be.
	// Changes set off the states that watch this one.
	Changes any
	// Comment is a sentence for people.
	Comment string
}

// A State is a state function for [Module]. One value may serve many minions.
type State struct {
	name       string
	definition engine.Definition
}

// Handle makes a state of a function. SLS files use it under its name, such as "app.deployed".
//
// The fields of the struct In take the state's arguments, with the names and tags of [minion.Handle]. A field Name gets
// the state's name, which is by default its id. An argument that fits no field keeps the whole run from starting.
//
// The reaction, if one is given, is called when a state that this one watches has changed something and this one has not,
// and at the end of the run for a listen. Without one a watch is a require.
//
// Handle panics if In is not a struct with valid tags, or if there are several reactions.
func Handle[In any](name string, apply Func[In], reaction ...Func[In]) State {
	signature, err := bind.Of(reflect.TypeFor[In]())
	if err == nil && len(reaction) > 1 {
		err = errors.New("a state has one reaction at most")
	}
	if err != nil {
		panic(fmt.Sprintf("state.Handle: %v", err))
	}
	return State{name, engine.Definition{Reacts: len(reaction) > 0, Prepare: func(a *engine.Args) engine.Step {
		keywords := keywordsOf(a, signature)
		if err := signature.Bind(new(In), nil, keywords); err != nil {
			a.Lack("%v", err)
		}
		call := func(f Func[In], dry bool) engine.Result {
			return guard(a, dry, func() (Result, error) {
				var in In // afresh, as a function may change it
				if err := signature.Bind(&in, nil, keywords); err != nil {
					return Result{}, err
				}
				return f(a.Run.Ctx, in, dry)
			})
		}
		step := engine.Step{Apply: func(dry bool) engine.Result { return call(apply, dry) }}
		if len(reaction) > 0 {
			step.Watch = func(dry bool, _ []*compile.Chunk) engine.Result { return call(reaction[0], dry) }
		}
		return step
	}}}
}

func keywordsOf(a *engine.Args, signature *bind.Signature) (keywords []job.Keyword) {
	if signature.Named.Find([]byte("name")) != nil {
		keywords = append(keywords, job.Keyword{Name: "name", Value: payload.Text(a.Name)})
	}
	for name, value := range a.Rest() {
		keywords = append(keywords, job.Keyword{Name: name, Value: py.ToRaw(value)})
	}
	return keywords
}

// guard calls a user's function, and puts whatever comes of it in the engine's terms.
func guard(a *engine.Args, dry bool, f func() (Result, error)) (r engine.Result) {
	defer func() {
		if p := recover(); p != nil {
			a.Run.Parts.Host.Log.ErrorContext(a.Run.Ctx, "state panicked", "state", a.Module+"."+a.Fun, "panic", p)
			r = engine.Say(engine.Failed, "An exception occurred in this state: panic: %v\n\n%s", p, debug.Stack())
		}
	}()
	a.Run.Source.Ran()
	result, err := f()
	changes, encodeErr := payload.Marshal(result.Changes)
	if encodeErr == nil && !changes.IsNil() && changes.Kind() != payload.KindMap {
		encodeErr = errors.New("want a map or a struct")
	}
	if r = (engine.Result{Comment: result.Comment, Changes: py.DictFromRaw(changes)}); encodeErr != nil {
		err = errors.Join(err, fmt.Errorf("the state's changes: %w", encodeErr))
	}
	switch {
	case err != nil && r.Comment != "":
		r.Status, r.Comment = engine.Failed, r.Comment+"\n"+err.Error()
	case err != nil:
		r.Status, r.Comment = engine.Failed, err.Error()
	case dry && r.Changed():
		r.Status = engine.Pending
	}
	return r
}
