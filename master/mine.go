package master

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// maxMine bounds one minion's mine, in bytes.
const maxMine = 64 << 20

// serveMineChange answers _mine, _mine_delete and _mine_flush.
func (m *Master) serveMineChange(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	if m.cfg.Stores.NoMine {
		return payload.Bool(true), nil
	}
	if err := m.catchUp(ctx); err != nil {
		return nil, err
	}
	lock, minions := m.mineLocks.of(r.Minion), m.cfg.Stores.Minions
	lock.Lock()
	defer lock.Unlock()
	var old payload.Raw
	if !r.Load.Get("clear").Truthy() {
		var err error
		if old, err = minions.Mine(ctx, r.Minion); err != nil && r.Cmd != "_mine_flush" {
			return nil, err
		}
	}
	var mine payload.Raw
	switch data := r.Load.Get("data"); {
	case r.Cmd == "_mine_flush":
		return payload.Bool(old != nil), minions.SaveMine(ctx, r.Minion, nil)
	case r.Cmd == "_mine_delete":
		mine = new(payload.Builder).Copy(old, r.Load.Get("fun").Strings()...).Build()
	case data.Kind() != payload.KindMap:
		return payload.Bool(false), nil
	default:
		mine = overlay(old, data)
	}
	if len(mine) > maxMine {
		m.log.WarnContext(ctx, "mine refused", "minion", r.Minion, "error", fmt.Sprintf("it would exceed %d bytes", maxMine))
		return payload.Bool(false), nil
	}
	return payload.Bool(true), minions.SaveMine(ctx, r.Minion, mine)
}

// overlay returns the entries of top, and those of base that top lacks.
func overlay(base, top payload.Raw) payload.Raw {
	replaced := map[string]bool{}
	for key := range top.Fields() {
		replaced[string(payload.Normalize(key))] = true
	}
	var merged payload.Builder
	for key, value := range base.Fields() {
		if !replaced[string(payload.Normalize(key))] {
			merged.Entry(key, value)
		}
	}
	return merged.Copy(top).Build()
}

func (m *Master) serveMineGet(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	fun := r.Load.Get("fun")
	names := fun.Strings()
	if text, ok := fun.Text(); ok {
		names = strings.Split(text, ",")
	}
	slices.Sort(names)
	names = slices.Compact(names)
	byName := fun.Kind() == payload.KindList || len(names) > 1
	names = slices.DeleteFunc(names, func(name string) bool { return !m.mayReadMine(r.Minion, name) })

	matcher, err := m.compileTarget(r.Load.Get("tgt"), r.Load.Get("tgt_type"), target.CompileExact)
	if err != nil || len(names) == 0 {
		return emptyMap(), nil
	}
	fleet, err := m.currentFleet(ctx)
	if err != nil {
		return nil, err
	}
	reader := mineReader{m: m, verdicts: map[string]bool{}}
	reader.minion = target.Minion{ID: r.Minion, Grains: fleet.Grains(r.Minion), Pillar: fleet.Pillar(r.Minion)}
	found := make([]payload.Builder, len(names))
	minions, _ := matcher.Expect(fleet)
	for _, id := range minions {
		mine, err := m.cfg.Stores.Minions.Mine(ctx, id)
		if err != nil { // a list that lacks a member would end up in configuration files
			return nil, err
		}
		for key, value := range mine.Fields() {
			name, _ := key.Text()
			if i, wanted := slices.BinarySearch(names, name); wanted {
				found[i].Optional(id, reader.unwrap(value))
			}
		}
	}
	if !byName {
		return found[0].Build(), nil
	}
	var all payload.Builder
	for i, name := range names {
		if values := found[i].Build(); values.Len() > 0 {
			all.Raw(name, values)
		}
	}
	return all.Build(), nil
}

func (m *Master) compileTarget(tgt, kind payload.Raw, compile func(target.Target, target.Nodegroups) (*target.Matcher, error)) (*target.Matcher, error) {
	name, _ := kind.Text()
	t, err := target.Parse(tgt, strings.ToLower(name), "")
	if err != nil {
		return nil, err
	}
	return compile(t, m.cfg.Nodegroups)
}

// mineReader applies the rules that minions attach to their own values.
type mineReader struct {
	m        *Master
	minion   target.Minion
	verdicts map[string]bool
}

// unwrap returns the value of an entry, or nil if the reader may not see it.
func (r mineReader) unwrap(entry payload.Raw) payload.Raw {
	if entry.Get("__saltmine_acl__") == nil {
		return entry
	}
	if tgt, kind := entry.Get("allow_tgt"), entry.Get("allow_tgt_type"); tgt != nil {
		rule := string(tgt) + string(kind)
		allowed, known := r.verdicts[rule]
		if !known {
			matcher, err := r.m.compileTarget(tgt, kind, target.Compile)
			allowed = err == nil && matcher.Match(r.minion)
			r.verdicts[rule] = allowed
		}
		if !allowed {
			return nil
		}
	}
	return entry.Get("__data__")
}
