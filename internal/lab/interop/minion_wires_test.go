//go:build salt

package interop

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
)

// checkLink starts a real master under our minion, and uses both channels and the pillar.
func checkLink(t *testing.T, release string, both saltlab.Options) *saltlab.Master {
	lab := saltlab.NewMaster(t, release, both)
	saltlab.WriteFiles(t, lab.PillarDir, map[string]string{"top.sls": "base: {'*': [a]}", "a.sls": "colour: teal"})
	lab.Start()
	m := runMinion(t, lab.NewMinion(release, "m", both)).await(t)
	c := openConsole(t, lab)
	for _, minions := range []target.Target{target.List("m"), target.Grain("saltwire:True")} {
		r := c.gather(t, job.Request{Target: minions, Fun: "pillar.get", Args: []any{"colour"}}, "m")["m"]
		if r.Value.String() != `"teal"` {
			t.Errorf("pillar.get by %s: %s", minions.Type, r.Value)
		}
	}
	if stats := m.Stats(); stats.Dropped+stats.Lost+stats.Repeats > 0 {
		t.Errorf("%+v", stats)
	}
	return lab
}

// The links that are missing here are those of the other tests: zeromq on each release, and ws on 3008.
func TestMinionSpeaksEveryTransport(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ release, transport, extra string }{
		{saltlab.V3006, "tcp", ""}, {saltlab.V3007, "tcp", ""}, {saltlab.V3008, "tcp", ""}, {saltlab.V3007, "ws", ""},
		{saltlab.V3006, "tcp", "tls"}, {saltlab.V3008, "tcp", "tls"}, {saltlab.V3008, "ws", "tls"},
		{saltlab.V3007, "zeromq", "filtering"}, {saltlab.V3008, "zeromq", "filtering"},
	} {
		t.Run(c.release+","+c.transport+","+c.extra, func(t *testing.T) {
			t.Parallel()
			options := saltlab.Options{"transport": c.transport, "zmq_filtering": c.extra == "filtering"}
			if c.extra == "tls" {
				// The worker pools of 3008 cannot reach their own master under TLS.
				options["ssl"], options["worker_pools_enabled"] = saltlab.MutualTLS(t), false
			}
			checkLink(t, c.release, options)
		})
	}
}

func TestMinionSpeaksEverySuite(t *testing.T) {
	t.Parallel()
	for i, row := range suiteRows() {
		if row.transport == "tcp" {
			continue // Salt's master cannot identify this subscriber.
		}
		t.Run(row.String(), func(t *testing.T) {
			t.Parallel()
			if lab := checkLink(t, saltlab.Latest, row.options()); i == 0 {
				plain := runMinion(t, lab.NewMinion(saltlab.Latest, "plain", nil))
				plain.log.await(t, "has signing_algorithm PKCS1v15-SHA1 and encryption_algorithm OAEP-SHA1; check signing_algorithm")
				half := runMinion(t, lab.NewMinion(saltlab.Latest, "half", saltlab.Options{"signing_algorithm": row.Signing}))
				half.log.await(t, "check encryption_algorithm")
			}
		})
	}
}

