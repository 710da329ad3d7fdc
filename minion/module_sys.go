package minion

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/structs"
	"github.com/saltwire/saltwire/payload"
)

func sysModule() map[string]*function {
	type patterns struct {
		Args []string `salt:"args"`
	}
	type argspecArgs struct{ Module string }
	return map[string]*function{
		"sys.list_functions": simple("Lists the functions, or those of some modules or globs.", func(m *Minion, _ context.Context, a patterns) payload.Raw {
			return payload.Texts(m.names(a.Args))
		}),
		"sys.list_modules": simple("Lists the modules, or those that match.", func(m *Minion, _ context.Context, a patterns) payload.Raw {
			names := m.names(a.Args)
			for i, name := range names {
				names[i], _, _ = strings.Cut(name, ".")
			}
			return payload.Texts(slices.Compact(names))
		}),
		"sys.doc": simple("Describes the functions, or those that match.", func(m *Minion, _ context.Context, a patterns) payload.Raw {
			return m.docs(a.Args)
		}),
		"sys.argspec": simple("Lists the arguments of the functions, or of those that match.", func(m *Minion, _ context.Context, a argspecArgs) payload.Raw {
			return m.describe(strings.Fields(a.Module), func(f *function) payload.Raw { return argspec(f.signature) })
		}),
	}
}

// names returns the sorted functions that match any pattern: a name, a module or a glob. No pattern means all.
func (m *Minion) names(patterns []string) []string {
	m.mu.Lock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(m.functions)), maps.Keys(m.builtIn))
	m.mu.Unlock()
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		f, _ := m.find(name)
		return f == nil || len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool {
			return match.Glob(pattern, name) || strings.HasPrefix(name, strings.TrimSuffix(pattern, ".")+".")
		})
	})
}

func (m *Minion) describe(patterns []string, describe func(*function) payload.Raw) payload.Raw {
	var all payload.Builder
	for _, name := range m.names(patterns) {
		f, _ := m.find(name)
		all.Raw(name, describe(f))
	}
	return all.Build()
}

func (m *Minion) docs(patterns []string) payload.Raw {
	return m.describe(patterns, func(f *function) payload.Raw { return payload.Text(f.doc) })
}

// argspec has Python's shape, where the defaults belong to the last arguments.
func argspec(s *bind.Signature) payload.Raw {
	var names, defaults []payload.Raw
	for i := range s.Named {
		names = append(names, payload.Text(s.Named[i].Key))
		if value := s.Default(&s.Named[i]); value != nil {
			defaults = append(defaults, value)
		} else {
			defaults = nil
		}
	}
	list := func(items []payload.Raw) payload.Raw {
		if items == nil {
			return nil
		}
		return payload.List(items...)
	}
	flag := func(field *structs.Field) payload.Raw {
		if field == nil {
			return nil
		}
		return payload.Bool(true)
	}
	return new(payload.Builder).Raw("args", list(names)).Raw("defaults", list(defaults)).Raw("varargs", flag(s.Args)).Raw("kwargs", flag(s.Kwargs)).Build()
}
