//go:build salt

package interop

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
)

// allTransports configures a master to serve tcp and ws beside zeromq, and returns each one's minion options.
func allTransports(t *testing.T, lab *saltlab.Master) map[string]saltlab.Options {
	more, links := saltlab.Options{}, map[string]saltlab.Options{"zeromq": {}}
	for _, name := range []string{"tcp", "ws"} {
		request, publish := saltlab.FreePort(t), saltlab.FreePort(t)
		more[name] = saltlab.Options{"ret_port": request, "publish_port": publish}
		links[name] = saltlab.Options{"transport": name, "master_port": request, "publish_port": publish}
	}
	lab.Configure(saltlab.Options{"transport_opts": more})
	return links
}

func TestMasterServesEveryReleaseOnEveryTransport(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, nil)
	nodes := map[string]*saltlab.Node{}
	for name, link := range allTransports(t, lab) {
		for _, release := range saltlab.Supported() {
			if name != "ws" || release != saltlab.V3006 {
				id := name + "-" + release[:4]
				nodes[id] = lab.NewMinion(release, id, link)
			}
		}
	}
	ids := slices.Sorted(maps.Keys(nodes))
	// A program of its own, so that it can be killed.
	lab.Program = saltlab.Build(t, "github.com/saltwire/saltwire/examples/master")
	lab.Start()
	startAll(slices.Collect(maps.Values(nodes))...)
	lab.AwaitMinions(ids...)
	var answers map[string]bool
	lab.RunJSON(&answers, "salt", "*", "test.ping", "--static", "-t", "60")
	if got := slices.Sorted(maps.Keys(answers)); !slices.Equal(got, ids) {
		t.Fatalf("answers from %v, want %v", got, ids)
	}
	backup := filepath.Join(saltlab.TempDir(t), "cache")
	saltlab.Exec(t, "", "cp", "-a", lab.CacheDir, backup)
	lab.Run("salt", "*", "test.sleep", "2", "--async")
	// Under any master, Salt 3007's ws minion never dials again.
	nodes["ws-3007"].Kill()
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "ws-3007" })
	// Salt 3007's tcp minion hangs if it gets through to the port of a master that is dying.
	nodes["tcp-3007"].Signal(syscall.SIGSTOP)
	lab.Kill()
	nodes["tcp-3007"].Signal(syscall.SIGCONT)
	nodes["tcp-3007"].AwaitLog("Trying to tune in")

	var signedIn syncSet
	m := serveMaster(t, lab, func(cfg *master.Config) {
		cfg.Hooks.OnSignIn = func(_ context.Context, who auth.Applicant, _ auth.Outcome) { signedIn.add(who.ID) }
	})
	m.awaitPing(t, ids...)
	for _, id := range signedIn.sorted() {
		// Minions on tcp sign in whenever they dial, and so does one that has noticed its master's absence.
		if !strings.HasPrefix(id, "tcp") && !strings.Contains(nodes[id].Log(), "Trying to tune in") {
			t.Errorf("%s signed in again after the master was killed", id)
		}
	}

	t.Log("each removal rotates the keys at once, and the others still run both jobs")
	sub, err := m.Subscribe(t.Context(), "salt/job/*/ret/*")
	if err != nil {
		t.Fatal(err)
	}
	defer sub.Close()
	removed, want := []string{"zeromq-3007", "tcp-3007"}, map[string]bool{}
	stay := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(removed, id) })
	for _, id := range removed {
		if err := os.Rename(filepath.Join(lab.PKIDir, "minions", id), filepath.Join(lab.PKIDir, "minions_rejected", id)); err != nil {
			t.Fatal(err)
		}
		receipt, err := m.Publish(t.Context(), job.Request{Target: target.Compound("not " + removed[1] + " or G@id:" + id), Fun: "test.ping"})
		if err != nil {
			t.Fatal(err)
		}
		for _, id := range stay {
			want[receipt.JID+"/"+id] = true
		}
		want[receipt.JID+"/"+id] = false
	}
	ctx, cancel := context.WithTimeout(t.Context(), saltlab.Patience)
	defer cancel()
	for left := 2 * len(stay); left > 0; {
		e, err := sub.Next(ctx)
		if err != nil {
			t.Fatalf("%d returns are missing: %v", left, err)
		}
		r, _ := job.ParseReturn(e.Data)
		if wanted, known := want[r.JID+"/"+r.Minion]; wanted {
			left--
		} else if known {
			t.Errorf("%s ran a job after its key was removed", r.Minion)
		}
	}

	t.Log("an older copy of the folders, with other keys and lower serials, is restored")
	m.stop()
	for _, id := range removed {
		nodes[id].Kill() // or they would count as subscribers
	}
	if err := os.RemoveAll(lab.CacheDir); err != nil {
		t.Fatal(err)
	}
	saltlab.Exec(t, "", "cp", "-a", backup, lab.CacheDir)
	m = serveMaster(t, lab, func(cfg *master.Config) { cfg.Presence = master.Presence{Events: true, Interval: time.Hour} })
	m.awaitSubscribers(t, stay)
	m.run(t, stay, "test.ping")
}