func TestMinionUnderAStrictMaster(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.V3006, saltlab.Options{
		"master_sign_pubkey": true, "require_minion_sign_messages": true, "drop_messages_signature_fail": true,
		"request_server_ttl": 300, "auto_accept": false,
		"signing_algorithm": "PKCS1v15-SHA1", // without it, this release fails on every signed return
	})
	early := runMinion(t, lab.NewMinion(saltlab.Latest, "early", nil))
	early.log.await(t, "connection refused")
	lab.Start()
	early.log.await(t, "salt-key -a early")
	accept := func(id string) {
		saltlab.Await(t, "the key of "+id, func() bool {
			return os.Rename(filepath.Join(lab.PKIDir, "minions_pre", id), filepath.Join(lab.PKIDir, "minions", id)) == nil
		})
	}
	key, keyErr := auth.ReadPublicKey(filepath.Join(lab.PKIDir, "master.pub"))
	signer, err := os.ReadFile(filepath.Join(lab.PKIDir, "master_sign.pub"))
	if err = errors.Join(keyErr, err); err != nil {
		t.Fatal(err)
	}
	join := func(id, signer, finger string, skew time.Duration) *ourMinion {
		node := lab.NewMinion(saltlab.Latest, id, saltlab.Options{
			"verify_master_pubkey_sign": true, "always_verify_signature": true, "minion_sign_messages": true, "master_finger": finger,
		})
		saltlab.WriteFiles(t, node.PKIDir, map[string]string{"master_sign.pub": signer})
		m := runMinion(t, node, func(cfg *minion.Config) { cfg.Security.Now = func() time.Time { return time.Now().Add(skew) } })
		accept(id)
		return m
	}
	join("ahead", string(signer), key.Fingerprint(0), time.Hour).await(t)
	c := openConsole(t, lab)
	nested := map[string]any{"z": []any{1, 2.5, strings.Repeat("é", 40), []byte{0xff}}, "a": map[string]any{"y": nil, "b": true}}
	if got := c.value(t, "ahead", "test.echo", nested); got.Get("z").Len() != 4 {
		t.Errorf("a signed return: %s", got)
	}
	join("behind", string(signer), "", -time.Hour).log.await(t, "its clock is behind")
	join("finger", string(signer), early.PublicKey().Fingerprint(0), 0).log.await(t, "but master_finger is")
	join("signer", early.PublicKey().PEM(), "", 0).log.await(t, "does not vouch for it")

	accept("early")
	early.await(t)
	for _, reason := range []string{"connection refused", "salt-key -a early"} {
		if n := strings.Count(early.log.String(), reason); n != 1 {
			t.Errorf("the log says %q %d times", reason, n)
		}
	}
	if _, err := c.Client.Publish(t.Context(), job.Request{Target: target.List("early"), Fun: "test.ping"}); err != nil {
		t.Fatal(err)
	}
	early.log.await(t, "set minion_sign_messages")
}

func TestMinionSpeaksProtocol2OnlyWhenLowered(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.Protocol2, nil)
	lab.Start()
	err := runMinion(t, lab.NewMinion(saltlab.Latest, "strict", nil)).Ready(withPatience(t))
	if !errors.Is(err, auth.ErrVersion) || !strings.Contains(err.Error(), `protocol 2, and "strict" needs 3`) {
		t.Errorf("by default: %v", err)
	}
	runMinion(t, lab.NewMinion(saltlab.Latest, "m", saltlab.Options{"minimum_auth_version": 2})).await(t)
	lab.AwaitMinions("m")
	awaitAnswers(t, openLocal(t, lab), "m", 1) // our client has no version to lower
}

func TestMinionLosesNothingWhileSessionKeysAge(t *testing.T) {
	t.Parallel()
	lab := saltlab.NewMaster(t, saltlab.StaleSessionKey, saltlab.Options{"publish_session": 2, "loop_interval": 3})
	lab.Start()
	m := runMinion(t, lab.NewMinion(saltlab.Latest, "m", nil)).await(t)
	c := openConsole(t, lab)
	sessions, jobs := map[string]bool{}, 0
	for ; len(sessions) <= 10; jobs++ {
		// The job takes long enough for rotations to fall between it and its return.
		c.value(t, "m", "test.sleep", 0.2)
		if key, err := os.ReadFile(filepath.Join(lab.CacheDir, "sessions", "m")); err == nil && len(key) > 0 {
			sessions[string(key)] = true
		}
	}
	stats := m.Stats()
	if stats.Jobs != uint64(jobs) || stats.Lost > 0 {
		t.Errorf("%d jobs were published: %+v", jobs, stats)
	}
	t.Logf("%d of %d jobs returned over ten rotations, with %d sign-ins", jobs, jobs, stats.SignIns)
}
