package minion

import (
	"context"
	"maps"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/payload"
)

// builtIns returns the functions that every minion has. Nobody changes the map.
var builtIns = sync.OnceValue(func() map[string]*function {
	all := map[string]*function{}
	for _, module := range []map[string]*function{
		testModule(), sysModule(), ours(saltutilModule()), grainsModule(), ours(grainSetters()), pillarModule(),
		eventModule(), ours(mineModule()), publishModule(), cpModule(), cmdModule(),
	} {
		maps.Copy(all, module)
	}
	return all
})

// none is the arguments of a function that takes none.
type none struct{}

// simple defines a function that cannot fail.
func simple[In, Out any](doc string, f func(*Minion, context.Context, In) Out) *function {
	return define(doc, func(m *Minion, ctx context.Context, in In) (Out, error) { return f(m, ctx, in), nil })
}

func constant(doc string, value any) *function {
	return simple(doc, func(*Minion, context.Context, none) any { return value })
}

func onHost(f *function) *function {
	f.hostAccess = true
	return f
}

// ours marks functions that act on this minion.
func ours(module map[string]*function) map[string]*function {
	for _, f := range module {
		f.ours = true
	}
	return module
}

// pick returns those of the named entries that a map has, or nil if none are named.
func pick(from payload.Raw, names []string) payload.Raw {
	if len(names) == 0 {
		return nil
	}
	var picked payload.Builder
	for _, name := range names {
		picked.Optional(name, from.Get(name))
	}
	return picked.Build()
}

// keys returns the keys of a map.
func keys(of payload.Raw) payload.Raw {
	var list []payload.Raw
	for key := range of.Fields() {
		list = append(list, key)
	}
	return payload.List(list...)
}

// overlay returns a map with the entries of all, where later ones replace earlier ones.
func overlay(all ...payload.Raw) payload.Raw {
	var order []payload.Raw
	values := map[string]payload.Raw{}
	for _, layer := range all {
		for key, value := range layer.Fields() {
			if values[string(key)] == nil {
				order = append(order, key)
			}
			values[string(key)] = value
		}
	}
	var joined payload.Builder
	for _, key := range order {
		joined.Entry(key, values[string(key)])
	}
	return joined.Build()
}

// orText returns value, or a text if it is absent.
func orText(value payload.Raw, text string) payload.Raw {
	if value == nil {
		return payload.Text(text)
	}
	return value
}

func textOrNil(text string) payload.Raw {
	if text == "" {
		return payload.Nil()
	}
	return payload.Text(text)
}

// keywordMark flags the map that holds a call's keyword arguments.
const keywordMark = "__kwarg__"

// withoutPrivate leaves out the keywords that start with two underscores, as Salt's clean_kwargs does.
func withoutPrivate(kwargs payload.Raw) payload.Raw {
	var clean payload.Builder
	for key, value := range kwargs.Fields() {
		if name, _ := key.Text(); !strings.HasPrefix(name, "__") {
			clean.Entry(key, value)
		}
	}
	return clean.Build()
}

// jobFields returns those of the running job that Salt shows to a function, or nil.
func jobFields(ctx context.Context) payload.Raw {
	if s := scopeOf(ctx); s.job != nil && !s.mining {
		return new(payload.Builder).Copy(s.job.Raw, "serial", "resource_owners").Build()
	}
	return nil
}

// withJob adds the fields of the running job to keyword arguments, as Salt does for a function that takes any.
func withJob(ctx context.Context, kwargs payload.Raw) payload.Raw {
	var fields payload.Builder
	for key, value := range jobFields(ctx).Fields() {
		name, _ := key.Text()
		fields.Raw("__pub_"+name, value)
	}
	return overlay(kwargs, fields.Build())
}
