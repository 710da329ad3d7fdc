package files

import (
	"context"
	"maps"
	"slices"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/payload"
)

// StateDefaults are the options that a minion takes from its master before it runs states.
func StateDefaults() payload.Map {
	return payload.Map{
		{Key: "top_file_merging_strategy", Value: "merge"},
		{Key: "env_order", Value: []string{}},
		{Key: "default_top", Value: "base"},
		{Key: "renderer", Value: "jinja|yaml"},
		{Key: "failhard", Value: false},
		{Key: "state_top", Value: "top.sls"},
		{Key: "state_top_saltenv", Value: nil},
		{Key: "state_auto_order", Value: true},
		{Key: "state_events", Value: false},
		{Key: "state_aggregate", Value: false},
		{Key: "jinja_env", Value: payload.Map{}},
		{Key: "jinja_sls_env", Value: payload.Map{}},
		{Key: "jinja_lstrip_blocks", Value: false},
		{Key: "jinja_trim_blocks", Value: false},
	}
}

func (s *service) stateOptions(ctx context.Context, _ string, _ message.StateOptions) (payload.Raw, error) {
	envs, err := s.envs(ctx)
	if err != nil {
		return nil, err
	}
	var roots, groups payload.Builder
	for _, env := range envs {
		roots.Raw(env, payload.List())
	}
	defined := s.Nodegroups()
	for _, name := range slices.Sorted(maps.Keys(defined)) {
		groups.Raw(name, payload.Texts(defined[name]))
	}
	options := StateDefaults()
	for _, option := range s.StateOptions {
		options.Set(option.Key, option.Value)
	}
	options.Set("file_roots", roots.Build())
	options.Set("nodegroups", groups.Build())
	return payload.Marshal(options)
}
