//go:build salt

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
)

// ruleCase is one of a master's access rules, and something that a minion or an operator then asks.
type ruleCase struct {
	Option string
	Rules  payload.Raw
	Who    string
	Fun    string
	Tgt    string
	Kind   string `json:"tgt_type"`
	// stricter says that the case has something that we refuse on purpose.
	stricter bool
	text     string
}

func (d dice) ruleCase(t *testing.T) ruleCase {
	c := ruleCase{
		Option: d.of("peer", "peer", "peer_run", "mine_get", "allow_tgt", "publisher_acl", "external_auth"),
		Who:    d.of("web1", "web1", "web1-b", "db1", "new"), Fun: d.of("test.ping", "test.ping", "test.pingx", "test.pingx", "publish.publish"),
	}
	c.Kind, c.Tgt, _ = strings.Cut(d.of("glob *", "glob web*", "glob db1", "list web1,db1", "grain role:web", "pillar pw:secret", "pillar pw:sec*",
		"pillar_pcre pw:s", "compound I@pw:secret", "compound J@pw:s", "compound web* and not G@role:db"), " ")
	names := func() string {
		return d.of("web1", "web1", "'web.*'", "'.*'", "web", "'web*'", "'*'", "'web1|db1'", "db1")
	}
	entry := func() string {
		return d.of("test.ping", "'.*'", "'test.ping$'", "pkg", "{'web*': [test.ping]}", "{'G@role:web': ['.*']}", "{'*': }", "{'*': []}", "{'*': [{test.ping: }]}")
	}
	switch c.Option {
	case "peer_run":
		c.Fun, entry = "jobs.list_jobs", func() string {
			return d.of("jobs.list", "'.*'", "'jobs.list$'", "'@jobs'", "{'@jobs': [list]}", "{'@runner': }", "manage")
		}
	case "mine_get":
		entry = func() string { return d.of("test.ping", "'test.ping$'", "'.*'", "''", "ping") }
	}
	rules := "{" + strings.Join(slices.CompactFunc(slices.Sorted(slices.Values(d.some(2, func() string {
		return names() + ": " + d.of("["+entry()+"]", "["+entry()+"]", "["+entry()+", "+entry()+"]", "["+entry()+"]", "", "[]", d.of("test.ping", "[]"))
	}))), func(a, b string) bool { return strings.Split(a, ":")[0] == strings.Split(b, ":")[0] }), ", ") + "}"
	if d.oneIn(10) {
		rules = d.of("", "{}", "[]", "false", "''")
	}
	if c.Option == "allow_tgt" {
		rules = "{" + d.of("allow_tgt: 'web*'", "allow_tgt: 'not G@role:db'", "allow_tgt: 'role:web'", "allow_tgt: [web1]", "allow_tgt: ", "allow_tgt: ''", "other: 1") +
			d.of("", ", allow_tgt_type: compound", ", allow_tgt_type: grain", ", allow_tgt_type: list", ", allow_tgt_type: Glob", ", allow_tgt_type: ", ", allow_tgt_type: ''") + "}"
	}
	c.text = c.Option + ": " + rules
	if c.Option == "external_auth" {
		c.text = "external_auth: {auto: " + rules + "}"
	}
	document, err := saltyaml.Load([]byte(c.text))
	if err != nil {
		t.Fatal(err)
	}
	c.Rules = packed(t, document).Get(c.Option)
	// A list of globs, which only Salt 3008 reads; a pattern for pillar values; and a verdict that needs the data of a minion that has sent none.
	// For an operator's name Salt also anchors only the ends of "a|b".
	c.stricter = c.Option == "publisher_acl" && c.Who == "web1-b" && strings.Contains(rules, "web1|db1") ||
		rules == "{allow_tgt: [web1]}" || c.Option == "peer" && (strings.Contains(c.Tgt, "sec*") || strings.HasSuffix(c.Tgt, "pw:s")) ||
		c.Option == "allow_tgt" && c.Who == "new" || strings.Contains(rules, "{'web*'") && strings.Contains(c.Tgt, ":") || strings.Contains(rules, "G@role:web")
	return c
}

const saltsDecision = `
import copy, salt.auth, salt.config, salt.daemons.masterapi as api, salt.runner, salt.utils.master, salt.utils.minions
base = salt.config.master_config(%q)
check = salt.utils.minions.CkMinions(base)
class Mine:
    def fetch(self, bank, minion):
        return self.data if minion == "db1" else None
class Runner:
    def __init__(self, opts): pass
    def run(self): return True
salt.runner.Runner = Runner
def answer(c):
    funcs = api.RemoteFuncs.__new__(api.RemoteFuncs)
    funcs.opts, funcs.ckminions, funcs.cache = dict(base, **{c["option"]: c["rules"]}), check, Mine()
    load = {"id": c["who"], "fun": c["fun"], "arg": [], "ret": "", "tgt": c["tgt"], "tgt_type": c["tgt_type"]}
    if c["option"] == "peer":
        return bool(funcs._RemoteFuncs__verify_minion_publish(load))
    if c["option"] == "peer_run":
        return bool(funcs.minion_runner(load))
    if c["option"] in ("mine_get", "allow_tgt"):
        guard = dict(c["rules"], __saltmine_acl__=1, __data__=1) if c["option"] == "allow_tgt" else 1
        funcs.cache.data = {c["fun"]: guard}
        return bool(funcs._mine_get(dict(load, tgt="db1", tgt_type="glob")))
    if c["option"] == "publisher_acl":
        acl = salt.utils.master.get_values_of_matching_keys(c["rules"], c["who"])
    else:
        acl = check.fill_auth_list(c["rules"]["auto"], c["who"], [])
    return bool(check.auth_check(acl, c["fun"], [], c["tgt"], c["tgt_type"]))
`

