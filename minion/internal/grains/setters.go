package grains

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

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

func setters() function.Table {
	type setvalArgs struct {
		keyArgs
		Val payload.Raw `salt:"required"`
		storeArgs
	}
	type setvalsArgs struct {
		Grains payload.Raw `salt:"required"`
		storeArgs
	}
	return function.Table{
		"grains.setval": function.Define("Sets a static grain.", func(s *Store, ctx context.Context, a setvalArgs) (payload.Raw, error) {
			changed := new(payload.Builder).Raw(a.Key, a.Val).Build()
			return changed, s.storeGrains(ctx, changed, a.storeArgs)
		}),
		"grains.setvals": function.Define("Sets several static grains.", func(s *Store, ctx context.Context, a setvalsArgs) (payload.Raw, error) {
			if a.Grains.Kind() != payload.KindMap || slices.ContainsFunc(slices.Collect(values.Keys(a.Grains).Items()), func(key payload.Raw) bool { return !values.IsText(key) }) {
				return nil, function.Decline("grains", "want a map whose keys are UTF-8 texts")
			}
			return a.Grains, s.storeGrains(ctx, a.Grains, a.storeArgs)
		}),
		"grains.delkey": function.Define("Removes a static grain, or a key within one.", (*Store).deleteGrain),
	}
}

// storeGrains changes the static grains, and tells the masters.
func (s *Store) storeGrains(ctx context.Context, changed payload.Raw, how storeArgs) error {
	var removed []string
	for key, value := range changed.Fields() {
		name, _ := key.Text()
		if _, fixed := s.Fixed[name]; fixed {
			return fmt.Errorf("the grain %s is fixed in the minion's configuration", name)
		}
		if value.IsNil() && values.IsTrue(how.Destructive) {
			removed = append(removed, name)
		}
	}
	err := s.change(ctx, func(static payload.Raw) payload.Raw {
		return new(payload.Builder).Copy(values.Overlay(static, changed), removed...).Build()
	})
	if err != nil || !how.RefreshPillar {
		return err
	}
	if err := s.Report(ctx); err != nil {
		return fmt.Errorf("the grains have changed, but a master does not know yet: %w", err)
	}
	return nil
}

// deleteGrain stores the whole of the outermost grain without the key, as Salt does.
func (s *Store) deleteGrain(ctx context.Context, a delkeyArgs) (payload.Raw, error) {
	report := func(comment string, changes payload.Raw) payload.Raw {
		return new(payload.Builder).Text("comment", comment).Raw("changes", values.Overlay(changes)).Bool("result", comment == "").Build()
	}
	grains, path := s.All(), strings.Split(a.Key, target.DefaultDelimiter)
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
			return nil, function.Decline("key", "it leads through a list, or through a key that is not text; use grains.setval")
		case parent != nil && parent.Kind() != payload.KindMap && !a.Force && (!isText || text != key):
			return report(fmt.Sprintf("The key '%s' value is '%s', which is different from the provided key '%s'. Use 'force=True' to overwrite.",
				above, pytext.Str(parent), key), nil), nil
		case value.IsNil() && (parent == nil || parent.Kind() == payload.KindMap):
			value = new(payload.Builder).Copy(parent, key).Build()
		default:
			value = values.Overlay(parent, entry)
		}
	}
	changed := new(payload.Builder).Raw(path[0], value).Build()
	return report("", changed), s.storeGrains(ctx, changed, storeArgs{payload.Bool(true), true})
}
