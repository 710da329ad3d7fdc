package grains

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// grain returns the value at a path, or nil. It declines one that Salt may have and we have not looked for.
func (s *Store) grain(path, delimiter string) (payload.Raw, error) {
	grains := s.All()
	if name, _, _ := strings.Cut(path, delimiter); grains.Get(name) == nil && slices.Contains(s.Lacking(), name) {
		return nil, function.Decline("key", "this minion lacks Salt's grain "+name)
	}
	return target.Lookup(grains, path, delimiter), nil
}

type keyArgs struct {
	Key string `salt:"required"`
}

// Functions belong to a [Store].
var Functions = sync.OnceValue(func() function.Table { return function.Join(getters(), function.Ours(setters())) })

func getters() function.Table {
	type sanitizeArgs struct{ Sanitize function.Lacking }
	type grainItemArgs struct {
		function.ItemArgs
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
	return function.Table{
		"grains.items": function.Simple("Returns the grains.", func(s *Store, _ context.Context, _ sanitizeArgs) payload.Raw { return s.All() }),
		"grains.item": function.Define("Returns the grains at some paths.", func(s *Store, _ context.Context, a grainItemArgs) (payload.Raw, error) {
			return a.From(s.All(), func(path string) error {
				_, err := s.grain(path, a.Delimiter)
				return err
			})
		}),
		"grains.get": function.Define("Returns the grain at a path such as a:b, or a default.", func(s *Store, _ context.Context, a getArgs) (payload.Raw, error) {
			if !values.IsTrue(a.Ordered) {
				return nil, function.Decline("ordered", "this minion always keeps the order")
			}
			value, err := s.grain(a.Key, a.Delimiter)
			if value == nil {
				value = values.OrText(a.Default, "")
			}
			return value, err
		}),
		"grains.ls": function.Simple("Lists the grains' names.", func(s *Store, _ context.Context, _ function.None) []string {
			return slices.Sorted(slices.Values(values.Keys(s.All()).Strings()))
		}),
		"grains.has_value": function.Define("Says whether there is a grain at a path.", func(s *Store, _ context.Context, a keyArgs) (bool, error) {
			value, err := s.grain(a.Key, target.DefaultDelimiter)
			return value != nil, err
		}),
		"grains.equals": function.Define("Says whether a grain has a value.", func(s *Store, _ context.Context, a equalsArgs) (bool, error) {
			value, err := s.grain(a.Key, target.DefaultDelimiter)
			return pytext.Str(values.OrText(value, "")) == pytext.Str(a.Value), err
		}),
	}
}
