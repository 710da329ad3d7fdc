package state

import (
	"context"
	"fmt"
	"sync"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/payload"
)

func invalidCall(fun, format string, args ...any) error {
	return function.Worded(fmt.Sprintf("ERROR executing '%s': ", fun) + fmt.Sprintf(format, args...))
}

type (
	// byName takes no more arguments by position.
	byName struct {
		Rest []function.None `salt:"args"`
		settings
	}
	applyArgs struct {
		Mods payload.Raw
		byName
		Test, Exclude payload.Raw
	}
	modsArgs struct {
		Mods payload.Raw `salt:"required"`
		Test payload.Raw
		byName
	}
	slsArgs struct {
		Mods          payload.Raw `salt:"required"`
		Test, Exclude payload.Raw
		byName
	}
	highstateArgs struct {
		Test payload.Raw
		byName
		Exclude payload.Raw
	}
	topArgs struct {
		Topfn string `salt:"required"`
		highstateArgs
	}
	idArgs struct {
		ID string `json:"id_" salt:"required"`
		modsArgs
	}
	singleArgs struct {
		Fun  string `salt:"required"`
		Name string `salt:"required"`
		Test payload.Raw
		byName
		Arguments payload.Raw `salt:"kwargs"`
	}
	runningArgs struct{ Concurrent bool }
)

func (m *module) applyAs(ctx context.Context, fun string, a applyArgs) (function.Result, error) {
	q := request{settings: a.settings, fun: fun, test: a.Test}
	if !a.Mods.Truthy() && fun != "state.sls" {
		return m.do(ctx, q, func(w *work) (any, int) { return w.highstate("", a.Exclude) })
	}
	q.defaultEnv = "base"
	return m.do(ctx, q, func(w *work) (any, int) { return w.apply(w.named(a.Mods), a.Exclude) })
}

var functions = sync.OnceValue(func() function.Table {
	return function.Join(showFunctions(), function.Table{
		"state.apply": function.Define("Applies some SLS files, or else those that the top file names.", func(m *module, ctx context.Context, a applyArgs) (function.Result, error) {
			return m.applyAs(ctx, "state.apply", a)
		}),
		"state.test": function.Define("Is state.apply as a dry run.", func(m *module, ctx context.Context, a applyArgs) (function.Result, error) {
			a.Test = payload.Bool(true)
			return m.applyAs(ctx, "state.test", a)
		}),
		"state.sls": function.Define("Applies some SLS files.", func(m *module, ctx context.Context, a slsArgs) (function.Result, error) {
			return m.applyAs(ctx, "state.sls", applyArgs{a.Mods, a.byName, a.Test, a.Exclude})
		}),
		"state.highstate": function.Define("Applies the SLS files that the top file names.", func(m *module, ctx context.Context, a highstateArgs) (function.Result, error) {
			return m.applyAs(ctx, "state.highstate", applyArgs{nil, a.byName, a.Test, a.Exclude})
		}),
		"state.top": function.Define("Applies the SLS files that another top file names.", func(m *module, ctx context.Context, a topArgs) (function.Result, error) {
			return m.do(ctx, request{settings: a.settings, fun: "state.top", test: a.Test}, func(w *work) (any, int) {
				w.JID = "" // Salt's events have none here
				return w.highstate(a.Topfn, a.Exclude)
			})
		}),
		"state.sls_id": function.Define("Applies one id of some SLS files, after its requisites.", func(m *module, ctx context.Context, a idArgs) (function.Result, error) {
			return m.do(ctx, request{settings: a.settings, fun: "state.sls_id", test: a.Test, defaultEnv: "base"}, func(w *work) (any, int) { return w.one(a.ID, a.Mods) })
		}),
		"state.single": function.Define("Applies one state that is given by its function, name and arguments.", func(m *module, ctx context.Context, a singleArgs) (function.Result, error) {
			return m.do(ctx, request{settings: a.settings, fun: "state.single", test: a.Test, alone: true}, func(w *work) (any, int) {
				return w.single(a.Fun, a.Name, function.WithoutPrivate(a.Arguments))
			})
		}),
		"state.running": function.Simple("Describes the state runs that have begun or wait.", func(m *module, ctx context.Context, a runningArgs) payload.Raw {
			if own, _ := ctx.Value(turnKey{&m.turns}).(*turn); !a.Concurrent {
				return payload.Texts(m.turns.describe(own))
			}
			return payload.List()
		}),
	})
})

func showFunctions() function.Table {
	table := function.Table{}
	ofTop := func(name, doc string, f func(*work) (any, int)) {
		table[name] = function.Define(doc, func(m *module, ctx context.Context, a byName) (function.Result, error) {
			if name != "state.show_highstate" {
				a.Pillar = nil // which Salt ignores there
			}
			return m.do(ctx, request{settings: a.settings, fun: name}, f)
		})
	}
	ofFiles := func(name, doc string, f func(*work, payload.Raw) (any, int)) {
		table[name] = function.Define(doc, func(m *module, ctx context.Context, a modsArgs) (function.Result, error) {
			return m.do(ctx, request{settings: a.settings, fun: name, test: a.Test, defaultEnv: "base"}, func(w *work) (any, int) { return f(w, a.Mods) })
		})
	}
	ofTop("state.show_top", "Lists the SLS files that the top file names for this minion.", func(w *work) (any, int) {
		return w.shown(w.matches(""), codeCompiler)
	})
	ofTop("state.show_highstate", "Returns the data of the SLS files that the top file names.", func(w *work) (any, int) {
		high := w.tree.High(w.matches(""))
		if !w.fail() && (high.Len() == 0 || high.Has("__exclude__")) { // Salt judges the data as if it were the results of a run
			return py.ToRaw(high), codeFailure
		}
		return w.shown(high, codeCompiler)
	})
	ofTop("state.show_lowstate", "Returns the states that the top file leads to, in their order.", func(w *work) (any, int) {
		chunks, _ := w.lowstate(w.tree.High(w.matches("")))
		return w.shown(dataOf(chunks), 0)
	})
	ofTop("state.show_states", "Lists the SLS files that have states for this minion, in their order.", func(w *work) (any, int) {
		chunks, _ := w.lowstate(w.tree.High(w.matches("")))
		names := new(py.Dict)
		for _, c := range chunks {
			names.Set(c.SLS(), true)
		}
		return w.shown(py.NewList(names.Keys()...), codeCompiler)
	})
	showSLS := func(w *work, mods payload.Raw) (any, int) {
		high := w.named(mods)
		w.fail(compile.Verify(high))
		return w.shown(high, codeCompiler)
	}
	ofFiles("state.show_sls", "Returns the data of some SLS files.", showSLS)
	ofFiles("state.sls_exists", "Says whether some SLS files are there, and render.", func(w *work, mods payload.Raw) (any, int) {
		_, code := showSLS(w, mods)
		return code == 0, code
	})
	ofFiles("state.show_low_sls", "Returns the states of some SLS files, in their order.", func(w *work, mods payload.Raw) (any, int) {
		return w.shown(dataOf(w.lowOf(mods)), codeCompiler)
	})
	return table
}
