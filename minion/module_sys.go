package minion

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/structs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func sysModule() map[string]*function {
	type patterns struct {
		Args []string `salt:"args"`
	}
	type argspecArgs struct{ Module payload.Raw }
	return map[string]*function{
		"sys.list_functions": define("Lists the functions, or those of some modules or globs.", func(m *Minion, ctx context.Context, a patterns) (payload.Raw, error) {
			return m.withFallbacks(ctx, "sys.list_functions", a.Args, payload.Texts(m.names(a.Args, listsFunction)))
		}),
		"sys.list_modules": define("Lists the modules, or those that match.", func(m *Minion, ctx context.Context, a patterns) (payload.Raw, error) {
			names := m.names(a.Args, listsModule)
			for i, name := range names {
				names[i], _, _ = strings.Cut(name, ".")
			}
			slices.Sort(names)
			return m.withFallbacks(ctx, "sys.list_modules", a.Args, payload.Texts(slices.Compact(names)))
		}),
		"sys.doc": define("Describes the functions, or those that match.", func(m *Minion, ctx context.Context, a patterns) (payload.Raw, error) {
			return m.withFallbacks(ctx, "sys.doc", a.Args, m.docs(a.Args))
		}),
		"sys.argspec": define("Lists the arguments of the functions of a module, or of those that match.", func(m *Minion, ctx context.Context, a argspecArgs) (payload.Raw, error) {
			module, _ := a.Module.Text()
			if a.Module != nil && !isText(a.Module) {
				return nil, decline("module", "want UTF-8 text, found "+describe(a.Module))
			}
			specs := m.describe(m.names([]string{module}, listsFunction), func(f *function) payload.Raw { return argspec(f.signature) })
			return m.withFallbacks(ctx, "sys.argspec", []string{module}, specs)
		}),
	}
}

// Each of Salt's listings reads a pattern in its own way.

func listsFunction(pattern, name string) bool {
	if strings.ContainsAny(pattern, "*.") {
		return match.Glob(pattern, name)
	}
	return strings.HasPrefix(name, pattern+".")
}

func listsModule(pattern, name string) bool {
	module, _, _ := strings.Cut(name, ".")
	return module == pattern || strings.Contains(pattern, "*") && match.Glob(pattern, name)
}

func listsDoc(pattern, name string) bool {
	if strings.Contains(pattern, "*") {
		return match.Glob(pattern, name)
	}
	return pattern == "" || pattern == name || strings.HasPrefix(name, strings.TrimSuffix(pattern, ".")+".")
}

// withFallbacks adds the functions of the fallback to a list or a map of ours, as the minion has those too.
func (m *Minion) withFallbacks(ctx context.Context, fun string, patterns []string, own payload.Raw) (payload.Raw, error) {
	if m.cfg.Fallback == nil {
		return own, nil
	}
	value, err := m.cfg.Fallback(ctx, job.Call{Fun: fun, Args: payload.Texts(patterns)})
	if errors.Is(err, ErrUnknownFunction) {
		return own, nil
	} else if err != nil {
		return nil, err
	}
	more, err := payload.Marshal(resultOf(value).Value)
	switch {
	case err != nil || more.Kind() != own.Kind():
		return own, err
	case own.Kind() == payload.KindMap:
		return overlay(more, own), nil
	}
	return payload.Texts(slices.Compact(slices.Sorted(slices.Values(append(own.Strings(), more.Strings()...))))), nil
}

// names returns the sorted functions that any pattern lists. No pattern means all.
func (m *Minion) names(patterns []string, lists func(pattern, name string) bool) []string {
	m.mu.Lock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(m.functions)), maps.Keys(m.builtIn))
	m.mu.Unlock()
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		f, _ := m.find(name)
		return f == nil || len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool { return lists(pattern, name) })
	})
}

func (m *Minion) describe(names []string, describe func(*function) payload.Raw) payload.Raw {
	var all payload.Builder
	for _, name := range names {
		f, _ := m.find(name)
		all.Raw(name, describe(f))
	}
	return all.Build()
}

func (m *Minion) docs(patterns []string) payload.Raw {
	return m.describe(m.names(patterns, listsDoc), func(f *function) payload.Raw { return payload.Text(f.doc) })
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
	return new(payload.Builder).Raw("args", list(names)).Raw("defaults", list(defaults)).Raw("varargs", flag(s.Args)).Raw("kwargs", flag(s.Kwargs)).
		Raw("posonlyargs", nil).Raw("kwonlyargs", nil).Raw("kwonlydefaults", nil).Build()
}