// ruleFleet has three minions with data, and one that has never sent any.
func ruleFleet(t *testing.T, keys auth.KeyStore, data store.Minions, key *crypt.PublicKey) {
	for id, role := range map[string]string{"web1": "web", "web1-b": "web", "db1": "db", "new": ""} {
		err := keys.Put(t.Context(), auth.Accepted, id, key)
		if role != "" && err == nil {
			err = data.SaveData(t.Context(), id, packed(t, map[string]string{"role": role}), packed(t, map[string]string{"pw": map[string]string{"db": "secret"}[role]}))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// ourDecision reads the case's option from a file, and asks a master that has it. The error is that of the file.
func ourDecision(t *testing.T, c ruleCase, key *crypt.PrivateKey) (bool, error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dir, data, keys := t.TempDir(), new(store.MemoryMinions), new(auth.MemoryKeys)
	saltlab.WriteFiles(t, dir, map[string]string{"master": "root_dir: " + dir + "\n" + c.text})
	loaded, err := master.LoadConfig(dir, nil)
	if err != nil {
		return false, err
	}
	ruleFleet(t, keys, data, key.Public())
	entry := packed(t, 1)
	if c.Option == "allow_tgt" {
		entry = new(payload.Builder).Copy(c.Rules).Int("__saltmine_acl__", 1).Int("__data__", 1).Build()
	}
	check(t, data.SaveMine(ctx, "db1", new(payload.Builder).Raw(c.Fun, entry).Build()))
	acls := loaded.Operators.PublisherACL
	if _, named := acls[c.Who]; !named && c.Option == "publisher_acl" {
		acls[c.Who] = eauth.ACL{} // so that the user has a key
	}
	operators := eauth.Config{Backends: loaded.Operators.Backends, PublisherACL: acls, KeyDir: dir, KeysForUnknownUsers: true, FailureDelay: -1}
	m, err := master.New(master.Config{
		Key: key, Endpoints: []master.Endpoint{master.Loopback(tcp.Protocol())}, Minions: loaded.Minions, Operators: operators, Stores: master.Stores{Keys: keys, Minions: data},
	})
	if err != nil {
		return false, err
	}
	defer m.Close()
	go m.Run(ctx) //nolint:errcheck // Close waits for it
	tgt := target.Target{Type: target.Type(c.Kind), Expr: c.Tgt}
	if c.Option == "publisher_acl" || c.Option == "external_auth" {
		who := job.Credentials{Eauth: "auto", User: c.Who}
		if secret, err := os.ReadFile(filepath.Join(dir, "."+c.Who+"_key")); err == nil && c.Option == "publisher_acl" {
			who = job.Credentials{User: c.Who, Key: string(secret)}
		}
		_, err := m.Publish(ctx, job.Request{Target: tgt, Fun: c.Fun, Auth: &who})
		return err == nil || errors.Is(err, job.ErrNoMatch), nil
	}
	identity, err := auth.NewIdentity(auth.IdentityConfig{ID: c.Who, Key: key})
	check(t, err)
	minion, err := channel.NewClient(channel.ClientConfig{Addr: m.Addr(), Identity: identity, Transport: transport.ClientConfig{Protocol: tcp.Protocol()}})
	check(t, err)
	defer minion.Close()
	cmd := map[string]string{"peer": "minion_pub", "peer_run": "minion_runner"}[c.Option]
	if cmd == "" {
		cmd, c.Tgt, c.Kind = "_mine_get", "db1", "glob"
	}
	master.HandleRunner(m, "jobs.list_jobs", func(context.Context, struct{}) (bool, error) { return true, nil })
	reply, err := minion.Do(ctx, cmd, packed(t, map[string]any{"fun": c.Fun, "arg": []any{}, "tgt": c.Tgt, "tgt_type": c.Kind}))
	check(t, err)
	return reply.Truthy(), nil
}

func TestAccessRulesGrantNoMoreThanSalts(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, nil)
	key, err := crypt.GenerateKey(crypt.Suite{Key: crypt.Ed25519})
	check(t, err)
	keys, err := auth.OpenDiskKeys(lab.PKIDir)
	check(t, err)
	defer keys.Close()
	ruleFleet(t, keys, store.NewDiskMinions(lab.CacheDir, store.Layout3008), key.Public())
	cases, granted := generate(500, func(d dice) ruleCase { return d.ruleCase(t) }), map[string]int{}
	for i, salt := range askSalt(t, saltlab.Latest, fmt.Sprintf(saltsDecision, filepath.Join(lab.Dir, "master")), cases) {
		c := cases[i]
		ours, refused := ourDecision(t, c, key)
		if ours && !salt.Truthy() || !ours && salt.Truthy() && !c.stricter && refused == nil {
			t.Errorf("%s; %s asks %s of %s %q: we grant it: %v, Salt: %s", c.text, c.Who, c.Fun, c.Kind, c.Tgt, ours, salt)
		} else if ours {
			granted[c.Option]++
		}
	}
	if t.Logf("granted by both: %v", granted); len(granted) != 6 {
		t.Error("some rule never granted anything")
	}
}
