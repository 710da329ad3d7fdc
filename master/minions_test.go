package master_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/fileserver"
	"github.com/saltwire/saltwire/master/pillar"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

func TestAMinionCannotUseAnotherOnesTagsOrID(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{})
		c := r.minion("m")
		r.events()
		for allowed, tags := range map[bool][]string{
			true: {"app/done", "minion_start", "salt/custom/x", "salt/minion/m/start", "salt/beacon/m/load/", "salt/job/1/prog/m/0", "salt/job/1/start/m", "salt/state_result/1/m/a"},
			false: {
				"", "key", "salt/auth", "salt/key", "salt/job/1/new", "salt/job/1/publish", "salt/job/1/ret/m", "salt/job/1/prog/db/0", "salt/job/1/prog/m/ret/db",
				"salt/run/1/ret", "salt/presence/change", "salt/minion/db/start", "salt/beacon/db/x", "minion/refresh/m", "syndic/m/salt/job/1/new",
				"salt/netapi/hook/deploy", "salt/reactors/manage/add", "20270101000000000000", "a\n\nb",
			},
		} {
			for _, tag := range tags {
				for _, form := range []string{`{"tag": %q, "data": "x"}`, `{"pretag": "salt", "events": [{"tag": %q, "data": {"id": "db"}}]}`} {
					reply, events := r.ask(c, "_minion_event", fmt.Sprintf(form, tag)), r.events()
					if (reply == "null") != allowed || allowed != (len(events) == 1) || allowed && (events[0].Tag != tag || events[0].Data.Get("id").String() != `"m"`) {
						t.Errorf(form+": reply %s, events %v", tag, reply, events)
					}
				}
			}
		}
	})
}

func TestOnlyAListedSyndicSpeaksForOthersAndNotForOurOwn(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Syndics: []string{"syn"}})
		syndic, own := r.minion("syn"), r.minion("own")
		r.events()
		returns := `{"load": [{"jid": "1", "fun": "f", "load": {"fun": "f", "tgt": "*", "Minions": ["far"], "kwargs": {"token": "s3cret"}},
		"return": {"far": {"return": 1, "id": "own"}, "own": {"return": 2}, "../x": {"return": 3}}}]}`
		events := `{"pretag": "syndic/else", "events": [
		{"tag": "salt/job/1/new", "data": {"jid": "1", "minions": ["farther"]}}, {"tag": "salt/minion/far/start", "data": {"id": "far"}},
		{"tag": "salt/minion/own/start", "data": {"id": "own"}}, {"tag": "salt/job/1/prog/own/0", "data": {"id": "own", "return": 2}}]}`
		for cmd, load := range map[string]string{"_syndic_return": returns, "_minion_event": events} {
			if reply := r.ask(own, cmd, load); !strings.Contains(reply, "saltwire: {syndics:") || len(r.tags()) > 0 {
				t.Errorf("%s from a minion: %s", cmd, reply)
			}
		}
		r.ask(syndic, "_syndic_return", returns)
		r.ask(syndic, "_minion_event", events)
		want := []string{"salt/job/1/ret/far", "syndic/syn/salt/job/1/new", "syndic/syn/salt/minion/far/start", "salt/minion/far/start", "syndic/syn/salt/minion/own/start"}
		if got := r.tags(); !slices.Equal(got, want) {
			t.Errorf("events %q", got)
		}
		record := must(r.Lookup(t.Context(), "1"))
		if len(record.Returns) != 1 || !slices.Equal(record.Minions, []string{"far", "farther"}) || strings.Contains(record.Job.Raw.String(), "s3cret") {
			t.Errorf("record %+v", record)
		}
	})
}

