// Package keywheel has the wheel functions key.*, which do what salt-key does.
package keywheel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/hashtype"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/master/internal/fleet"
	"github.com/saltwire/saltwire/master/internal/function"
	"github.com/saltwire/saltwire/payload"
)

// keyLists has ids by the name of their folder in Salt's pki_dir.
type keyLists map[string][]string

func keyFolders() map[string]auth.KeyState {
	return map[string]auth.KeyState{
		"minions": auth.Accepted, "minions_pre": auth.Pending, "minions_rejected": auth.Rejected, "minions_denied": auth.Denied,
	}
}

// matchArgs selects keys by globs, or by a map in the form of keyLists.
type matchArgs struct {
	Match payload.Raw `json:"match" salt:"required"`
}

type acceptArgs struct {
	matchArgs
	Rejected bool `json:"include_rejected"`
	Denied   bool `json:"include_denied"`
}

type rejectArgs struct {
	matchArgs
	Accepted bool `json:"include_accepted"`
	Denied   bool `json:"include_denied"`
}

type hashArgs struct {
	HashType string `json:"hash_type"`
}

type fingerArgs struct {
	matchArgs
	hashArgs
}

type generateArgs struct {
	ID    string `json:"id_"`
	Bits  int    `json:"keysize"`
	Force bool   `json:"force"`
}

type keyPair struct {
	Private string `json:"priv,omitempty"`
	Public  string `json:"pub,omitempty"`
}

// Master is what the functions need of their master.
type Master interface {
	Keys() *auth.Keys
	PublicKey() *crypt.PublicKey
	Rotate(context.Context) error
}

type wheel struct{ Master }

// Add adds the functions. Fingerprints use hashType unless the caller names another.
func Add(table *function.Table, master Master, hashType string) {
	m := wheel{master}
	for _, form := range []string{"", "_dict"} {
		function.Add(table, "key.accept"+form, func(ctx context.Context, a acceptArgs) (keyLists, error) {
			from := map[auth.KeyState]bool{auth.Pending: true, auth.Rejected: a.Rejected, auth.Denied: a.Denied}
			return m.changeKeys(ctx, a.Match, from, m.Keys().Accept)
		})
		function.Add(table, "key.reject"+form, func(ctx context.Context, a rejectArgs) (keyLists, error) {
			from := map[auth.KeyState]bool{auth.Pending: true, auth.Accepted: a.Accepted, auth.Denied: a.Denied}
			return m.changeKeys(ctx, a.Match, from, m.Keys().Reject)
		})
		function.Add(table, "key.delete"+form, func(ctx context.Context, a matchArgs) (keyLists, error) {
			from := map[auth.KeyState]bool{auth.Pending: true, auth.Accepted: true, auth.Rejected: true, auth.Denied: true}
			return m.changeKeys(ctx, a.Match, from, m.Keys().Delete)
		})
	}
	for _, name := range []string{"key.glob_match", "key.name_match"} {
		function.Add(table, name, func(ctx context.Context, a matchArgs) (keyLists, error) { return m.matchKeys(ctx, a.Match) })
	}
	for _, name := range []string{"key.print", "key.key_str"} {
		function.Add(table, name, func(ctx context.Context, a matchArgs) (map[string]map[string]string, error) {
			return m.showKeys(ctx, a.Match, (*crypt.PublicKey).PEM)
		})
	}
	function.Add(table, "key.list_all", func(ctx context.Context, _ struct{}) (keyLists, error) { return m.listKeys(ctx, "all") })
	function.Add(table, "key.list", func(ctx context.Context, a matchArgs) (keyLists, error) {
		kind, _ := a.Match.Text()
		return m.listKeys(ctx, kind)
	})
	function.Add(table, "key.finger", func(ctx context.Context, a fingerArgs) (map[string]map[string]string, error) {
		hash, err := hashtype.Parse(cmp.Or(a.HashType, hashType))
		if err != nil {
			return nil, err
		}
		return m.showKeys(ctx, a.Match, func(key *crypt.PublicKey) string { return key.Fingerprint(hash) })
	})
	function.Add(table, "key.finger_master", func(_ context.Context, a hashArgs) (map[string]map[string]string, error) {
		hash, err := hashtype.Parse(cmp.Or(a.HashType, hashType))
		if err != nil {
			return nil, err
		}
		return map[string]map[string]string{"local": {"master.pub": m.PublicKey().Fingerprint(hash)}}, nil
	})
	function.Add(table, "key.master_key_str", func(context.Context, struct{}) (map[string]map[string]string, error) {
		return map[string]map[string]string{"local": {"master.pub": m.PublicKey().PEM() + "\n"}}, nil
	})
	function.Add(table, "key.gen", func(_ context.Context, a generateArgs) (keyPair, error) {
		pair, _, err := m.generateKey(a.Bits)
		return pair, err
	})
	function.Add(table, "key.rotate", func(ctx context.Context, _ struct{}) (bool, error) { return true, m.Rotate(ctx) })
	function.Add(table, "key.gen_accept", m.generateAccepted)
}