// awaitSubscribers waits, without a job, until all have subscribed and those on tcp have said who they are.
func (m *ourMaster) awaitSubscribers(t *testing.T, ids []string) {
	t.Helper()
	sub, err := m.Subscribe(t.Context(), "salt/presence/present")
	if err != nil {
		t.Fatal(err)
	}
	defer sub.Close()
	nameless := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !strings.HasPrefix(id, "tcp") })
	for ctx := withPatience(t); len(nameless) > 0; {
		e, err := sub.Next(ctx)
		if err != nil {
			t.Fatalf("%v did not subscribe: %v", nameless, err)
		}
		nameless = slices.DeleteFunc(nameless, func(id string) bool { return slices.Contains(e.Data.Get("present").Strings(), id) })
	}
	saltlab.Await(t, "the subscribers", func() bool { return m.Stats().Subscribers == len(ids) })
}

func TestMasterServesRealMinionsOverTLS(t *testing.T) {
	t.Parallel()
	ssl := saltlab.MutualTLS(t)
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"ssl": ssl})
	links := allTransports(t, lab)
	var nodes []*saltlab.Node
	var ids []string
	for _, c := range [][2]string{{"tcp", saltlab.V3006}, {"tcp", saltlab.V3008}, {"ws", saltlab.V3008}} {
		ids = append(ids, c[0]+"-"+c[1][:4])
		nodes = append(nodes, lab.NewMinion(c[1], ids[len(ids)-1], links[c[0]]))
		nodes[len(nodes)-1].Configure(saltlab.Options{"ssl": ssl})
	}
	m := serveMaster(t, lab)
	startAll(nodes...)
	m.awaitPing(t, ids...)
}

func TestMasterFiltersAndSpeaksIPv6(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"zmq_filtering": true, "interface": "::1", "ipv6": true})
	options := saltlab.Options{"zmq_filtering": true, "master": "::1", "ipv6": true}
	m := serveMaster(t, lab)
	startAll(lab.NewMinion(saltlab.V3008, "new", options), lab.NewMinion(saltlab.V3006, "old", options))
	m.awaitPing(t, "new", "old")
	var answers map[string]bool
	if lab.RunJSON(&answers, "salt", "-G", "kernel:*", "test.ping", "--static", "-t", "60"); !answers["new"] || !answers["old"] {
		t.Errorf("a broadcast got %v", answers)
	}
}

// suiteRow is a combination of Salt 3008's algorithms.
type suiteRow struct {
	crypt.Suite
	transport string
}

func suiteRows() []suiteRow {
	row := func(key crypt.KeyType, enc crypt.Encryption, sig crypt.Signing, sym crypt.Symmetric, transport string) suiteRow {
		return suiteRow{crypt.Suite{Key: key, Encryption: enc, Signing: sig, Symmetric: sym}, transport}
	}
	return []suiteRow{
		row(crypt.RSA, crypt.OAEPSHA256, crypt.PSSSHA256, crypt.AESGCM, "zeromq"),
		row(crypt.RSA, crypt.X25519, crypt.PKCS1SHA256, crypt.AESCBC, "zeromq"),
		row(crypt.Ed25519, crypt.X25519MLKEM768, crypt.PureEd25519, crypt.AESCBC, "zeromq"),
		row(crypt.MLDSA44, crypt.MLKEM768, crypt.PureMLDSA44, crypt.AESCBC, "zeromq"),
		row(crypt.MLDSA65, crypt.MLKEM768, crypt.PureMLDSA65, crypt.AESGCM, "ws"),
		row(crypt.MLDSA87, crypt.MLKEM1024, crypt.PureMLDSA87, crypt.AESGCM, "zeromq"),
		// Salt's own master cannot identify this subscriber.
		row(crypt.Ed25519, crypt.X25519, crypt.PureEd25519, crypt.AESCBC, "tcp"),
	}
}

func (r suiteRow) String() string {
	return fmt.Sprintf("%s,%s,%s", r.Signing, r.Encryption, r.transport)
}