func TestPillarIsForTheProvenIDAndFeedsTargets(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Pillar: pillar.Func(func(_ context.Context, r pillar.Request) (map[string]payload.Raw, error) {
			if r.Minion == "broken" {
				return nil, retry.Mark(errors.New("password in a message"), retry.Permanent)
			}
			return map[string]payload.Raw{"for": r.Grains.Get("id")}, nil
		})})
		c := r.minion("m")
		for load, want := range map[string]string{
			`{"grains": {"id": "db"}}`:                             `{"for":"m"}`,
			`{"grains": {}, "pillar_override": {"for": "nobody"}}`: `{"for":"nobody"}`,
			`{"grains": {}, "ext": {"cmd_yaml": "id"}}`:            pillar.Failed().String(),
		} {
			if got := must(c.DoPrivate(t.Context(), "_pillar", js(load))); got.String() != want {
				t.Errorf("%s: %s", load, got)
			}
		}
		if got := must(r.minion("broken").DoPrivate(t.Context(), "_pillar", js(`{"grains": {}}`))); got.String() != pillar.Failed().String() {
			t.Errorf("after an error: %s", got)
		}
		if got := must(r.Publish(t.Context(), job.Request{Target: target.Pillar("for:m"), Fun: "f"})); !slices.Equal(got.Minions, []string{"m"}) {
			t.Errorf("pillar target: %+v", got)
		}
	})
}

func TestFileCommands(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Files: fileserver.FS(fstest.MapFS{"app/a.sls": {Data: []byte("abc")}, "apple": {}})})
		c := r.minion("m")
		for _, row := range [][3]string{
			{"_serve_file", `"path": "app/a.sls", "loc": 1`, `{"data":"bc","dest":"app/a.sls"}`},
			{"_serve_file", `"path": "apple", "loc": 0`, `{"data":"","dest":"apple"}`},
			{"_serve_file", `"path": "../apple", "loc": 0`, `{"data":"","dest":""}`},
			{"_serve_file", `"path": "apple", "loc": -1`, `{"data":"","dest":""}`},
			{"_file_hash", `"path": "app/a.sls"`, `{"hash_type":"sha256","hsum":"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}`},
			{"_file_hash_and_stat", `"path": "app"`, `["",null]`},
			{"_file_list", `"prefix": "app"`, `["app/a.sls","apple"]`},
			{"_dir_list", `"prefix": "app/"`, `["app"]`},
			{"_file_envs", `"x": 0`, `["base"]`},
		} {
			if got := r.ask(c, row[0], `{"saltenv": "base", `+row[1]+`}`); got != row[2] {
				t.Errorf("%s %s: %s", row[0], row[1], got)
			}
		}
		bare := start(t, master.Config{})
		if got := bare.ask(bare.minion("m"), "_file_list", `{"saltenv": "base"}`); got != "[]" {
			t.Errorf("without files: %s", got)
		}
	})
}

func TestUploadsAreOptInCappedAndConfined(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		dir, outside := t.TempDir(), t.TempDir()
		off := start(t, master.Config{PKIDir: t.TempDir(), CacheDir: t.TempDir()})
		if got := off.ask(off.minion("m"), "_file_recv", `{"path": ["a"], "loc": 0, "data": "x"}`); got != "false" {
			t.Errorf("by default: %s", got)
		}
		r := start(t, master.Config{PKIDir: t.TempDir(), CacheDir: dir, Minions: master.MinionRules{MaxUpload: 6}})
		c, own := r.minion("m"), filepath.Join(dir, "minions", "m", "files")
		check(t, errors.Join(os.MkdirAll(own, 0o700), os.Symlink(outside, filepath.Join(own, "link"))))
		for _, row := range [][3]string{
			{`["sub", "f"]`, "0", "true"}, {`["sub", "f"]`, "3", "true"}, {`["sub", "f"]`, "3", "true"}, {`["sub", "f"]`, "6", "false"},
			{`["hole"]`, "3", "false"}, {`["a"]`, "9223372036854775807", "false"}, {`["..", "..", "db", "f"]`, "0", "false"},
			{fmt.Sprintf("[%q]", outside+"/f"), "0", "false"}, {`["link", "f"]`, "0", "false"},
			{`["link", "sub", "f"]`, "0", "false"}, {`[]`, "0", "false"},
		} {
			if got := r.ask(c, "_file_recv", `{"data": "abc", "path": `+row[0]+`, "loc": `+row[1]+`}`); got != row[2] {
				t.Errorf("%s at %s: %s", row[0], row[1], got)
			}
		}
		if got := must(os.ReadFile(filepath.Join(own, "sub", "f"))); string(got) != "abcabc" || len(must(os.ReadDir(outside))) > 0 {
			t.Errorf("stored %q", got)
		}
	})
}