func (m wheel) listKeys(ctx context.Context, kind string) (keyLists, error) {
	lists := keyLists{}
	for folder, state := range keyFolders() {
		aliases := []string{"all", string(state)[:3]}
		if state == auth.Pending {
			aliases = append(aliases, "pre", "un")
		}
		if slices.ContainsFunc(aliases, func(alias string) bool { return strings.HasPrefix(kind, alias) }) {
			ids, err := m.Keys().List(ctx, state)
			if err != nil {
				return nil, err
			}
			lists[folder] = append([]string{}, ids...)
		}
	}
	if len(lists) == 0 {
		return nil, fmt.Errorf("%.80q is none of all, accepted, unaccepted, rejected and denied", kind)
	} else if len(lists) > 1 {
		lists["local"] = []string{"master.pem", "master.pub"}
	}
	return lists, nil
}

// matchKeys returns the keys that globs match, or that a map lists by their folders.
func (m wheel) matchKeys(ctx context.Context, selection payload.Raw) (keyLists, error) {
	if selection.Kind() == payload.KindInt {
		selection = payload.Text(selection.String())
	}
	globs := strings.Split(strings.Join(selection.Strings(), ","), ",")
	lists := keyLists{}
	for folder, state := range keyFolders() {
		ids, err := m.Keys().List(ctx, state)
		if err != nil {
			return nil, err
		}
		if selection.Kind() == payload.KindMap {
			listed := selection.Get(folder).Strings()
			ids = fleet.Without(listed, slices.Sorted(slices.Values(fleet.Without(listed, ids))))
		} else {
			ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
				return !slices.ContainsFunc(globs, func(glob string) bool { return match.Glob(glob, id) })
			})
		}
		if len(ids) > 0 {
			lists[folder] = ids
		}
	}
	return lists, nil
}

// changeKeys applies a change to the selected keys in some states, and returns where their ids are afterwards.
func (m wheel) changeKeys(ctx context.Context, selection payload.Raw, from map[auth.KeyState]bool,
	change func(ctx context.Context, id string, from ...auth.KeyState) error,
) (keyLists, error) {
	lists, err := m.matchKeys(ctx, selection)
	if err != nil {
		return nil, err
	} else if len(lists) == 0 {
		return nil, fmt.Errorf("no key matches %.200s", selection)
	}
	var all []string
	for _, folder := range []string{"minions", "minions_pre", "minions_rejected", "minions_denied"} {
		state := keyFolders()[folder]
		for _, id := range lists[folder] {
			if all = append(all, id); from[state] {
				err = errors.Join(err, change(ctx, id, state))
			}
		}
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(all)
	var anywhere payload.Builder
	for folder := range keyFolders() {
		anywhere.Raw(folder, payload.Texts(slices.Compact(slices.Clone(all))))
	}
	return m.matchKeys(ctx, anywhere.Build())
}

func (m wheel) showKeys(ctx context.Context, selection payload.Raw, show func(*crypt.PublicKey) string) (map[string]map[string]string, error) {
	lists, err := m.matchKeys(ctx, selection)
	shown := map[string]map[string]string{}
	for folder, ids := range lists {
		shown[folder] = map[string]string{}
		for _, id := range ids {
			key, err := m.Keys().Get(ctx, keyFolders()[folder], id)
			if err != nil {
				return nil, err
			}
			shown[folder][id] = show(key)
		}
	}
	return shown, err
}

func (m wheel) generateKey(bits int) (keyPair, *crypt.PublicKey, error) {
	if bits > 8192 {
		return keyPair{}, nil, errors.New("keysize is at most 8192")
	}
	key, err := crypt.GenerateKey(crypt.Suite{Key: m.PublicKey().Type(), Bits: max(bits, 2048)})
	if err != nil {
		return keyPair{}, nil, err
	}
	private, err := key.PEM("")
	return keyPair{string(private), key.Public().PEM() + "\n"}, key.Public(), err
}

// generateAccepted returns no pair for an id that has a key, as Salt does.
func (m wheel) generateAccepted(ctx context.Context, a generateArgs) (keyPair, error) {
	for _, state := range []auth.KeyState{auth.Pending, auth.Accepted, auth.Rejected} {
		if _, err := m.Keys().Get(ctx, state, a.ID); !a.Force && !errors.Is(err, auth.ErrNoKey) {
			return keyPair{}, err
		}
	}
	pair, public, err := m.generateKey(a.Bits)
	if err != nil {
		return keyPair{}, err
	}
	return pair, m.Keys().Seed(ctx, a.ID, public)
}
