package grains

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// Check declines a grain that Salt may have and we have not looked for.
func (s *Store) Check(name string) error {
	if slices.Contains(s.Lacking(), name) && s.All().Get(name) == nil {
		return function.Decline("key", "this minion lacks Salt's grain "+name)
	}
	return nil
}

// grain returns the value at a path, or nil.
func (s *Store) grain(path, delimiter string) (payload.Raw, error) {
	name, _, _ := strings.Cut(path, delimiter)
	return target.Lookup(s.All(), path, delimiter), s.Check(name)
}

type filterArgs struct {
	LookupDict payload.Raw `salt:"required"`
	Grain      string      `default:"os_family"`
	Merge      payload.Raw
	Default    payload.Raw `default:"default"`
	Base       payload.Raw
}

func (s *Store) filterBy(_ context.Context, a filterArgs) (payload.Raw, error) {
	grain, err := s.grain(a.Grain, target.DefaultDelimiter)
	if err != nil || a.LookupDict.Kind() != payload.KindMap {
		return nil, cmp.Or(err, function.Decline("lookup_dict", "want a map, found "+values.Describe(a.LookupDict)))
	} else if grain == nil {
		grain = payload.List()
	}
	return values.Compute(func() py.Value {
		return lookup.FilterBy(py.DictFromRaw(a.LookupDict), py.FromRaw(grain), py.FromRaw(a.Merge), py.FromRaw(a.Default), py.FromRaw(a.Base), py.DeepCopy)
	})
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
	table := function.Table{
		"grains.filter_by": function.Define("Returns the value in a map whose key matches a grain.", (*Store).filterBy),
		"grains.items":     function.Simple("Returns the grains.", func(s *Store, _ context.Context, _ sanitizeArgs) payload.Raw { return s.All() }),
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
	table["grains.fetch"] = table["grains.get"]
	return table
}
