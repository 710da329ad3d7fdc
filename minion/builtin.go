package minion

import (
	"context"
	"maps"
	"sync"

	"github.com/saltwire/saltwire/payload"
)

// builtIns returns the functions that every minion has. Nobody changes the map.
var builtIns = sync.OnceValue(func() map[string]*function {
	all := map[string]*function{}
	for _, module := range []map[string]*function{
		testModule(), sysModule(), saltutilModule(), grainsModule(), pillarModule(), eventModule(), mineModule(), publishModule(), cpModule(), cmdModule(),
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

// withJob adds the fields of the running job to keyword arguments, as Salt does for a function that takes any.
func withJob(ctx context.Context, kwargs payload.Raw) payload.Raw {
	all := new(payload.Builder).Copy(kwargs)
	j, _ := JobOf(ctx)
	for key, value := range j.Raw.Fields() {
		if name, _ := key.Text(); name != "serial" && name != "resource_owners" {
			all.Raw("__pub_"+name, value)
		}
	}
	return all.Build()
}
