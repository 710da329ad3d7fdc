package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/render"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/minion/state/internal/engine"
	"github.com/saltwire/saltwire/minion/state/internal/source"
	"github.com/saltwire/saltwire/payload"
)

// Salt's return codes.
const (
	codeCompiler = 1
	codeFailure  = 2
	codePillar   = 5
)

// maxDepth bounds the runs that start each other, through a template or module.run.
const maxDepth = 20

type depthKey struct{}

// settings are the keywords that all functions take.
type settings struct {
	Saltenv, Pillarenv function.EnvName
	Pillar             payload.Raw
	// The middleware has acted on these.
	Queue, Concurrent payload.Raw
	StateEvents       payload.Raw
	// OrchestrationJID matters only to states that are lacking here.
	OrchestrationJID payload.Raw `json:"orchestration_jid"`
}

// A request is a call of one of the functions.
type request struct {
	settings
	fun  string
	test payload.Raw
	// defaultEnv stands in for a saltenv that nobody has named.
	defaultEnv string
	// alone says that it takes no options from the master.
	alone bool
}

// work is what one call knows.
type work struct {
	*module
	engine.Run
	tree compile.Tree
	// env is Salt's saltenv, and master has the master's options.
	env     string
	master  payload.Raw
	session *render.Session
	// plugins are the state modules that the site has in Python.
	plugins []string
	// hasOwn says that it has a state in Go, so that Salt cannot run it. begun says that it is too late to hand it over.
	hasOwn, begun bool
}

// mastersOptions are those in which the master overrules the minion.
var mastersOptions = strings.Fields(`renderer failhard state_top state_top_saltenv nodegroups state_auto_order file_roots top_file_merging_strategy
	env_order default_top jinja_env jinja_sls_env jinja_lstrip_blocks jinja_trim_blocks`)

// lackingOptions change what a run does in ways that are lacking here.
var lackingOptions = strings.Fields(`state_aggregate disabled_requisites global_state_conditions snapper_states state_data state_runs_disabled
	states_dirs render_dirs whitelist_state_modules disable_states`)

// do calls f, which returns the value and the return code of a function. It hands the call to Salt if anything is lacking.
func (m *module) do(ctx context.Context, q request, f func(*work) (any, int)) (result function.Result, err error) {
	w := &work{module: m, env: cmp.Or(string(q.Saltenv), m.parts.Pillars.SaltEnv, q.defaultEnv)}
	if !q.Pillar.IsNil() && q.Pillar.Kind() != payload.KindMap {
		return result, invalidCall(q.fun, "Pillar data must be formatted as a dictionary, unless pillar_enc is specified.")
	}
	depth, _ := ctx.Value(depthKey{}).(int)
	if depth >= maxDepth {
		return result, fmt.Errorf("state runs are nested more than %d deep", maxDepth)
	}
	ctx, result.Out = context.WithValue(ctx, depthKey{}, depth+1), outputOf(q.fun)
	err = py.Try(func() {
		if problems := w.start(ctx, q); problems != nil {
			result.Value, result.Retcode = append([]string{"Pillar failed to render with the following messages:"}, problems...), codePillar
		} else {
			result.Value, result.Retcode = f(w)
		}
	})
	if e, ok := errors.AsType[*py.Error](err); ok && e.Class == py.Interrupted {
		return result, e.Err
	} else if err != nil && (w.begun || e.Class == py.TooLarge) {
		return result, err
	} else if err != nil {
		w.Lacking = append(w.Lacking, err.Error())
	}
	if w.Lacking == nil {
		return result, nil
	}
	lines := slices.Concat([]string{"Nothing was changed, because this minion cannot do all of the run:"}, slices.Compact(w.Lacking), w.tree.Errors)
	if m.parts.Functions.Fallback != nil && !w.hasOwn {
		m.parts.Host.Log.InfoContext(ctx, "a state run goes to the fallback", "function", q.fun, "lacking", w.Lacking)
		return result, function.Lacks(strings.Join(lines, "\n"))
	}
	return function.Result{Value: lines, Retcode: codeCompiler, Out: result.Out}, nil
}

// option returns one of the run's.
func (w *work) option(name string) payload.Raw {
	value, _ := w.parts.Option(w.Ctx, name) // those of states are always known
	return value
}

func (w *work) text(name string) string {
	if value := w.option(name); value.Truthy() {
		return pytext.Str(value)
	}
	return ""
}

