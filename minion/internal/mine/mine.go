// Package mine fills and reads the mine, where minions share data, and has the functions of the module mine.
package mine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/masters"
	"github.com/saltwire/saltwire/minion/internal/pillar"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// minerTime bounds a function that the mine's timer calls, as no job is there to be killed.
const minerTime = 10 * time.Minute

// Mine is a minion's part of the mine. Its methods are safe for concurrent use.
type Mine struct {
	ID string
	// Configured is Salt's mine_functions.
	Configured payload.Map
	Masters    *masters.Set
	Pillars    *pillar.Store
	Functions  *function.Registry
	Host       *guest.Host

	miners sync.Map // a *guest.Lane for each function that the timer calls, by its name in the mine
}

// mining marks the context of a function that the mine calls.
type mining struct{}

// Send stores entries on one master.
func Send(ctx context.Context, l *uplink.Link, q message.MineSend) error {
	stored, err := uplink.Ask(ctx, l, q)
	if err == nil && !stored {
		return masters.Failed(q, stored)
	}
	return err
}

// Get reads what some minions have stored.
func Get(ctx context.Context, from *masters.Set, q message.MineGet) (payload.Raw, error) {
	found, err := masters.Ask(ctx, from, q)
	if err == nil && found.Kind() != payload.KindMap {
		return nil, masters.Failed(q, found)
	}
	return found, err
}

// Change tells all masters of a change, as Salt does. But each master has a timer of its own.
func (m *Mine) Change(ctx context.Context, q message.Request[bool]) error {
	change := func(l *uplink.Link) error {
		if send, ok := q.(message.MineSend); ok {
			return Send(ctx, l, send)
		}
		_, err := uplink.Ask(ctx, l, q) // false says that there was nothing to remove
		return err
	}
	if l := m.Masters.Own(ctx); l != nil && function.ScopeOf(ctx).Job == nil {
		return change(l)
	}
	return m.Masters.Each(ctx, change)
}

// Update is the work of the timer. A blackout that allows mine.update allows the functions of the mine.
func (m *Mine) Update(ctx context.Context) error {
	if err := m.Pillars.CheckBlackout(ctx, "mine.update"); err != nil {
		return err
	}
	_, err := m.updateMine(ctx, mineUpdateArgs{})
	return err
}

type (
	mineUpdateArgs struct {
		Clear         bool
		MineFunctions payload.Raw
	}
	mineGetArgs struct {
		Tgt           payload.Raw `salt:"required"`
		Fun           payload.Raw `salt:"required"`
		TgtType       string      `default:"glob"`
		ExcludeMinion bool
	}
)

// Functions belong to a [Mine].
var Functions = sync.OnceValue(func() function.Table { return function.Ours(functions()) })

func functions() function.Table {
	type sendArgs struct {
		Name string `salt:"required"`
		function.AnyArgs
	}
	type deleteArgs struct {
		Fun string `salt:"required"`
	}
	return function.Table{
		"mine.update": function.Define("Runs the mine_functions, and stores their results in the mine.", (*Mine).updateMine),
		"mine.send": function.Define("Runs a function, and stores its result in the mine.", func(m *Mine, ctx context.Context, a sendArgs) (bool, error) {
			value, err := m.mineValue(ctx, a.Name, a.Args, function.WithoutPrivate(a.Kwargs))
			if err != nil {
				return false, fmt.Errorf("the function of this name or mine_function failed: %w", err)
			}
			return true, m.Change(ctx, message.MineSend{Data: new(payload.Builder).Raw(a.Name, value).Build()})
		}),
		"mine.get": function.Define("Returns what some minions have stored in the mine.", func(m *Mine, ctx context.Context, a mineGetArgs) (payload.Raw, error) {
			found, err := Get(ctx, m.Masters, message.MineGet{Target: message.Target{Expr: a.Tgt, Type: a.TgtType}, Names: a.Fun})
			if err != nil {
				return nil, fmt.Errorf("the mine for this tgt, fun and tgt_type: %w", err)
			}
			if a.ExcludeMinion {
				found = new(payload.Builder).Copy(found, m.ID).Build()
			}
			return found, nil
		}),
		"mine.delete": function.Define("Removes one of this minion's entries from the mine.", func(m *Mine, ctx context.Context, a deleteArgs) (bool, error) {
			return true, m.Change(ctx, message.MineDelete{Name: a.Fun})
		}),
		"mine.flush": function.Define("Removes all of this minion's entries from the mine.", func(m *Mine, ctx context.Context, _ function.None) (bool, error) {
			return true, m.Change(ctx, message.MineFlush{})
		}),
	}
}

