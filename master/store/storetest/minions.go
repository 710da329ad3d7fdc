package storetest

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
)

func entry(key, value string) payload.Raw { return new(payload.Builder).Text(key, value).Build() }

// Minions tests a store of minion data. If it is a [store.MineReader], that must agree with Mine.
func (suite Suite) Minions(t *testing.T, open func(*testing.T) store.Minions) {
	t.Helper()
	run(t, open, map[string]func(*testing.T, store.Minions){
		"each kind is replaced by itself": kindsAreReplaced,
		"entries of a mine are read":      mineEntries,
		"a doubtful commit leaves a whole value": func(t *testing.T, m store.Minions) {
			interrupt(t, func(ctx context.Context, round int) {
				value := entry("round", strconv.Itoa(round))
				_ = m.SaveMine(ctx, "a", value) // it may or may not have been stored
				if check(t, m.SaveMine(t.Context(), "a", value)); !bytes.Equal(got(m.Mine(t.Context(), "a"))(t), value) {
					t.Errorf("round %d is not what the store has", round)
				}
			})
		},
		"a stall is an error": func(t *testing.T, m store.Minions) {
			check(t, errors.Join(m.SaveData(t.Context(), "a", entry("v", "g"), entry("v", "p")), m.SaveMine(t.Context(), "a", entry("v", "m"))))
			read := func(f func(context.Context, string) (payload.Raw, error)) func(context.Context) (bool, error) {
				return func(ctx context.Context) (bool, error) { value, err := f(ctx, "a"); return value != nil, err }
			}
			suite.stalled(t, map[string]func(context.Context) (bool, error){
				"Grains": read(m.Grains), "Pillar": read(m.Pillar), "Mine": read(m.Mine),
				"SaveMine": func(ctx context.Context) (bool, error) { return false, m.SaveMine(ctx, "a", entry("v", "new")) },
			})
		},
	})
}

func kindsAreReplaced(t *testing.T, s store.Minions) {
	ctx := t.Context()
	want := func(after, id, values string) {
		t.Helper()
		var found []string
		for _, value := range []payload.Raw{got(s.Grains(ctx, id))(t), got(s.Pillar(ctx, id))(t), got(s.Mine(ctx, id))(t)} {
			text, _ := value.Get("v").Text()
			found = append(found, text)
		}
		if strings.Join(found, ",") != values {
			t.Errorf("after %s, the grains, pillar and mine of %s are %q, want %s", after, id, found, values)
		}
	}
	want("nothing", "a", ",,")
	for _, id := range []string{"a", "a.b"} {
		grains := entry("v", "g1")
		check(t, errors.Join(s.SaveData(ctx, id, grains, entry("v", "p1")), s.SaveMine(ctx, id, entry("v", "m"))))
		clear(grains) // the store must not keep its caller's memory
	}
	want("saving", "a", "g1,p1,m")
	check(t, errors.Join(s.SaveData(ctx, "a", entry("v", "g2"), nil), s.SaveMine(ctx, "a", nil)))
	want("new grains and no mine", "a", "g2,p1,")
	check(t, errors.Join(s.Delete(ctx, "a"), s.Delete(ctx, "unknown")))
	want("Delete", "a", ",,")
	want("another's Delete", "a.b", "g1,p1,m")
}

func mineEntries(t *testing.T, s store.Minions) {
	for _, ip := range []string{"10.0.0.1", "10.0.0.2"} {
		check(t, s.SaveMine(t.Context(), "a", new(payload.Builder).Text("large", strings.Repeat("x", 1<<20)).Text("ip", ip).Build()))
		values := got(store.MineEntries(t.Context(), s, "a", []string{"ip", "none"}))(t)
		if len(values) != 2 || values[0].String() != strconv.Quote(ip) || values[1] != nil {
			t.Errorf("got %.60s, want %s and nil", values, ip)
		}
	}
}