// start asks the master for its options and a fresh pillar. It returns the pillar's errors.
func (w *work) start(ctx context.Context, q request) (problems []string) {
	p := w.parts
	w.Ctx, w.Parts, w.Find, w.JID = function.ScopeOf(ctx).Inner().In(ctx), p, w.find, jidOf(ctx)
	if w.LockEnv = w.option("lock_saltenv").Truthy(); w.LockEnv && q.Saltenv != "" && string(q.Saltenv) != p.Pillars.SaltEnv {
		panic(py.Interrupt(errors.New("lock_saltenv is enabled, saltenv cannot be changed")))
	}
	pillarEnv := cmp.Or(string(q.Pillarenv), p.Pillars.PillarEnv)
	if q.Pillarenv == "" && q.Saltenv != "" && p.Pillars.EnvFromSaltEnv {
		pillarEnv = string(q.Saltenv)
	}
	w.DryRun = w.isDry(q.test)
	data := w.ask(q, message.Pillar{
		Grains: p.Grains.All(), SaltEnv: message.Name(w.env), PillarEnv: message.Name(pillarEnv), Override: values.Overlay(q.Pillar),
		Passing: q.Pillar.Truthy() || pillarEnv != p.Pillars.PillarEnv,
	})
	if errs := data.Get("_errors"); errs.Truthy() {
		return errs.Strings()
	}
	var overruled payload.Builder
	for _, name := range mastersOptions {
		overruled.Optional(name, w.master.Get(name))
	}
	options := overruled.Build()
	own := new(payload.Builder).Copy(options).Raw("saltenv", values.TextOrNil(w.env)).Raw("pillarenv", values.TextOrNil(pillarEnv)).Bool("test", w.DryRun).
		Text("__cli", "salt-minion").Text("__role", "minion") // by which formulas tell where they are
	w.Ctx = p.Pillars.With(p.WithOptions(w.Ctx, own.Build()), w.override(data, q.Pillar))
	w.Source = &source.Source{Ctx: w.Ctx, Parts: p, Cache: &w.cache, Pipeline: w.cache.Pipeline(values.Overlay(p.Options, options), w.nodegroups())}
	w.session, w.FailHard = w.Source.Session(), w.option("failhard").Truthy()
	if q.StateEvents.IsNil() {
		q.StateEvents = w.option("state_events")
	}
	w.Events = q.StateEvents.Truthy() || w.master.Get("state_events").Truthy()
	w.tree = compile.Tree{Files: files{w}, AutoOrder: w.option("state_auto_order").Truthy()}
	for _, name := range lackingOptions {
		if value, _ := p.Setting(w.Ctx, name); value.Truthy() || w.master.Get(name).Truthy() { // it fails only for one that is not set
			w.Lacking = append(w.Lacking, "the option "+name+" is not supported")
		}
	}
	return nil
}

// isDry reads the argument test, of which every value but null and False asks for a dry run.
func (w *work) isDry(test payload.Raw) bool {
	if !test.IsNil() {
		return test.Kind() != payload.KindBool || test.Truthy()
	}
	data := w.parts.Pillars.Get(w.Ctx)
	for _, place := range []payload.Raw{w.parts.Grains.All(), data, data.Get("master")} {
		if value := place.Get("test"); value != nil {
			return values.IsTrue(value) || w.option("test").Truthy()
		}
	}
	return w.option("test").Truthy()
}

// ask sends both requests at once.
func (w *work) ask(q request, pillar message.Pillar) payload.Raw {
	var both sync.WaitGroup
	var optionsErr error
	if !q.alone {
		both.Go(func() { w.master, optionsErr = masters.Ask(w.Ctx, w.parts.Masters, message.StateOptions{}) })
	}
	data, err := masters.Ask(w.Ctx, w.parts.Masters, pillar)
	both.Wait()
	if err = cmp.Or(err, optionsErr); err == nil && data.Kind() != payload.KindMap {
		err = masters.Failed(pillar, data.Kind())
	} else if err == nil && !q.alone && w.master.Kind() != payload.KindMap {
		err = masters.Failed(message.StateOptions{}, w.master.Kind())
	}
	if err != nil {
		panic(py.Interrupt(err))
	}
	return data
}

// override merges the argument pillar over the master's answer, which Salt does once more on the minion.
func (w *work) override(data, more payload.Raw) payload.Raw {
	if !more.Truthy() {
		return data
	} else if strategy := w.text("pillar_source_merging_strategy"); strategy != "smart" && strategy != "recurse" && strategy != "" {
		panic(py.Decline("the argument pillar under the minion's pillar_source_merging_strategy %s", strategy))
	}
	merged := py.DictFromRaw(data)
	merged.Merge(py.DictFromRaw(more), w.parts.Pillars.MergeLists)
	return py.ToRaw(merged)
}

// nodegroups are the master's, as a map or a list of maps.
func (w *work) nodegroups() target.Nodegroups {
	given, groups := w.option("nodegroups"), target.Nodegroups{}
	for key, value := range values.Overlay(append(slices.Collect(given.Items()), given)...).Fields() {
		words := strings.Fields(pytext.Str(value))
		if value.Kind() == payload.KindList {
			words = nil
			for word := range value.Items() {
				words = append(words, pytext.Str(word))
			}
		}
		groups[pytext.Str(key)] = words
	}
	return groups
}