// options suit a master and a minion alike.
func (r suiteRow) options() saltlab.Options {
	return saltlab.Options{
		"key_type": r.Key, "encryption_algorithm": r.Encryption, "symmetric_algorithm": r.Symmetric,
		"signing_algorithm": r.Signing, "publish_signing_algorithm": r.Signing, "sign_pub_messages": true, "transport": r.transport,
	}
}

func TestMasterServesEverySuite(t *testing.T) {
	t.Parallel()
	for _, row := range suiteRows() {
		t.Run(row.String(), func(t *testing.T) {
			lab := saltlab.NewMaster(t, saltlab.Latest, row.options())
			saltlab.WriteFiles(t, lab.PillarDir, map[string]string{"top.sls": "base: {'*': [a]}", "a.sls": "colour: teal"})
			m := serveMaster(t, lab)
			lab.NewMinion(saltlab.Latest, "m", row.options()).Start()
			m.awaitPing(t, "m")
			if got := m.call(t, "m", "pillar.get", "colour").String(); got != `"teal"` {
				t.Errorf("pillar: %s", got)
			}
		})
	}
}

func TestMasterNamesBothSidesOfAMismatch(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"signing_algorithm": "PSS-SHA256"})
	m := serveMaster(t, lab)
	lab.NewMinion(saltlab.Latest, "plain", nil).Launch()
	lab.NewMinion(saltlab.Protocol2, "old", nil).Launch()
	m.log.await(t, `\"plain\" has key_type rsa, signing_algorithm \"PKCS1v15-SHA1\"`)
	m.log.await(t, `the master has rsa, \"PSS-SHA256\"`)
	m.log.await(t, `\"old\" speaks protocol 2, and minimum_auth_version is 3`)
}

func TestMasterServesProtocol2WhenLowered(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"minimum_auth_version": 2})
	saltlab.WriteFiles(t, lab.StatesDir, map[string]string{"a.sls": "{{ pillar.colour }}: test.succeed_with_changes"})
	saltlab.WriteFiles(t, lab.PillarDir, map[string]string{"top.sls": "base: {'*': [a]}", "a.sls": "colour: teal"})
	m := serveMaster(t, lab)
	lab.NewMinion(saltlab.Protocol2, "old", nil).Start()
	m.awaitPing(t, "old")
	if err := m.Rotate(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := m.call(t, "old", "state.apply", "a"); got.Get("test_|-teal_|-teal_|-succeed_with_changes") == nil {
		t.Errorf("states: %s", got)
	}
}

func TestMasterSignsItsKeyAndChecksSignedReturns(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{
		"master_sign_pubkey": true, "require_minion_sign_messages": true, "drop_messages_signature_fail": true,
		"request_server_ttl": 300, "key_pass": "open sesame",
	})
	m := serveMaster(t, lab)
	signer, err := os.ReadFile(filepath.Join(lab.PKIDir, "master_sign.pub"))
	if err != nil {
		t.Fatal(err)
	}
	var nodes []*saltlab.Node
	ids := append(saltlab.Supported(), saltlab.StaleSessionKey)
	for _, release := range ids {
		node := lab.NewMinion(release, release, saltlab.Options{
			"verify_master_pubkey_sign": true, "always_verify_signature": true, "minion_sign_messages": true,
			"sign_pub_messages": true, "master_finger": m.PublicKey().Fingerprint(0),
		})
		saltlab.WriteFiles(t, node.PKIDir, map[string]string{"master_sign.pub": string(signer)})
		nodes = append(nodes, node)
	}
	startAll(nodes...)
	m.awaitPing(t, ids...)
	nested := map[string]any{"z": []any{1, 2.5, strings.Repeat("é", 40)}, "a": map[string]any{"y": nil, "b": true}}
	for id, r := range m.run(t, ids, "test.arg", nested) {
		if r.Value.Get("args").Len() != 1 {
			t.Errorf("%s returned %s", id, r.Value)
		}
	}
}

func TestMinionWithTheSessionKeyDefectLosesNothing(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Latest, saltlab.Options{"publish_session": 2})
	m := serveMaster(t, lab)
	lab.NewMinion(saltlab.StaleSessionKey, "m", nil).Start()
	m.awaitPing(t, "m")
	rotations, err := m.Subscribe(t.Context(), "key")
	if err != nil {
		t.Fatal(err)
	}
	defer rotations.Close()
	jobs := 0
	for seen := 0; seen < 10; jobs++ {
		// The job takes long enough for rotations to fall between it and its return.
		m.call(t, "m", "test.sleep", 1)
		glance, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if _, err := rotations.Next(glance); err == nil {
			seen++
		}
		cancel()
	}
	t.Logf("%d of %d jobs returned over ten rotations", jobs, jobs)
}
