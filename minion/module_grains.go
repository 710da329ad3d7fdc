package minion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// itemArgs picks several values out of grains or a pillar.
type itemArgs struct {
	Args      []string `salt:"args"`
	Default   payload.Raw
	Delimiter string `default:":"`
}

// from asks missing whether a path that leads nowhere may have the default.
func (a itemArgs) from(data payload.Raw, missing func(path string) error) (payload.Raw, error) {
	var found payload.Builder
	for _, path := range a.Args {
		value := target.Lookup(data, path, a.Delimiter)
		if value == nil {
			if err := missing(path); err != nil {
				return nil, err
			}
			value = orText(a.Default, "")
		}
		found.Raw(path, value)
	}
	return overlay(found.Build()), nil
}

// grain returns the value at a path, or nil. It declines one that Salt may have and we have not looked for.
func (m *Minion) grain(path, delimiter string) (payload.Raw, error) {
	grains := m.Grains()
	if name, _, _ := strings.Cut(path, delimiter); grains.Get(name) == nil && slices.Contains(m.lackingGrains(), name) {
		return nil, decline("key", "this minion lacks Salt's grain "+name)
	}
	return target.Lookup(grains, path, delimiter), nil
}

type keyArgs struct {
	Key string `salt:"required"`
}

func grainsModule() map[string]*function {
	type sanitizeArgs struct{ Sanitize lacking }
	type grainItemArgs struct {
		itemArgs
		sanitizeArgs
	}
	type getArgs struct {
		keyArgs
		Default   payload.Raw
		Delimiter string      `default:":"`
		Ordered   payload.Raw `default:"true"`
	}
	type equalsArgs struct {
		keyArgs
		Value payload.Raw `salt:"required"`
	}
	return map[string]*function{
		"grains.items": simple("Returns the grains.", func(m *Minion, _ context.Context, _ sanitizeArgs) payload.Raw { return m.Grains() }),
		"grains.item": define("Returns the grains at some paths.", func(m *Minion, _ context.Context, a grainItemArgs) (payload.Raw, error) {
			return a.from(m.Grains(), func(path string) error {
				_, err := m.grain(path, a.Delimiter)
				return err
			})
		}),
		"grains.get": define("Returns the grain at a path such as a:b, or a default.", func(m *Minion, _ context.Context, a getArgs) (payload.Raw, error) {
			if !isTrue(a.Ordered) {
				return nil, decline("ordered", "this minion always keeps the order")
			}
			value, err := m.grain(a.Key, a.Delimiter)
			if value == nil {
				value = orText(a.Default, "")
			}
			return value, err
		}),
		"grains.ls": simple("Lists the grains' names.", func(m *Minion, _ context.Context, _ none) []string {
			return slices.Sorted(slices.Values(keys(m.Grains()).Strings()))
		}),
		"grains.has_value": define("Says whether there is a grain at a path.", func(m *Minion, _ context.Context, a keyArgs) (bool, error) {
			value, err := m.grain(a.Key, target.DefaultDelimiter)
			return value != nil, err
		}),
		"grains.equals": define("Says whether a grain has a value.", func(m *Minion, _ context.Context, a equalsArgs) (bool, error) {
			value, err := m.grain(a.Key, target.DefaultDelimiter)
			return pytext.Str(orText(value, "")) == pytext.Str(a.Value), err
		}),
	}
}

type (
	// storeArgs say how static grains are stored. With Destructive, null removes one.
	storeArgs struct {
		Destructive   payload.Raw
		RefreshPillar bool `default:"true"`
	}
	delkeyArgs struct {
		keyArgs
		Force bool
	}
)

