package minion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// minerTime bounds a function that the mine's timer calls, as no job is there to be killed.
const minerTime = 10 * time.Minute

// MineSend stores a value in the master's mine, where other minions can read it.
func (m *Minion) MineSend(ctx context.Context, name string, value any) error {
	raw, err := payload.Marshal(value)
	if err != nil {
		return err
	}
	l, err := m.master(ctx)
	if err != nil {
		return err
	}
	return changeMine(ctx, l, "_mine", mineFields(new(payload.Builder).Raw(name, raw).Build(), false))
}

// MineGet returns what the targeted minions have stored under a name, by id.
func MineGet[T any](ctx context.Context, m *Minion, minions target.Target, name string) (values map[string]T, err error) {
	fields, err := targetFields(minions)
	if err != nil {
		return nil, err
	}
	reply, err := m.askFor(ctx, payload.KindMap, "_mine_get", fields.Text("fun", name))
	if err == nil {
		err = reply.Decode(&values)
	}
	return values, err
}

func targetFields(t target.Target) (*payload.Builder, error) {
	if t.Delimiter != "" && t.Delimiter != target.DefaultDelimiter {
		return nil, errors.New("a minion cannot send a target's delimiter; use a compound target such as G|@a|b")
	}
	return new(payload.Builder).Raw("tgt", t.Raw()).Text("tgt_type", string(cmp.Or(t.Type, target.TypeGlob))), nil
}

func mineFields(data payload.Raw, replaceAll bool) payload.Raw {
	return new(payload.Builder).Raw("data", data).Bool("clear", replaceAll).Build()
}

// changeMine takes false for an answer to a removal, where it says that there was nothing to remove.
func changeMine(ctx context.Context, l *uplink.Link, cmd string, fields payload.Raw) error {
	reply, err := l.Ask(ctx, cmd, new(payload.Builder).Copy(fields))
	if err == nil && !isTrue(reply) && (cmd == "_mine" || reply.Kind() != payload.KindBool && !reply.IsNil()) {
		return failedOnMaster(cmd, reply)
	}
	return err
}

