package minion_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
)

// Salt's master answers with an empty text where its handler raises.
func TestAFailureOnTheMasterIsNotTakenForAnAnswer(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s, m := r.scriptedMaster(), r.minion()
		for cmd := range strings.FieldsSeq("_file_list _dir_list _file_envs _serve_file _mine _mine_get _mine_delete _mine_flush pub_ret revoke_auth _minion_event") {
			s.answer(cmd, `""`)
		}
		s.answer("minion_pub", `{"jid": "1", "minions": ["m"]}`)
		s.answer("_file_hash", `{"hsum": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855", "hash_type": "sha256"}`) // of nothing
		for command := range strings.SplitSeq("cp.list_master,cp.list_master_dirs,cp.envs,cp.get_file_str salt://a,mine.send test.true,mine.get * a,"+
			"mine.delete a,mine.flush,publish.publish * test.ping,saltutil.revoke_auth,event.send a", ",") {
			s.script(command + ` => 1 "ERROR: ...`)
		}
		s.answer("_file_hash", `"Some exception"`)
		s.script(`cp.hash_file salt://a => 1 "ERROR: ...`)
		s.answer("_mine_get", "null")
		_, err := minion.MineGet[int](r.Context(), m.Minion, target.Glob("*"), "a")
		r.expect(err, "the master answered _mine_get with null...")
	})
}

func TestEventsAndChangesOfTheMineReachEveryMaster(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		a, b, m := r.master("a"), r.master("b"), r.minion(bothMasters)
		r.await(time.Minute, "both masters", func() bool { return m.Stats().Connected == 2 })
		events := must(b.Subscribe(r.Context(), "app/*"))
		a.script("event.fire_master 1 app/x => 0 true\nmine.send test.true => 0 true")
		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		r.expect(must(events.Next(ctx)).Data.Get("data"), "1")
		b.script(`mine.get m test.true => 0 {"m":true}`)
		a.script("mine.delete test.true => 0 true")
		b.script(`mine.get m test.true => 0 {}`)
	})
}

func TestJobsDoNotWaitLongForTheStartEvent(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s := r.scriptedMaster()
		s.answer("_minion_event", "")
		m := r.launch()
		r.await(15*time.Second, "the minion to connect", func() bool { return m.Stats().Connected == 1 })
		s.script("test.ping => 0 true")
	})
}

func TestAGrainThatIsNotLookedForIsNotTakenForAbsent(t *testing.T) {
	a := newFleet(t, func(cfg *minion.Config) { cfg.GrainSources.NoCore = false })
	if _, err := a.Client.Publish(t.Context(), job.Request{Target: target.Compound("not G@virtual:physical"), Fun: "test.ping"}); err != nil {
		t.Fatal(err)
	}
	if got := a.run("grains.get", "virtual", "physical").Value.String(); !strings.Contains(got, "lacks Salt's grain virtual") {
		t.Errorf("got %s", got)
	}
	if jobs := a.Minion("m").Stats().Jobs; jobs != 1 {
		t.Errorf("%d jobs have run", jobs)
	}
}

func TestAnEventWithoutAReplyIsNotSentAgain(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s, _ := r.scriptedMaster(), r.minion()
		s.answer("_minion_event", "")
		before := len(s.asked("_minion_event"))
		s.script(`event.send a => 1 "ERROR: ...`)
		r.expect(len(s.asked("_minion_event"))-before, "1")
	})
}

func TestAPushFailsForABadPathOrARefusal(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s, file := r.scriptedMaster(), filepath.Join(r.TempDir(), "file")
		r.expect(os.WriteFile(file, []byte("text"), 0o600), "<nil>")
		r.minion(func(cfg *minion.Config) { cfg.HostAccess = true })
		s.answer("_file_recv", "true")
		s.script("cp.push " + file + " => 0 true\ncp.push " + file + ` upload_path=a/../b => 1 "ERROR: the upload_path...`)
		s.answer("_file_recv", "false")
		s.script("cp.push " + file + ` => 1 "ERROR: the master refused the file...`)
	})
}

func TestSaltCallIsGivenOnlyNamesOfFunctions(t *testing.T) {
	handler := minion.SaltCall(filepath.Join(t.TempDir(), "missing"), t.TempDir())
	for _, name := range []string{"--local", "a=b", "a b", ""} {
		if _, err := handler(t.Context(), job.Call{Fun: name}); !errors.Is(err, minion.ErrUnknownFunction) {
			t.Errorf("%q: %v", name, err)
		}
	}
}
