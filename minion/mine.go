package minion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// MineSend stores a value in the master's mine, where other minions can read it.
func (m *Minion) MineSend(ctx context.Context, name string, value any) error {
	raw, err := payload.Marshal(value)
	if err != nil {
		return err
	}
	return m.storeMine(ctx, new(payload.Builder).Raw(name, raw).Build(), false)
}

// MineGet returns what the targeted minions have stored under a name, by id.
func MineGet[T any](ctx context.Context, m *Minion, minions target.Target, name string) (values map[string]T, err error) {
	fields, err := targetFields(minions)
	if err != nil {
		return nil, err
	}
	reply, err := m.ask(ctx, "_mine_get", fields.Text("fun", name))
	if err == nil {
		err = reply.Decode(&values)
	}
	return values, err
}

func targetFields(t target.Target) (*payload.Builder, error) {
	if t.Delimiter != "" && t.Delimiter != target.DefaultDelimiter {
		return nil, errors.New("a minion cannot send a target's delimiter; use a compound target such as G|@a|b")
	}
	return new(payload.Builder).Raw("tgt", t.Raw()).Text("tgt_type", string(cmp.Or(t.Type, target.TypeGlob))), nil
}

func (m *Minion) storeMine(ctx context.Context, data payload.Raw, replaceAll bool) error {
	reply, err := m.ask(ctx, "_mine", new(payload.Builder).Raw("data", data).Bool("clear", replaceAll))
	if err == nil && !reply.Truthy() {
		return errors.New("the master did not store the mine's data (see its log)")
	}
	return err
}

type mineUpdateArgs struct {
	Clear         bool
	MineFunctions payload.Raw
}

func mineModule() map[string]*function {
	type sendArgs struct {
		Name string `salt:"required"`
		anyArgs
	}
	type getArgs struct {
		Tgt           payload.Raw `salt:"required"`
		Fun           payload.Raw `salt:"required"`
		TgtType       string      `default:"glob"`
		ExcludeMinion bool
	}
	type deleteArgs struct {
		Fun string `salt:"required"`
	}
	return map[string]*function{
		"mine.update": define("Runs the mine_functions, and stores their results in the mine.", (*Minion).updateMine),
		"mine.send": define("Runs a function, and stores its result in the mine.", func(m *Minion, ctx context.Context, a sendArgs) (bool, error) {
			value, err := m.mineValue(ctx, a.Name, a.Args, a.Kwargs)
			if err != nil {
				return false, err
			}
			return true, m.storeMine(ctx, new(payload.Builder).Raw(a.Name, value).Build(), false)
		}),
		"mine.get": define("Returns what some minions have stored in the mine.", func(m *Minion, ctx context.Context, a getArgs) (payload.Raw, error) {
			found, err := m.ask(ctx, "_mine_get", new(payload.Builder).Raw("tgt", a.Tgt).Raw("fun", a.Fun).Text("tgt_type", a.TgtType))
			if a.ExcludeMinion {
				found = new(payload.Builder).Copy(found, m.cfg.ID).Build()
			}
			return found, err
		}),
		"mine.delete": define("Removes one of this minion's entries from the mine.", func(m *Minion, ctx context.Context, a deleteArgs) (bool, error) {
			_, err := m.ask(ctx, "_mine_delete", new(payload.Builder).Text("fun", a.Fun))
			return true, err
		}),
		"mine.flush": define("Removes all of this minion's entries from the mine.", func(m *Minion, ctx context.Context, _ none) (bool, error) {
			_, err := m.ask(ctx, "_mine_flush", new(payload.Builder))
			return true, err
		}),
	}
}

// updateMine stores what it can, and then reports the functions that failed. With no functions its value is nil.
func (m *Minion) updateMine(ctx context.Context, a mineUpdateArgs) (any, error) {
	definitions := a.MineFunctions
	if definitions.Kind() == payload.KindList {
		var byName payload.Builder
		for name := range definitions.Items() {
			byName.Entry(name, payload.List())
		}
		definitions = byName.Build()
	} else if !definitions.Truthy() {
		configured, err := payload.Marshal(m.cfg.Mine.Functions)
		if err != nil {
			return nil, err
		}
		definitions = overlay(m.Grains().Get("mine_functions"), m.Pillar(ctx).Get("mine_functions"), configured)
	}
	if !definitions.Truthy() {
		return nil, nil
	}
	var data payload.Builder
	var errs []error
	for key, definition := range definitions.Fields() {
		name, _ := key.Text()
		args, kwargs := splitDefinition(definition)
		value, err := m.mineValue(ctx, name, args, kwargs)
		data.Optional(name, value)
		errs = append(errs, err)
	}
	return true, errors.Join(append(errs, m.storeMine(ctx, data.Build(), a.Clear))...)
}

// splitDefinition reads an entry of mine_functions: a map of keywords, or a list in which maps of one entry are keywords.
func splitDefinition(definition payload.Raw) (args []payload.Raw, kwargs payload.Raw) {
	layers := []payload.Raw{definition}
	for item := range definition.Items() {
		if item.Kind() == payload.KindMap && item.Len() == 1 {
			layers = append(layers, item)
		} else {
			args = append(args, item)
		}
	}
	return args, overlay(layers...)
}

// mineValue runs a function for the mine, and wraps its value in the rule for who may read it.
func (m *Minion) mineValue(ctx context.Context, name string, args []payload.Raw, kwargs payload.Raw) (payload.Raw, error) {
	fun, _ := kwargs.Get("mine_function").Text()
	keywords := new(payload.Builder).Copy(kwargs, "mine_function", "allow_tgt", "allow_tgt_type").Bool("__kwarg__", true).Build()
	o := m.call(ctx, job.Call{Fun: cmp.Or(fun, name), Args: payload.List(append(slices.Clip(args), keywords)...)})
	switch {
	case o.raised:
		return nil, fmt.Errorf("%s for the mine: %s", name, o.value)
	case !kwargs.Get("allow_tgt").Truthy():
		return o.value, nil
	}
	return new(payload.Builder).Raw("__data__", o.value).Int("__saltmine_acl__", 1).Copy(pick(kwargs, []string{"allow_tgt", "allow_tgt_type"})).Build(), nil
}
