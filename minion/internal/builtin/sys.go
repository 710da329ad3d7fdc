package builtin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/structs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

func sysModule() function.Table {
	type patterns struct {
		Args []string `salt:"args"`
	}
	type argspecArgs struct{ Module payload.Raw }
	return function.Table{
		"sys.list_functions": function.Define("Lists the functions, or those of some modules or globs.", func(p *Parts, ctx context.Context, a patterns) (payload.Raw, error) {
			return p.withFallbacks(ctx, "sys.list_functions", a.Args, payload.Texts(p.Functions.Names(a.Args, listsFunction)))
		}),
		"sys.list_modules": function.Define("Lists the modules, or those that match.", func(p *Parts, ctx context.Context, a patterns) (payload.Raw, error) {
			names := p.Functions.Names(a.Args, listsModule)
			for i, name := range names {
				names[i], _, _ = strings.Cut(name, ".")
			}
			slices.Sort(names)
			return p.withFallbacks(ctx, "sys.list_modules", a.Args, payload.Texts(slices.Compact(names)))
		}),
		"sys.doc": function.Define("Describes the functions, or those that match.", func(p *Parts, ctx context.Context, a patterns) (payload.Raw, error) {
			return p.withFallbacks(ctx, "sys.doc", a.Args, p.Functions.Docs(a.Args...))
		}),
		"sys.argspec": function.Define("Lists the arguments of the functions of a module, or of those that match.", func(p *Parts, ctx context.Context, a argspecArgs) (payload.Raw, error) {
			module, _ := a.Module.Text()
			if a.Module != nil && !values.IsText(a.Module) {
				return nil, function.Decline("module", "want UTF-8 text, found "+values.Describe(a.Module))
			}
			var specs payload.Builder
			for _, name := range p.Functions.Names([]string{module}, listsFunction) {
				specs.Raw(name, argspec(p.Functions.Find(name).Signature))
			}
			return p.withFallbacks(ctx, "sys.argspec", []string{module}, specs.Build())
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

// withFallbacks adds the functions of the fallback to a list or a map of ours, as the minion has those too.
func (p *Parts) withFallbacks(ctx context.Context, fun string, patterns []string, own payload.Raw) (payload.Raw, error) {
	if p.Functions.Fallback == nil {
		return own, nil
	}
	value, err := p.Functions.Fallback(ctx, job.Call{Fun: fun, Args: payload.Texts(patterns)})
	if errors.Is(err, function.ErrUnknown) {
		return own, nil
	} else if err != nil {
		return nil, err
	}
	more, err := payload.Marshal(function.ResultOf(value).Value)
	switch {
	case err != nil || more.Kind() != own.Kind():
		return own, err
	case own.Kind() == payload.KindMap:
		return values.Overlay(more, own), nil
	}
	return payload.Texts(slices.Compact(slices.Sorted(slices.Values(append(own.Strings(), more.Strings()...))))), nil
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
