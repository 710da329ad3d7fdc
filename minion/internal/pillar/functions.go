package pillar

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

type (
	environments struct {
		Pillarenv, Saltenv function.EnvName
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
		PillarEnc function.Lacking
		environments
	}
	pillarItemArgs struct {
		function.ItemArgs
		environments
	}
)

// Functions belong to a [Store].
var Functions = sync.OnceValue(functions)

func functions() function.Table {
	type rawArgs struct {
		Key    string
		Unmask payload.Raw
	}
	type keysArgs struct {
		Key       string `salt:"required"`
		Delimiter string `default:":"`
		Unmask    payload.Raw
	}
	return function.Table{
		"pillar.get":   function.Define("Returns the value at a path such as a:b in the loaded pillar, or a default.", (*Store).pillarGet),
		"pillar.items": function.Define("Asks the master for the pillar, and returns it.", (*Store).pillarItems),
		"pillar.item":  function.Define("Returns the values at some paths in the loaded pillar.", (*Store).pillarItem),
		"pillar.ls": function.Define("Asks the master for the pillar, and lists its keys.", func(s *Store, ctx context.Context, a pillarItemsArgs) (payload.Raw, error) {
			data, err := s.pillarItems(ctx, a)
			return values.Keys(data), err
		}),
		"pillar.raw": function.Define("Returns the loaded pillar, or one of its entries.", func(s *Store, ctx context.Context, a rawArgs) (payload.Raw, error) {
			data := s.Get(ctx)
			if a.Key == "" {
				return data, nil
			}
			if value := data.Get(a.Key); value != nil {
				return value, nil
			}
			return values.Overlay(), missingFrom(data, a.Key)
		}),
		"pillar.keys": function.Define("Lists the keys of the map at a path.", func(s *Store, ctx context.Context, a keysArgs) (payload.Raw, error) {
			data := s.Get(ctx)
			value := target.Lookup(data, a.Key, a.Delimiter)
			if value.Kind() != payload.KindMap {
				return nil, cmp.Or(missingFrom(data, a.Key), fmt.Errorf("the pillar has no map at the key %s", a.Key))
			}
			return values.Keys(value), nil
		}),
	}
}

// missingFrom keeps a key that a pillar lacks because of its errors from passing for one that is not set.
func missingFrom(data payload.Raw, key string) error {
	if err := Problems(data); err != nil {
		return fmt.Errorf("the key %s is not known: %w", key, err)
	}
	return nil
}

// compilePillar asks the master, and keeps nothing. Salt sends no saltenv here: that only serves to choose the pillarenv.
func (s *Store) compilePillar(ctx context.Context, asked environments, override payload.Raw) (payload.Raw, error) {
	l, err := s.Masters.For(ctx)
	if err != nil && s.Masters.Local == nil {
		return nil, err
	}
	env := string(asked.Pillarenv)
	if s.EnvFromSaltEnv {
		env = cmp.Or(env, string(asked.Saltenv), s.SaltEnv)
	}
	return s.ask(ctx, l, message.Pillar{PillarEnv: message.Name(cmp.Or(env, s.PillarEnv)), Override: values.Overlay(override), Passing: true})
}

// pillarIn returns the loaded pillar, unless an environment is named.
func (s *Store) pillarIn(ctx context.Context, asked environments) (payload.Raw, error) {
	if asked.Pillarenv == "" && asked.Saltenv == "" {
		return s.Get(ctx), nil
	}
	return s.compilePillar(ctx, asked, nil)
}

func (s *Store) pillarGet(ctx context.Context, a pillarGetArgs) (payload.Raw, error) {
	data, err := s.pillarIn(ctx, a.environments)
	if err != nil {
		return nil, err
	}
	value := target.Lookup(data, a.Key, a.Delimiter)
	switch kind := value.Kind(); {
	case value == nil && a.Default == nil && s.RaiseOnMissing:
		return nil, cmp.Or[error](missingFrom(data, a.Key), function.Worded("ERROR: Pillar key not found: "+a.Key))
	case value == nil:
		return values.OrText(a.Default, ""), missingFrom(data, a.Key)
	case !a.Merge || kind != a.Default.Kind() || kind != payload.KindMap && kind != payload.KindList:
		return value, nil
	}
	joinLists := a.MergeNestedLists.Truthy() || a.MergeNestedLists.IsNil() && s.MergeLists
	merged := py.NewDict("", py.FromRaw(a.Default))
	if err := py.Try(func() { merged.Merge(py.NewDict("", py.FromRaw(value)), joinLists || value.Kind() == payload.KindList) }); err != nil {
		return nil, err
	}
	return py.Encode(merged.Get(""))
}

func (s *Store) pillarItems(ctx context.Context, a pillarItemsArgs) (payload.Raw, error) {
	if len(a.Args) > 0 {
		return s.pillarItem(ctx, pillarItemArgs{function.ItemArgs{Args: a.Args, Delimiter: target.DefaultDelimiter}, a.environments})
	}
	if a.Pillar.Truthy() && a.Pillar.Kind() != payload.KindMap {
		return nil, function.Decline("pillar", "want a map, found "+values.Describe(a.Pillar))
	}
	return s.compilePillar(ctx, a.environments, a.Pillar)
}

func (s *Store) pillarItem(ctx context.Context, a pillarItemArgs) (payload.Raw, error) {
	data, err := s.pillarIn(ctx, a.environments)
	if err != nil {
		return nil, err
	}
	if a.Default.IsNil() { // unlike in grains.item, null is no default
		a.Default = nil
	}
	return a.From(data, func(path string) error { return missingFrom(data, path) })
}
