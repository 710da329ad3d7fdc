package builtin

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/pillar"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

import _ "embed" // for the defaults

// defaultsJSON has the values that Salt 3008 gives to the options that a minion's file lacks.
//
//go:embed defaults.json
var defaultsJSON []byte

var defaults = sync.OnceValue(func() payload.Raw {
	raw, _ := payload.FromJSON(defaultsJSON) // a test compares it with Salt's
	return raw
})

// unknowable are the options that Salt works out or changes while it runs, and those whose defaults are left out above.
const unknowable = `gitfs_* git_pillar_* winrepo_* thorium* log_fmt_* log_datefmt* saltpip_* __* _auth_publish_port auth_trb beacons beacons_leader daemon
	decrypt_pillar_renderers disable_keepalive retry_dns_count detect_mode extension_modules file_roots ipv6 log_file log_level log_level_logfile
	master_ip master_list master_uri master_uri_list metrics multimaster on_demand_ext_pillar
	optimization_order pidfile pillar_roots resources saltfile schedule sock_dir tracing user utils_dirs versions_report`

// LoadOptions returns those of a minion's file, with the folders and names that Salt adds.
func LoadOptions(c *saltconfig.Config) payload.Raw {
	more := new(payload.Builder).Text("cachedir", c.CacheDir()).Text("pki_dir", c.PKIDir()).Text("root_dir", c.String("root_dir", "/")).
		Text("conf_file", c.File()).Text("config_dir", filepath.Dir(c.File()))
	return values.Overlay(new(payload.Builder).Text("master", "salt").Build(), c.All(), more.Build())
}

type optionsKey struct{ *Parts }

// WithOptions returns a context in which the entries of a map replace the minion's options.
func (p *Parts) WithOptions(ctx context.Context, options payload.Raw) context.Context {
	return context.WithValue(ctx, optionsKey{p}, options)
}

// Option returns one of Salt's options as its modules see it, or nil if there is none. It declines one whose value it cannot tell.
func (p *Parts) Option(ctx context.Context, name string) (payload.Raw, error) {
	if own, _ := ctx.Value(optionsKey{p}).(payload.Raw); own.Get(name) != nil {
		return own.Get(name), nil
	}
	switch name {
	case "id":
		return payload.Text(p.ID), nil
	case "grains":
		return p.Grains.All(), nil
	case "pillar":
		return values.Overlay(p.Pillars.Get(ctx)), nil
	case "saltenv":
		return values.TextOrNil(p.Pillars.SaltEnv), nil
	case "pillarenv":
		return values.TextOrNil(p.Pillars.PillarEnv), nil
	case "master":
		if l := cmp.Or(p.Masters.Own(ctx), p.Masters.Latest()); len(p.Masters.Links) > 1 || p.Options == nil {
			host, _, _ := net.SplitHostPort(l.Addr())
			return payload.Text(host), nil
		}
	}
	for glob := range strings.FieldsSeq(unknowable) {
		if match.Glob(glob, name) {
			return nil, function.Decline("key", "this minion cannot tell the value of Salt's option "+name)
		}
	}
	if value := p.Options.Get(name); value != nil {
		return value, nil
	}
	return defaults().Get(name), nil
}

// omissions name the places in which a value is not to be looked for.
type omissions struct{ opts, grains, pillar, master bool }

// Setting returns the value at a path in the options, else the grains, else the pillar, or nil.
func (p *Parts) Setting(ctx context.Context, path string) (payload.Raw, error) {
	name, _, _ := strings.Cut(path, target.DefaultDelimiter)
	return p.setting(ctx, name, omissions{}, func(data payload.Raw) payload.Raw { return target.Lookup(data, path, target.DefaultDelimiter) })
}

// setting asks each place in Salt's order. The name is the first part of what find looks for.
func (p *Parts) setting(ctx context.Context, name string, omit omissions, find func(payload.Raw) payload.Raw) (payload.Raw, error) {
	if !omit.opts {
		option, err := p.Option(ctx, name)
		if value := find(new(payload.Builder).Optional(name, option).Build()); value != nil || err != nil {
			return value, err
		}
	}
	if !omit.grains {
		if value, err := find(p.Grains.All()), p.Grains.Check(name); value != nil || err != nil {
			return value, err
		}
	}
	data := p.Pillars.Get(ctx)
	if value := find(data); value != nil && !omit.pillar {
		return value, nil
	} else if err := pillar.Problems(data); err != nil && !omit.pillar {
		return nil, fmt.Errorf("the key %s is not known: %w", name, err)
	} else if value := find(data.Get("master")); value != nil && !omit.master {
		return value, nil
	} else if lookup.HasDefault(name) {
		return nil, function.Decline("key", "this minion lacks Salt's default for "+name)
	}
	return nil, nil
}

func configModule() function.Table {
	type getArgs struct {
		Key                                          string `salt:"required"`
		Default                                      payload.Raw
		Delimiter                                    string `default:":"`
		Merge                                        payload.Raw
		OmitOpts, OmitPillar, OmitMaster, OmitGrains bool
	}
	type optionArgs struct {
		Value                                                 string `salt:"required"`
		Default                                               payload.Raw
		OmitOpts, OmitGrains, OmitPillar, OmitMaster, OmitAll bool
		Wildcard                                              function.Lacking
	}
	return function.Table{
		"config.get": function.Define("Returns the value at a path in the options, the grains or the pillar.", func(p *Parts, ctx context.Context, a getArgs) (payload.Raw, error) {
			if !a.Merge.IsNil() {
				return nil, function.Decline("merge", "this minion lacks it")
			}
			name, _, _ := strings.Cut(a.Key, a.Delimiter)
			value, err := p.setting(ctx, name, omissions{a.OmitOpts, a.OmitGrains, a.OmitPillar, a.OmitMaster}, func(data payload.Raw) payload.Raw {
				return target.Lookup(data, a.Key, a.Delimiter)
			})
			if text, _ := value.Text(); strings.HasPrefix(text, "sdb://") {
				return nil, function.Decline("key", "its value is to be looked up in sdb")
			} else if value == nil {
				value = values.OrText(a.Default, "")
			}
			return value, err
		}),
		"config.option": function.Define("Returns an option, else a grain, else an entry of the pillar.", func(p *Parts, ctx context.Context, a optionArgs) (payload.Raw, error) {
			omit := omissions{a.OmitOpts || a.OmitAll, a.OmitGrains || a.OmitAll, a.OmitPillar || a.OmitAll, a.OmitMaster || a.OmitAll}
			value, err := p.setting(ctx, a.Value, omit, func(data payload.Raw) payload.Raw { return data.Get(a.Value) })
			if value == nil && a.Default.IsNil() {
				value = payload.Text("")
			} else if value == nil {
				value = a.Default
			}
			return value, err
		}),
	}
}
