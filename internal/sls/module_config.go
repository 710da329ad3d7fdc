package sls

import (
	"strings"

	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/py"
)

func configFunction(name string) function {
	switch name {
	case "get":
		return taking(configGet, "key", py.Required, "default", "", "delimiter", ":", "merge", nil,
			"omit_opts", false, "omit_pillar", false, "omit_master", false, "omit_grains", false)
	case "option":
		return taking(configOption, "value", py.Required, "default", nil,
			"omit_opts", false, "omit_grains", false, "omit_pillar", false, "omit_master", false, "omit_all", false, "wildcard", false)
	}
	return nil
}

// configSources yields opts, the grains, the pillar and its key master, but for those that are to be omitted.
func (s *Session) configSources(omit ...py.Value) func(func(py.Value) bool) {
	return func(yield func(py.Value) bool) {
		pillar := s.pillar.forFunctions()
		for i, source := range []py.Value{s.opts, s.grains.forFunctions(), pillar, py.CallMethod(pillar, "get", "master", new(py.Dict))} {
			if !py.Truthy(omit[i]) && !yield(source) {
				return
			}
		}
	}
}

// declineFallback declines the names for which Salt's config module has defaults of its own.
func declineFallback(name py.Value) {
	if text, _ := py.AsText(name); lookup.HasDefault(text) {
		panic(py.Decline("Salt's default for %s", text))
	}
}

func configGet(s *Session, p []py.Value) py.Value {
	needDefaults("config.get with merge", p[3])
	if _, isText := py.AsText(p[0]); !isText {
		panic(py.Decline("config.get of a %s", py.TypeName(p[0])))
	}
	first, _ := py.Item(py.CallMethod(py.NeedText(p[0]), "split", p[2]), int64(0))
	for source := range s.configSources(p[4], p[7], p[5], p[6]) {
		if value, ok := traverse(source, p[0], p[2]); ok && !py.Equal(value, "_|-") {
			if text, _ := py.AsText(value); strings.HasPrefix(text, "sdb://") {
				panic(py.Decline("a value from sdb://"))
			}
			return value
		}
	}
	declineFallback(first)
	return p[1]
}

func configOption(s *Session, p []py.Value) py.Value {
	if py.Truthy(p[6]) || py.Truthy(p[7]) {
		panic(py.Decline("config.option with omit_all or wildcard"))
	}
	for source := range s.configSources(p[2:6]...) {
		if py.Contains(source, p[0]) {
			if value, ok := py.Item(source, p[0]); ok {
				return value
			}
			py.NeedDict(source)
		}
	}
	declineFallback(p[0])
	return orElse(p[1], "")
}
