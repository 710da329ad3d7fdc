package pillar

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// A Function is one that templates can call. The arguments are a list, and those with a
// name are a map. The result may be anything that [payload.Marshal] takes.
//
// It is called for several minions at once, and twice for one pillar if that then turns out
// to need Salt's compiler. Its error, which no template can catch, is that of [Tree.Pillar].
type Function func(ctx context.Context, r Request, args, kwargs payload.Raw) (any, error)

// An External adds to a minion's pillar, as Salt's ext_pillar does. It gets the pillar so far, and returns a
// map, a struct or nil, which is merged over that. Its error is that of [Tree.Pillar].
type External func(ctx context.Context, r Request, pillar payload.Raw) (any, error)

// guests is the program's own code. It is replaced, and never changed.
type guests struct {
	functions map[string]inLane[Function]
	externals []inLane[External]
	git       []inLane[Checkouts]
}

// maxGuestCalls bounds the calls of one function or external that have not returned.
const maxGuestCalls = 256

// inLane is a guest with places of its own, so that one that is stuck holds up no other.
type inLane[F any] struct {
	f    F
	name string
	lane *guest.Lane
}

func newGuest[F any](t *Tree, name string, f F) inLane[F] {
	return inLane[F]{f, name, t.host.Lane(name, maxGuestCalls, t.timeout)}
}

// call returns when the context ends, even if the guest does not.
func (g inLane[F]) call(ctx context.Context, apply func(context.Context, F) (any, error)) (payload.Raw, error) {
	result, err := guest.Call(ctx, g.lane, func(ctx context.Context) (payload.Raw, error) {
		value, err := apply(ctx, g.f)
		if err != nil {
			return nil, err
		}
		raw, err := payload.Marshal(value)
		return raw, permanent(err)
	})
	if err != nil {
		return nil, guestError{fmt.Errorf("%s: %w", g.name, err)}
	}
	return result, nil
}

var functionName = regexp.MustCompile(`^[A-Za-z]\w*\.[A-Za-z]\w*$`)

// Define lets templates call f as salt["inventory.site"](...) or salt.inventory.site(...), if name is
// "inventory.site". It takes the place of Salt's function of that name, also where Salt's compiler makes the pillar.
func (t *Tree) Define(name string, f Function) error {
	if !functionName.MatchString(name) || f == nil {
		return fmt.Errorf("define %q: a template function needs a name such as module.function, and must not be nil", name)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.guests.Load()
	next.functions = map[string]inLane[Function]{}
	maps.Copy(next.functions, t.guests.Load().functions)
	next.functions[name] = newGuest(t, "the function "+name, f)
	t.guests.Store(&next)
	return nil
}

// AddExternal has f add to every pillar, after the files, Salt's own ext_pillar and those that were added before.
func (t *Tree) AddExternal(f External) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.guests.Load()
	next.externals = append(slices.Clip(next.externals), newGuest(t, fmt.Sprint("external pillar ", len(next.externals)+1), f))
	t.guests.Store(&next)
}

// guestError keeps the class that the program has given it.
type guestError struct{ error }

func (e guestError) Unwrap() error { return e.error }

func (g *guests) call(ctx context.Context, r Request, name string, args, kwargs payload.Raw) (payload.Raw, error) {
	return g.functions[name].call(ctx, func(ctx context.Context, f Function) (any, error) { return f(ctx, r, args, kwargs) })
}

// fileExists is the one function of Salt's that needs the roots.
const fileExists = "pillar.file_exists"

// Has implements sls.Functions.
func (c *compilation) Has(name string) bool {
	for defined := range c.guests.functions {
		if module, _, _ := strings.Cut(defined, "."); name == defined || name == module {
			return true
		}
	}
	return name == fileExists && c.site.Replaces("modules", "pillar")+c.site.Replaces("modules", "file") == ""
}

// Call implements sls.Functions.
func (c *compilation) Call(ctx context.Context, name string, a py.Args) (py.Value, error) {
	if c.guests.functions[name].f == nil {
		return c.fileExists(a)
	}
	result, err := c.guests.call(ctx, c.request, name, py.ToRaw(py.NewList(a.Pos...)), py.ToRaw(a.Keywords()))
	return py.FromRaw(result), err
}

func (c *compilation) fileExists(a py.Args) (py.Value, error) {
	p := a.Bind("path", py.Required, "saltenv", nil)
	name := py.NeedText(p[0])
	if !fs.ValidPath(name) {
		return nil, py.Decline("%s of %.200q", fileExists, name)
	}
	for _, env := range c.envs {
		if !py.Truthy(p[1]) || py.Equal(p[1], env.name) {
			if _, info, err := find(env.folders, name); info != nil || err != nil {
				return true, err
			}
		}
	}
	return false, nil
}

// extend merges the results of the externals, and then the request's override again.
func (t *Tree) extend(ctx context.Context, r Request, externals []inLane[External], pillar payload.Raw) (payload.Raw, error) {
	ctx, cancel := t.limit(ctx)
	defer cancel()
	data, faults := py.DictFromRaw(pillar), pillar.Get("_errors")
	add := func(more payload.Raw) error {
		return permanent(py.Try(func() {
			if t.merge(data, py.DictFromRaw(more)); faults != nil {
				data.Set("_errors", py.FromRaw(faults))
			}
			pillar = py.ToRaw(data)
		}))
	}
	for _, external := range externals {
		before := pillar
		more, err := external.call(ctx, func(ctx context.Context, f External) (any, error) { return f(ctx, r, before) })
		if err == nil && !more.IsNil() && more.Kind() != payload.KindMap {
			err = permanent(fmt.Errorf("%s: a pillar is a map or a struct, not %s", external.name, more.Kind()))
		}
		if err == nil {
			err = add(more)
		}
		if err != nil {
			return nil, err
		}
	}
	if r.Override == nil {
		return pillar, nil
	}
	err := add(new(payload.Builder).Copy(r.Override, "_errors").Build())
	return pillar, err
}