// changeMines tells all masters of a job's change, as Salt does. Each master has a timer of its own.
func (m *Minion) changeMines(ctx context.Context, cmd string, fields payload.Raw) error {
	if s := scopeOf(ctx); s.minion == m && s.job == nil {
		return changeMine(ctx, s.link, cmd, fields)
	}
	return m.withEachMaster(ctx, func(l *uplink.Link) error { return changeMine(ctx, l, cmd, fields) })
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

func mineModule() map[string]*function {
	type sendArgs struct {
		Name string `salt:"required"`
		anyArgs
	}
	type deleteArgs struct {
		Fun string `salt:"required"`
	}
	return map[string]*function{
		"mine.update": define("Runs the mine_functions, and stores their results in the mine.", (*Minion).updateMine),
		"mine.send": define("Runs a function, and stores its result in the mine.", func(m *Minion, ctx context.Context, a sendArgs) (bool, error) {
			value, err := m.mineValue(ctx, a.Name, a.Args, withoutPrivate(a.Kwargs))
			if err != nil {
				return false, fmt.Errorf("the function of this name or mine_function failed: %w", err)
			}
			return true, m.changeMines(ctx, "_mine", mineFields(new(payload.Builder).Raw(a.Name, value).Build(), false))
		}),
		"mine.get": define("Returns what some minions have stored in the mine.", func(m *Minion, ctx context.Context, a mineGetArgs) (payload.Raw, error) {
			found, err := m.askFor(ctx, payload.KindMap, "_mine_get", new(payload.Builder).Raw("tgt", a.Tgt).Raw("fun", a.Fun).Text("tgt_type", a.TgtType))
			if err != nil {
				return nil, fmt.Errorf("the mine for this tgt, fun and tgt_type: %w", err)
			}
			if a.ExcludeMinion {
				found = new(payload.Builder).Copy(found, m.cfg.ID).Build()
			}
			return found, nil
		}),
		"mine.delete": define("Removes one of this minion's entries from the mine.", func(m *Minion, ctx context.Context, a deleteArgs) (bool, error) {
			return true, m.changeMines(ctx, "_mine_delete", new(payload.Builder).Text("fun", a.Fun).Build())
		}),
		"mine.flush": define("Removes all of this minion's entries from the mine.", func(m *Minion, ctx context.Context, _ none) (bool, error) {
			return true, m.changeMines(ctx, "_mine_flush", nil)
		}),
	}
}

// mineFunctions returns the definitions that were given, else those of the configuration over those of the pillar.
func (m *Minion) mineFunctions(ctx context.Context, a mineUpdateArgs) (payload.Raw, error) {
	switch given := a.MineFunctions; {
	case given.Kind() == payload.KindList && given.Truthy():
		var byName payload.Builder
		for name := range given.Items() {
			byName.Entry(name, payload.List())
		}
		return overlay(byName.Build()), nil
	case given.Kind() == payload.KindMap && given.Truthy():
		return given, nil
	case given.Truthy():
		return nil, decline("mine_functions", "want a map or a list, found "+describe(given))
	}
	pillar := m.Pillar(ctx)
	if err := problemsIn(pillar); err != nil && a.Clear {
		return nil, fmt.Errorf("the mine is not cleared, as its functions are not all known: %w", err)
	}
	defined := pillar.Get("mine_functions")
	if defined.Truthy() && defined.Kind() != payload.KindMap && len(m.cfg.Mine.Functions) == 0 {
		return nil, errors.New("mine_functions in the pillar is not a map")
	}
	configured, err := payload.Marshal(m.cfg.Mine.Functions)
	return overlay(defined, pillar.Get("master").Get("mine_functions"), configured), err
}

// updateMine stores what it can, and then reports the functions that failed. With no functions its value is nil.
func (m *Minion) updateMine(ctx context.Context, a mineUpdateArgs) (any, error) {
	if scopeOf(ctx).mining {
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
	return true, errors.Join(append(errs, m.changeMines(ctx, "_mine", mineFields(data.Build(), a.Clear)))...)
}

// mineEntry runs an entry of mine_functions: a map of keywords, or a list in which all maps hold keywords.
func (m *Minion) mineEntry(ctx context.Context, name string, definition payload.Raw) (payload.Raw, error) {
	items := slices.Collect(definition.Items())
	kwargs := overlay(append(items, definition)...)
	args := slices.DeleteFunc(items, func(item payload.Raw) bool { return item.Kind() == payload.KindMap })
	run := func(ctx context.Context) (payload.Raw, error) { return m.mineValue(ctx, name, args, kwargs) }
	if _, inJob := JobOf(ctx); inJob {
		return run(ctx)
	}
	m.mu.Lock()
	if _, known := m.miners[name]; !known {
		m.miners[name] = m.newGuest(name, len(m.links))
	}
	miner := m.miners[name]
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, minerTime)
	defer cancel()
	return visit(ctx, miner, run, nil)
}

// mineValue runs a function for the mine, and wraps its value in the rule for who may read it.
func (m *Minion) mineValue(ctx context.Context, name string, args []payload.Raw, kwargs payload.Raw) (payload.Raw, error) {
	if fun := kwargs.Get("mine_function"); fun.Truthy() {
		name = pytext.Str(fun)
	}
	// Maps among the arguments hold keywords too, and the first of them counts most.
	var positional []payload.Raw
	keywords := new(payload.Builder).Copy(kwargs, "mine_function", "allow_tgt", "allow_tgt_type").Build()
	for _, arg := range args {
		if keywords = overlay(arg, keywords); arg.Kind() != payload.KindMap {
			positional = append(positional, arg)
		}
	}
	keywords = new(payload.Builder).Copy(keywords, keywordMark).Bool(keywordMark, true).Build()
	s := scopeOf(ctx)
	s.mining = true
	o := m.call(context.WithValue(ctx, scopeKey{}, s), job.Call{Fun: name, Args: payload.List(append(positional, keywords)...)})
	switch {
	case o.raised:
		return nil, fmt.Errorf("%s: %s", name, o.value)
	case !kwargs.Get("allow_tgt").Truthy():
		return o.value, nil
	}
	entry := new(payload.Builder).Raw("__data__", o.value).Int("__saltmine_acl__", 1).Raw("allow_tgt", kwargs.Get("allow_tgt"))
	if kind := kwargs.Get("allow_tgt_type"); kind.Truthy() {
		entry.Raw("allow_tgt_type", kind)
	}
	return entry.Build(), nil
}
