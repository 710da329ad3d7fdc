package minion_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/minion"
)

const (
	brokenPillar = `{"_errors": ["no database"]}`
	inBlackout   = `1 "ERROR executing 'test.ping': Minion in blackout mode...`
)

func TestAFailedRefreshKeepsTheLastGoodPillar(t *testing.T) {
	for reply, complaint := range map[string]string{brokenPillar: "the pillar has errors: no database", "": "_pillar: ", `""`: "a:4506 sent"} {
		onZeroMQ(t, func(r *rig) {
			s := r.scriptedMaster()
			s.answer("_pillar", `{"role": "db", "minion_blackout": true, "minion_blackout_whitelist": ["pillar.get"]}`)
			m := r.minion()
			s.answer("_pillar", reply)
			s.script(`saltutil.refresh_pillar => 1 "ERROR: ` + complaint + `...
				test.ping => ` + inBlackout)
			r.expect(s.result(time.Second, s.start("I@role:db", "pillar.get role")).Value, `"db"`)

			// Nor does a new sign-in with a failing master lift anything, or keep jobs waiting for long.
			s.locked(func() { s.session = freshCipher() })
			r.each("a", (*relay.Link).Cut)
			time.Sleep(15 * time.Second)
			r.expect(m.Stats().Connected, "1")
			s.script(`test.ping => ` + inBlackout)

			s.answer("_pillar", `{"role": "web"}`)
			if reply == brokenPillar {
				s.script(`saltutil.refresh_pillar => 0 true`)
			}
			r.await(5*time.Minute, "the new pillar", func() bool { return m.Pillar(r.Context()).String() == `{"role":"web"}` })
			s.script(`test.ping => 0 true`)
		})
	}
}

func TestAPillarWithErrorsAddsRestrictionsAndLiftsNone(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s, _ := r.scriptedMaster(), r.minion()
		for _, broken := range []string{`{"_errors": ["a"], "minion_blackout": true}`, `{"_errors": ["b"], "minion_blackout": false}`} {
			s.answer("_pillar", broken)
			s.script("saltutil.refresh_pillar => 1 ...\ntest.ping => " + inBlackout)
		}
	})
}

func TestRestrictionsOutlastARestartWithABrokenPillar(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s, dir := r.scriptedMaster(), r.TempDir()
		restart := func(pillar, want string) {
			r.Helper()
			s.answer("_pillar", pillar)
			defer r.minion(func(cfg *minion.Config) { cfg.CacheDir = dir }).stop()
			s.script("test.ping => " + want)
		}
		restart(brokenPillar, "0 true")
		restart(`{"minion_blackout": true}`, inBlackout)
		restart(brokenPillar, inBlackout)
		restart(`{}`, "0 true")
		restart(brokenPillar, "0 true")
		r.expect(os.WriteFile(filepath.Join(dir, "saltwire", "restrictions", "m"), []byte("damaged"), 0o600), "<nil>")
		restart(brokenPillar, inBlackout)
	})
}

func TestFailoverToABrokenPillarLiftsNothing(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, b := r.master("a", withPillar(map[string]any{"minion_blackout": true})), r.master("b", withPillar(map[string]any{"_errors": []string{"x"}}))
		r.minion(failover)
		a.stop()
		b.awaitPing(time.Minute)
		b.script("test.ping => " + inBlackout)
	})
}

func TestWhatAnIncompletePillarLacksIsNotTakenForAbsent(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s := r.scriptedMaster()
		s.answer("_pillar", `{"_errors": ["no database"], "site": "east"}`)
		m := r.minion()
		s.start("not I@role:db", "test.ping")
		r.expect(s.result(time.Second, s.start("I@site:east", "pillar.get site")).Value, `"east"`)
		r.expect([]any{m.Stats().Jobs, len(r.log.with("a pillar that is incomplete"))}, "[1 1]")
		s.script(`pillar.get role web => 1 "ERROR: the key role is not known: the pillar has errors: no database"
			pillar.get role saltenv=dev => 1 "ERROR: the key role is not known...
			pillar.item site role => 1 "ERROR: the key role is not known...
			pillar.raw role => 1 "ERROR: the key role is not known...
			mine.update clear=True => 1 "ERROR: the mine is not cleared...
			pillar.items => 0 {"_errors":["no database"],"site":"east"}
			grains.setval a 1 => 0 {"a":1}`)
	})
}