// mineFunctions returns the definitions that were given, else those of the configuration over those of the pillar.
func (m *Mine) mineFunctions(ctx context.Context, a mineUpdateArgs) (payload.Raw, error) {
	switch given := a.MineFunctions; {
	case given.Kind() == payload.KindList && given.Truthy():
		var byName payload.Builder
		for name := range given.Items() {
			byName.Entry(name, payload.List())
		}
		return values.Overlay(byName.Build()), nil
	case given.Kind() == payload.KindMap && given.Truthy():
		return given, nil
	case given.Truthy():
		return nil, function.Decline("mine_functions", "want a map or a list, found "+values.Describe(given))
	}
	data := m.Pillars.Get(ctx)
	if err := pillar.Problems(data); err != nil && a.Clear {
		return nil, fmt.Errorf("the mine is not cleared, as its functions are not all known: %w", err)
	}
	defined := data.Get("mine_functions")
	if defined.Truthy() && defined.Kind() != payload.KindMap && len(m.Configured) == 0 {
		return nil, errors.New("mine_functions in the pillar is not a map")
	}
	configured, err := payload.Marshal(m.Configured)
	return values.Overlay(defined, data.Get("master").Get("mine_functions"), configured), err
}

// updateMine stores what it can, and then reports the functions that failed. With no functions its value is nil.
func (m *Mine) updateMine(ctx context.Context, a mineUpdateArgs) (any, error) {
	if ctx.Value(mining{}) != nil {
		return nil, errors.New("the mine cannot call mine.update")
	}
	definitions, err := m.mineFunctions(ctx, a)
	if err != nil || !definitions.Truthy() {
		return nil, err
	}
	var data payload.Builder
	var errs []error
	for key, definition := range definitions.Fields() {
		value, err := m.mineEntry(ctx, pytext.Str(key), definition)
		if err != nil {
			errs = append(errs, fmt.Errorf("an entry of mine_functions failed: %w", err))
			continue
		}
		data.Entry(key, value)
	}
	return true, errors.Join(append(errs, m.Change(ctx, message.MineSend{Data: data.Build(), Clear: a.Clear}))...)
}

// mineEntry runs an entry of mine_functions: a map of keywords, or a list in which all maps hold keywords.
func (m *Mine) mineEntry(ctx context.Context, name string, definition payload.Raw) (payload.Raw, error) {
	items := slices.Collect(definition.Items())
	kwargs := values.Overlay(append(items, definition)...)
	args := slices.DeleteFunc(items, func(item payload.Raw) bool { return item.Kind() == payload.KindMap })
	run := func(ctx context.Context) (payload.Raw, error) { return m.mineValue(ctx, name, args, kwargs) }
	if function.ScopeOf(ctx).Job != nil {
		return run(ctx)
	}
	lane, known := m.miners.Load(name)
	if !known {
		lane, _ = m.miners.LoadOrStore(name, m.Host.Lane(name, len(m.Masters.Links), minerTime))
	}
	return guest.Call(ctx, lane.(*guest.Lane), run)
}

// mineValue runs a function for the mine, and wraps its value in the rule for who may read it.
func (m *Mine) mineValue(ctx context.Context, name string, args []payload.Raw, kwargs payload.Raw) (payload.Raw, error) {
	if fun := kwargs.Get("mine_function"); fun.Truthy() {
		name = pytext.Str(fun)
	}
	// Maps among the arguments hold keywords too, and the first of them counts most.
	var positional []payload.Raw
	keywords := new(payload.Builder).Copy(kwargs, "mine_function", "allow_tgt", "allow_tgt_type").Build()
	for _, arg := range args {
		if keywords = values.Overlay(arg, keywords); arg.Kind() != payload.KindMap {
			positional = append(positional, arg)
		}
	}
	keywords = new(payload.Builder).Copy(keywords, job.KeywordMark).Bool(job.KeywordMark, true).Build()
	o := m.Functions.Call(function.ScopeOf(ctx).Inner().In(context.WithValue(ctx, mining{}, true)), job.Call{Fun: name, Args: payload.List(append(positional, keywords)...)})
	switch {
	case o.Err != nil:
		return nil, fmt.Errorf("%s: %s", name, o.Value)
	case !kwargs.Get("allow_tgt").Truthy():
		return o.Value, nil
	}
	entry := message.GuardedValue{Value: o.Value, Version: payload.AppendInt(nil, 1), Readers: kwargs.Get("allow_tgt")}
	if kind := kwargs.Get("allow_tgt_type"); kind.Truthy() {
		entry.ReadersType = kind
	}
	return message.Encode(entry)
}
