package grains

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

type (
	// storeArgs say how static grains are stored. With Destructive, null removes one.
	storeArgs struct {
		Destructive   payload.Raw
		RefreshPillar bool `default:"true"`
	}
	valueArgs struct {
		keyArgs
		Val payload.Raw `salt:"required"`
	}
	setArgs struct {
		keyArgs
		Val         payload.Raw
		Force       bool
		Destructive payload.Raw
		Delimiter   string `default:":"`
	}
)

func setters() function.Table {
	type setvalArgs struct {
		valueArgs
		storeArgs
	}
	type setvalsArgs struct {
		Grains payload.Raw `salt:"required"`
		storeArgs
	}
	type delkeyArgs struct {
		keyArgs
		Force bool
	}
	type delvalArgs struct {
		keyArgs
		Destructive payload.Raw
		Force       bool
	}
	type appendArgs struct {
		valueArgs
		Convert   bool
		Delimiter string `default:":"`
	}
	type removeArgs struct {
		valueArgs
		Delimiter string `default:":"`
	}
	return function.Table{
		"grains.setval": function.Define("Sets a static grain.", func(s *Store, ctx context.Context, a setvalArgs) (payload.Raw, error) {
			return s.store(ctx, a.storeArgs, func(payload.Raw) (payload.Raw, error) { return entry(a.Key, a.Val), nil })
		}),
		"grains.setvals": function.Define("Sets several static grains.", func(s *Store, ctx context.Context, a setvalsArgs) (payload.Raw, error) {
			if a.Grains.Kind() != payload.KindMap || slices.ContainsFunc(slices.Collect(values.Keys(a.Grains).Items()), func(key payload.Raw) bool { return !values.IsText(key) }) {
				return nil, function.Decline("grains", "want a map whose keys are UTF-8 texts")
			} else if err := storable("grains", a.Grains); err != nil {
				return nil, err
			}
			return s.store(ctx, a.storeArgs, func(payload.Raw) (payload.Raw, error) { return a.Grains, nil })
		}),
		"grains.set": function.Define("Sets a static grain, or a key within one.", (*Store).set),
		"grains.delkey": function.Define("Removes a static grain, or a key within one.", func(s *Store, ctx context.Context, a delkeyArgs) (payload.Raw, error) {
			return s.set(ctx, setArgs{a.keyArgs, payload.Nil(), a.Force, payload.Bool(true), target.DefaultDelimiter})
		}),
		"grains.delval": function.Define("Sets a static grain, or a key within one, to null.", func(s *Store, ctx context.Context, a delvalArgs) (payload.Raw, error) {
			return s.set(ctx, setArgs{a.keyArgs, payload.Nil(), a.Force, a.Destructive, target.DefaultDelimiter})
		}),
		"grains.append": function.Define("Adds a value to a list among the grains.", func(s *Store, ctx context.Context, a appendArgs) (any, error) {
			return s.editList(ctx, a.valueArgs, a.Delimiter, a.Convert, func(items []payload.Raw, at int) ([]payload.Raw, string) {
				if at >= 0 {
					return nil, "already"
				} else if a.Val.Kind() == payload.KindList {
					return slices.AppendSeq(items, a.Val.Items()), ""
				}
				return append(items, a.Val), ""
			})
		}),
		"grains.remove": function.Define("Removes a value from a list among the grains.", func(s *Store, ctx context.Context, a removeArgs) (any, error) {
			return s.editList(ctx, a.valueArgs, a.Delimiter, false, func(items []payload.Raw, at int) ([]payload.Raw, string) {
				if at < 0 {
					return nil, "not"
				}
				return slices.Delete(items, at, at+1), ""
			})
		}),
	}
}

func entry(key string, value payload.Raw) payload.Raw {
	return new(payload.Builder).Raw(key, value).Build()
}

// A remark is Salt's answer where it changes nothing.
type remark string

func (r remark) Error() string { return string(r) }

// store sets the static grains that edit makes of the present grains, returns them, and tells the masters.
func (s *Store) store(ctx context.Context, how storeArgs, edit func(all payload.Raw) (payload.Raw, error)) (changed payload.Raw, _ error) {
	err := s.change(ctx, func(static payload.Raw) (_ payload.Raw, err error) {
		if changed, err = edit(s.All()); err != nil {
			return nil, err
		} else if err := storable("val", changed); err != nil {
			return nil, err
		}
		var removed []string
		for key, value := range changed.Fields() {
			name, _ := key.Text()
			if _, fixed := s.Fixed[name]; fixed {
				return nil, fmt.Errorf("the grain %s is fixed in the minion's configuration", name)
			} else if value.IsNil() && values.IsTrue(how.Destructive) {
				removed = append(removed, name)
			}
		}
		return new(payload.Builder).Copy(values.Overlay(static, changed), removed...).Build(), nil
	})
	if err != nil || !how.RefreshPillar {
		return changed, err
	}
	if err := s.Report(ctx); err != nil {
		return nil, fmt.Errorf("the grains have changed, but a master does not know yet: %w", err)
	}
	return changed, nil
}