func TestWhatCannotBeObeyedIsReportedOnce(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s := r.scriptedMaster()
		s.answer("_pillar", `{"schedule": {"highstate": {"function": "state.apply"}}, "beacons": {"load": []}, "resources": {}}`)
		r.minion()
		s.script(`saltutil.refresh_pillar => 0 true
			grains.get saltwire_unsupported => 0 ["pillar:schedule","pillar:beacons"]`)
		var events []string
		for _, load := range s.asked("_minion_event") {
			if tag := string(bytesIn(load, "tag")); strings.HasSuffix(tag, "/unsupported") {
				events = append(events, tag, load.Get("data").Get("pillar:schedule").String())
			}
		}
		r.expect([]any{events, len(r.log.with("is not obeyed"))}, `[[salt/minion/m/unsupported "a minion needs the module schedule, and a master the module plugins"] 2]`)
		s.answer("_pillar", `{"schedule": {"enabled": true}}`)
		s.script("saltutil.refresh_pillar => 0 true\ngrains.has_value saltwire_unsupported => 0 false")
	})
}

func TestOurMasterPassesOnTheReportOfWhatIsNotObeyed(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a := r.master("a", withPillar(map[string]any{"beacons": map[string]any{"load": nil}}))
		events := must(a.Subscribe(r.Context(), "salt/minion/m/unsupported"))
		r.minion()
		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		r.expect(must(events.Next(ctx)).Data.Get("data"), `{"pillar:beacons":"beacons need...`)
	})
}

func TestCommandsAreFilteredByGrainsOrElseThePillar(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s := r.scriptedMaster()
		s.answer("_pillar", `{"cmd_blacklist_glob": ["a*"], "master": {"cmd_whitelist_glob": ["?x"]}}`)
		r.minion(func(cfg *minion.Config) { cfg.HostAccess = true })
		// A command that is permitted gets as far as its folder.
		const refused, permitted = `1 "ERROR: The shell command...`, `1 "ERROR: Specified cwd...`
		s.script("cmd.run ax nowhere => " + refused + "\ncmd.run_all by nowhere => " + refused + "\ncmd.run bx nowhere => " + permitted +
			"\nmine.send cmd.run ax nowhere => 1 \"ERROR: the function of this name or mine_function failed: cmd.run: \\\"ERROR: The shell command...")
		s.answer("_pillar", brokenPillar)
		s.script("saltutil.refresh_pillar => 1 ...\ncmd.run ax nowhere => " + refused + `
			grains.setval cmd_blacklist_glob [b*] => 0 ...
			cmd.run ax nowhere => ` + permitted + `
			cmd.run bx nowhere => ` + refused + `
			grains.setval cmd_whitelist_glob a* => 0 ...
			cmd.run ax nowhere => 1 "ERROR: no command is permitted, as cmd_whitelist_glob is not a list of texts"
			grains.get saltwire_unsupported => 0 ["grains:cmd_whitelist_glob"]`)
	})
}

func TestEachMasterHasItsOwnPillar(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, b := r.master("a", withPillar(map[string]any{"from": "a"})), r.master("b", withPillar(map[string]any{"from": "b"}))
		m := r.minion(bothMasters)
		r.await(time.Minute, "both masters", func() bool { return m.Stats().Connected == 2 })
		r.expect([]any{a.run("pillar.get", "from"), b.run("pillar.get", "from")}, `["a" "b"]`)
	})
}

func TestASlowPillarDoesNotReplaceANewerOne(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s, m := r.scriptedMaster(), r.minion()
		s.answer("_pillar", `{"age": "old"}`)
		s.locked(func() { s.lag = 5 * time.Second })
		go func() { r.expect(m.Refresh(r.Context()), "<nil>") }()
		time.Sleep(time.Second)
		s.answer("_pillar", `{"age": "new"}`)
		s.locked(func() { s.lag = 0 })
		r.expect(m.Refresh(r.Context()), "<nil>")
		time.Sleep(10 * time.Second)
		r.expect(m.Pillar(r.Context()), `{"age":"new"}`)
	})
}

func TestSlowGrainsDoNotReplaceNewerOnes(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		var readings atomic.Int64
		_, m := r.master("a"), r.minion(func(cfg *minion.Config) {
			cfg.GrainSources.Func = func(context.Context) (map[string]any, error) {
				n := readings.Add(1)
				if n == 2 {
					time.Sleep(5 * time.Second)
				}
				return map[string]any{"reading": n}, nil
			}
		})
		go func() { r.expect(m.Refresh(r.Context()), "<nil>") }()
		time.Sleep(time.Second)
		r.expect(m.Refresh(r.Context()), "<nil>")
		time.Sleep(10 * time.Second)
		r.expect(m.Grains().Get("reading"), "3")
	})
}