func grainSetters() map[string]*function {
	type setvalArgs struct {
		keyArgs
		Val payload.Raw `salt:"required"`
		storeArgs
	}
	type setvalsArgs struct {
		Grains payload.Raw `salt:"required"`
		storeArgs
	}
	return map[string]*function{
		"grains.setval": define("Sets a static grain.", func(m *Minion, ctx context.Context, a setvalArgs) (payload.Raw, error) {
			changed := new(payload.Builder).Raw(a.Key, a.Val).Build()
			return changed, m.storeGrains(ctx, changed, a.storeArgs)
		}),
		"grains.setvals": define("Sets several static grains.", func(m *Minion, ctx context.Context, a setvalsArgs) (payload.Raw, error) {
			if a.Grains.Kind() != payload.KindMap || slices.ContainsFunc(slices.Collect(keys(a.Grains).Items()), func(key payload.Raw) bool { return !isText(key) }) {
				return nil, decline("grains", "want a map whose keys are UTF-8 texts")
			}
			return a.Grains, m.storeGrains(ctx, a.Grains, a.storeArgs)
		}),
		"grains.delkey": define("Removes a static grain, or a key within one.", (*Minion).deleteGrain),
	}
}

// storeGrains changes the static grains, and tells the masters.
func (m *Minion) storeGrains(ctx context.Context, changed payload.Raw, how storeArgs) error {
	var removed []string
	for key, value := range changed.Fields() {
		name, _ := key.Text()
		if _, fixed := m.cfg.Grains[name]; fixed {
			return fmt.Errorf("the grain %s is fixed in the minion's configuration", name)
		}
		if value.IsNil() && isTrue(how.Destructive) {
			removed = append(removed, name)
		}
	}
	err := m.changeGrains(ctx, func(static payload.Raw) payload.Raw {
		return new(payload.Builder).Copy(overlay(static, changed), removed...).Build()
	})
	if err != nil || !how.RefreshPillar {
		return err
	}
	// A master that sends a pillar with errors has the grains all the same.
	if err := m.refreshPillars(ctx, false); err != nil && !errors.Is(err, ErrPillar) {
		return fmt.Errorf("the grains have changed, but a master does not know yet: %w", err)
	}
	return nil
}

// deleteGrain stores the whole of the outermost grain without the key, as Salt does.
func (m *Minion) deleteGrain(ctx context.Context, a delkeyArgs) (payload.Raw, error) {
	report := func(comment string, changes payload.Raw) payload.Raw {
		return new(payload.Builder).Text("comment", comment).Raw("changes", overlay(changes)).Bool("result", comment == "").Build()
	}
	grains, path := m.Grains(), strings.Split(a.Key, target.DefaultDelimiter)
	if kind := target.Lookup(grains, a.Key, target.DefaultDelimiter).Kind(); !a.Force && (kind == payload.KindMap || kind == payload.KindList) {
		return report(fmt.Sprintf("The key '%s' exists but is a dict or a list. Use 'force=True' to overwrite.", a.Key), nil), nil
	}
	value := payload.Nil()
	for last := len(path) - 1; last > 0; last-- {
		above, key := strings.Join(path[:last], target.DefaultDelimiter), path[last]
		parent := target.Lookup(grains, above, target.DefaultDelimiter)
		entry := new(payload.Builder).Raw(key, value).Build()
		switch text, isText := parent.Text(); {
		case parent.Kind() == payload.KindList, parent.Get(key) == nil && target.Lookup(parent, key, target.DefaultDelimiter) != nil:
			// Salt removes nothing there, and adds an entry instead.
			return nil, decline("key", "it leads through a list, or through a key that is not text; use grains.setval")
		case parent != nil && parent.Kind() != payload.KindMap && !a.Force && (!isText || text != key):
			return report(fmt.Sprintf("The key '%s' value is '%s', which is different from the provided key '%s'. Use 'force=True' to overwrite.",
				above, pytext.Str(parent), key), nil), nil
		case value.IsNil() && (parent == nil || parent.Kind() == payload.KindMap):
			value = new(payload.Builder).Copy(parent, key).Build()
		default:
			value = overlay(parent, entry)
		}
	}
	changed := new(payload.Builder).Raw(path[0], value).Build()
	return report("", changed), m.storeGrains(ctx, changed, storeArgs{payload.Bool(true), true})
}