// storable declines grains that their file cannot hold, such as bytes that are not UTF-8.
func storable(argument string, grains payload.Raw) error {
	if _, err := system.DumpYAML(values.Overlay(grains)); err != nil {
		return function.Decline(argument, err.Error())
	}
	return nil
}

func isComplex(v payload.Raw) bool {
	return v.Kind() == payload.KindMap || v.Kind() == payload.KindList
}

// unreachable declines a path on which Salt does not change what is there, and adds an entry or nothing instead.
func unreachable() error {
	return function.Decline("key", "it leads through a list, or through a key that is not text; use grains.setval")
}

// set stores the whole of the outermost grain with the change, as Salt does.
func (s *Store) set(ctx context.Context, a setArgs) (payload.Raw, error) {
	const same, advice = remark("Grain is already set"), " Use 'force=True' to overwrite."
	a.Val = values.OrText(a.Val, "")
	changed, err := s.store(ctx, storeArgs{a.Destructive, true}, func(all payload.Raw) (payload.Raw, error) {
		switch old := target.Lookup(all, a.Key, a.Delimiter); {
		case old != nil && values.Equal(old, a.Val) && (!a.Val.IsNil() || !values.IsTrue(a.Destructive)):
			return nil, same
		case a.Force || old.IsNil():
		case isComplex(old):
			return nil, remark("The key '" + a.Key + "' exists but is a dict or a list." + advice)
		case isComplex(a.Val):
			return nil, remark("The key '" + a.Key + "' exists and the given value is a dict or a list." + advice)
		}
		return a.nest(all, advice)
	})
	comment, remarked := errors.AsType[remark](err)
	if err != nil && !remarked {
		return nil, err
	}
	return new(payload.Builder).Text("comment", string(comment)).Raw("changes", values.Overlay(changed)).Bool("result", !remarked || comment == same).Build(), nil
}

// nest puts the value into the grains above it, and returns the outermost.
func (a setArgs) nest(all payload.Raw, advice string) (payload.Raw, error) {
	value, path := a.Val, strings.Split(a.Key, a.Delimiter)
	for last := len(path) - 1; last > 0; last-- {
		above, key := strings.Join(path[:last], a.Delimiter), path[last]
		parent, removing := target.Lookup(all, above, a.Delimiter), value.IsNil() && a.Destructive.Truthy()
		switch text, isText := parent.Text(); {
		case parent.Kind() == payload.KindList && !removing:
			value = setInList(parent, key, value)
		case parent.Kind() == payload.KindList, parent.Get(key) == nil && target.Lookup(parent, key, a.Delimiter) != nil:
			return nil, unreachable()
		case parent != nil && parent.Kind() != payload.KindMap && !a.Force && (!isText || text != key):
			return nil, remark(fmt.Sprintf("The key '%s' value is '%s', which is different from the provided key '%s'.%s", above, pytext.Str(parent), key, advice))
		case removing && (parent == nil || parent.Kind() == payload.KindMap):
			value = new(payload.Builder).Copy(parent, key).Build()
		default:
			value = values.Overlay(parent, entry(key, value))
		}
	}
	return entry(path[0], value), nil
}

// setInList sets a key in each item that has it or is it, or else in a new one.
func setInList(list payload.Raw, key string, value payload.Raw) payload.Raw {
	items, found := slices.Collect(list.Items()), false
	for i, item := range items {
		if text, isText := item.Text(); isText && text == key || item.Get(key) != nil {
			items[i], found = values.Overlay(item, entry(key, value)), true
		}
	}
	if !found {
		items = append(items, entry(key, value))
	}
	return payload.List(items...)
}

// editList gives edit the list at a path, and the position of the value in it. That returns the new list, or Salt's word for why there is none.
func (s *Store) editList(ctx context.Context, a valueArgs, delimiter string, convert bool, edit func([]payload.Raw, int) ([]payload.Raw, string)) (any, error) {
	changed, err := s.store(ctx, storeArgs{RefreshPillar: true}, func(all payload.Raw) (payload.Raw, error) {
		old := target.Lookup(all, a.Key, delimiter)
		items := slices.Collect(old.Items())
		if old != nil && old.Kind() != payload.KindList && !convert {
			return nil, remark("The key " + a.Key + " is not a valid list")
		} else if !old.IsNil() && old.Kind() != payload.KindList {
			items = []payload.Raw{old}
		}
		items, why := edit(items, slices.IndexFunc(items, func(item payload.Raw) bool { return values.Equal(item, a.Val) }))
		if why != "" {
			return nil, remark(fmt.Sprintf("The val %s was %s in the list %s", pytext.Str(a.Val), why, a.Key))
		}
		value, path := payload.List(items...), strings.Split(a.Key, delimiter)
		for last := len(path) - 1; last > 0; last-- {
			parent := target.Lookup(all, strings.Join(path[:last], delimiter), delimiter)
			if parent != nil && (parent.Kind() != payload.KindMap || parent.Get(path[last]) == nil && target.Lookup(parent, path[last], delimiter) != nil) {
				return nil, unreachable()
			}
			value = values.Overlay(parent, entry(path[last], value))
		}
		return entry(path[0], value), nil
	})
	if comment, remarked := errors.AsType[remark](err); remarked {
		return string(comment), nil
	}
	return changed, err
}