func TestMineHonoursBothSidesRules(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Minions: master.MinionRules{Mine: map[string][]string{"a|b": {"ip", "key"}}}})
		a, b, c := r.minion("a"), r.minion("b"), r.minion("ab")
		r.ask(a, "_mine", `{"data": {"ip": 0, "old": 1, "hidden": 1}}`)
		r.ask(a, "_mine", `{"data": {"ip": 1, "key": {"__saltmine_acl__": 1, "__data__": "k", "allow_tgt": "role:a", "allow_tgt_type": "grain"}}}`)
		r.ask(b, "_mine", `{"data": {"ip": 2}}`)
		all := `{"tgt": "*", "fun": "key,ip,hidden"}`
		got := []string{r.ask(a, "_mine_get", all), r.ask(b, "_mine_get", all), r.ask(c, "_mine_get", all)}
		r.ask(a, "_mine_delete", `{"fun": "ip"}`)
		got = append(got, r.ask(a, "_mine_get", `{"tgt": "*", "fun": "ip"}`), r.ask(b, "_mine_flush", `{}`), r.ask(a, "_mine_get", `{"tgt": "*", "fun": ["ip"]}`))
		if want := []string{`{"ip":{"a":1,"b":2},"key":{"a":"k"}}`, `{"ip":{"a":1,"b":2}}`, `{}`, `{"b":2}`, `true`, `{}`}; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func TestPeersNeedARuleAndReadOnlyTheirOwnJobs(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Minions: master.MinionRules{Publish: map[string]eauth.ACL{"a": must(eauth.NewACL(eauth.Rule{Fun: "test|publish"}))}}})
		a, b := r.minion("a"), r.minion("b")
		for _, got := range []string{
			r.ask(b, "minion_pub", `{"fun": "test.ping", "tgt": "*"}`),
			r.ask(a, "minion_pub", `{"fun": "saltutil.find_job", "tgt": "*"}`),
			r.ask(a, "minion_pub", `{"fun": "publish.publish", "tgt": "*"}`),
			r.ask(a, "minion_runner", `{"fun": "jobs.list_jobs", "arg": []}`),
		} {
			if got != "{}" || r.Stats().Published > 0 {
				t.Errorf("got %s", got)
			}
		}
		jid := `{"jid": ` + js(r.ask(a, "minion_pub", `{"fun": "test.ping", "tgt": "b"}`)).Get("jid").String()
		r.ask(b, "_return", jid+`, "return": 1}`)
		if own, other := r.ask(a, "pub_ret", jid+"}"), r.ask(b, "pub_ret", jid+"}"); own != `{"b":{"ret":1,"retcode":0}}` || other != "{}" {
			t.Errorf("the publisher reads %s, another %s", own, other)
		}
	})
}

// FuzzCommands sends any map to any command, as a minion and as a stranger.
func FuzzCommands(f *testing.F) {
	commands := strings.Fields(`_return _syndic_return _minion_event _master_opts _file_hash _file_find _serve_file _file_list _symlink_list
		_mine _mine_delete _mine_get minion_pub pub_ret minion_runner publish runner wheel get_token`)
	for i := range commands {
		f.Add(uint8(i), []byte(js(`{"jid": "req", "fun": "state.sls", "arg": ["a=1"], "tgt": "*", "return": {"a_|-b": {"result": false}}, "retcode": 1,
			"path": "a", "loc": 0, "saltenv": "base", "data": {"a": 1}, "pretag": "syndic/m", "events": [{"tag": "a", "data": {}}]}`)))
	}
	anything := map[string]eauth.ACL{".*": must(eauth.NewACL(eauth.Rule{Fun: ".*"}, eauth.Rule{On: "@jobs", Fun: "list"}))}
	r := startOn(f, nil, master.Config{Syndics: []string{"m"}, Minions: master.MinionRules{Publish: anything, Run: anything}})
	c := r.minion("m")
	check(f, r.bus.Close())
	f.Fuzz(func(t *testing.T, which uint8, in []byte) {
		fields, err := payload.Parse(in)
		for key := range fields.Fields() {
			if key.Kind() != payload.KindText {
				return
			}
		}
		if err != nil {
			return
		}
		cmd, before := commands[int(which)%len(commands)], r.Stats().Published
		if r.clear(new(payload.Builder).Copy(fields, "cmd").Text("cmd", cmd).Build()); r.Stats().Published != before {
			t.Error("a stranger published")
		}
		if _, err := c.Do(t.Context(), cmd, fields); err != nil {
			t.Error(err)
		}
	})
}
