package minion

import (
	"cmp"
	"context"
	"fmt"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

type (
	environments struct {
		Pillarenv, Saltenv envName
		Unmask             payload.Raw // has no effect in Salt either
	}
	pillarGetArgs struct {
		Key              string `salt:"required"`
		Default          payload.Raw
		Merge            bool
		MergeNestedLists payload.Raw
		Delimiter        string `default:":"`
		environments
	}
	pillarItemsArgs struct {
		Args      []string `salt:"args"`
		Pillar    payload.Raw
		PillarEnc lacking
		environments
	}
	pillarItemArgs struct {
		itemArgs
		environments
	}
)

func pillarModule() map[string]*function {
	type rawArgs struct {
		Key    string
		Unmask payload.Raw
	}
	type keysArgs struct {
		Key       string `salt:"required"`
		Delimiter string `default:":"`
		Unmask    payload.Raw
	}
	return map[string]*function{
		"pillar.get":   define("Returns the value at a path such as a:b in the loaded pillar, or a default.", (*Minion).pillarGet),
		"pillar.items": define("Asks the master for the pillar, and returns it.", (*Minion).pillarItems),
		"pillar.item":  define("Returns the values at some paths in the loaded pillar.", (*Minion).pillarItem),
		"pillar.ls": define("Asks the master for the pillar, and lists its keys.", func(m *Minion, ctx context.Context, a pillarItemsArgs) (payload.Raw, error) {
			data, err := m.pillarItems(ctx, a)
			return keys(data), err
		}),
		"pillar.raw": define("Returns the loaded pillar, or one of its entries.", func(m *Minion, ctx context.Context, a rawArgs) (payload.Raw, error) {
			data := m.Pillar(ctx)
			if a.Key == "" {
				return data, nil
			}
			if value := data.Get(a.Key); value != nil {
				return value, nil
			}
			return overlay(), missingFrom(data, a.Key)
		}),
		"pillar.keys": define("Lists the keys of the map at a path.", func(m *Minion, ctx context.Context, a keysArgs) (payload.Raw, error) {
			data := m.Pillar(ctx)
			value := target.Lookup(data, a.Key, a.Delimiter)
			if value.Kind() != payload.KindMap {
				return nil, cmp.Or(missingFrom(data, a.Key), fmt.Errorf("the pillar has no map at the key %s", a.Key))
			}
			return keys(value), nil
		}),
	}
}

// missingFrom keeps a key that a pillar lacks because of its errors from passing for one that is not set.
func missingFrom(data payload.Raw, key string) error {
	if err := problemsIn(data); err != nil {
		return fmt.Errorf("the key %s is not known: %w", key, err)
	}
	return nil
}

// compilePillar asks the master, and keeps nothing. Salt sends no saltenv here: that only serves to choose the pillarenv.
func (m *Minion) compilePillar(ctx context.Context, asked environments, override payload.Raw) (payload.Raw, error) {
	l, err := m.master(ctx)
	if err != nil {
		return nil, err
	}
	env := string(asked.Pillarenv)
	if m.cfg.file.pillarEnvFromSaltEnv {
		env = cmp.Or(env, string(asked.Saltenv), m.cfg.SaltEnv)
	}
	fields := new(payload.Builder).Raw("pillarenv", textOrNil(cmp.Or(env, m.cfg.PillarEnv))).Raw("pillar_override", overlay(override))
	return l.Pillar(ctx, m.Grains(), fields.Bool("snapshot", false).Build())
}

// pillarIn returns the loaded pillar, unless an environment is named.
func (m *Minion) pillarIn(ctx context.Context, asked environments) (payload.Raw, error) {
	if asked.Pillarenv == "" && asked.Saltenv == "" {
		return m.Pillar(ctx), nil
	}
	return m.compilePillar(ctx, asked, nil)
}

func (m *Minion) pillarGet(ctx context.Context, a pillarGetArgs) (payload.Raw, error) {
	data, err := m.pillarIn(ctx, a.environments)
	if err != nil {
		return nil, err
	}
	value := target.Lookup(data, a.Key, a.Delimiter)
	switch kind := value.Kind(); {
	case value == nil && a.Default == nil && m.cfg.file.raiseOnMissing:
		return nil, cmp.Or[error](missingFrom(data, a.Key), worded("ERROR: Pillar key not found: "+a.Key))
	case value == nil:
		return orText(a.Default, ""), missingFrom(data, a.Key)
	case !a.Merge || kind != a.Default.Kind() || kind != payload.KindMap && kind != payload.KindList:
		return value, nil
	}
	joinLists := a.MergeNestedLists.Truthy() || a.MergeNestedLists.IsNil() && m.cfg.file.mergeLists
	merged := py.NewDict("", py.FromRaw(a.Default))
	if err := py.Try(func() { merged.Merge(py.NewDict("", py.FromRaw(value)), joinLists || value.Kind() == payload.KindList) }); err != nil {
		return nil, err
	}
	return py.Encode(merged.Get(""))
}

func (m *Minion) pillarItems(ctx context.Context, a pillarItemsArgs) (payload.Raw, error) {
	if len(a.Args) > 0 {
		return m.pillarItem(ctx, pillarItemArgs{itemArgs{Args: a.Args, Delimiter: target.DefaultDelimiter}, a.environments})
	}
	if a.Pillar.Truthy() && a.Pillar.Kind() != payload.KindMap {
		return nil, decline("pillar", "want a map, found "+describe(a.Pillar))
	}
	return m.compilePillar(ctx, a.environments, a.Pillar)
}

func (m *Minion) pillarItem(ctx context.Context, a pillarItemArgs) (payload.Raw, error) {
	data, err := m.pillarIn(ctx, a.environments)
	if err != nil {
		return nil, err
	}
	if a.Default.IsNil() { // unlike in grains.item, null is no default
		a.Default = nil
	}
	return a.from(data, func(path string) error { return missingFrom(data, path) })
}
