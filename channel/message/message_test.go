package message_test

import (
	"errors"
	"fmt"
	"log"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func js(text string) payload.Raw { return must(payload.FromJSON([]byte(text))) }

func sampleJob() message.Job {
	return message.Job{
		JID: "1", Target: target.Target{Type: target.TypeGrain, Expr: "a|b", Delimiter: "|"}, Calls: []job.Call{must(job.NewCall("a.b", []any{1}, map[string]int{"k": 2}))},
		User: "u", Returner: "syslog", Timeout: 7 * time.Second, Options: message.Options{Metadata: js(`{"why": 1}`), StartEvent: true, Minion: "m"},
	}
}

func samples() []any {
	file, call, auth := message.File{Path: "a", SaltEnv: "dev"}, sampleJob().Calls[0], job.Credentials{Token: "t", User: "u"}
	peer := message.PeerCall{Fun: "a.b", Words: js(`["x"]`), Verbatim: []string{"k"}}
	publish := message.Publish{Job: sampleJob(), Auth: auth}
	publish.Job.Options.NoCache, publish.Job.Options.Other = true, js(`{"show_jid": true}`)
	return []any{
		sampleJob(), publish, message.Runner{Call: call, Auth: auth}, message.Wheel{Call: call, Auth: auth},
		message.Login{Auth: job.Credentials{Eauth: "file", User: "u", Password: "p"}, Lifetime: time.Hour}, message.TokenLookup{Token: "t"},
		message.Receipt{JID: "1", Minions: []string{"a"}, Missing: []string{"b"}, Syndics: new(true)}, message.Receipt{}, message.Started{Tag: "salt/run/1", JID: "1"},
		message.Pillar{Grains: js(`{"a": 1}`), PillarEnv: "dev", Override: js(`{"b": 1}`), Extra: js(`{}`), Passing: true}, message.Revoke{KeepData: true},
		message.SyndicReturn{Jobs: []message.LowerJob{{Syndic: "s", JID: "1", Fun: js(`"a.b"`), Returns: js(`{"m": {"return": 1}}`)}}},
		message.FileHash{File: file}, message.FileChunk{File: file, Offset: 7}, message.DirList{Listing: message.Listing{SaltEnv: "dev", Prefix: "a"}},
		message.Hash{}, message.Hash{Type: "sha256", Sum: "00"}, message.Found{Path: "/a", Name: "a", Stat: []int64{1}}, message.HashAndStat{},
		message.Chunk{Data: []byte("\xff"), Name: "a"}, message.Upload{Path: []string{"a"}, Offset: 1, Data: []byte("x")},
		message.MineSend{Data: js(`{"a": 1}`), Clear: true}, message.MineGet{Target: message.TargetOf(target.List("a")), Names: js(`"a"`)}, message.MineDelete{Name: "a"},
		message.PeerPublish{PeerCall: peer, Target: message.TargetOf(target.Glob("*"))}, message.PeerRunner{PeerCall: peer},
		message.PeerReceipt{Refused: true}, message.PeerReceipt{}, message.PeerReceipt{JID: "1", Minions: []string{"a"}},
	}
}

func TestWhatOneEndWritesTheOtherReads(t *testing.T) {
	for _, sent := range samples() {
		load, back := must(message.Encode(sent)), reflect.New(reflect.TypeOf(sent))
		if err := message.Decode(load, back.Interface()); err != nil || !reflect.DeepEqual(back.Elem().Interface(), sent) {
			t.Errorf("%T: %s came back as %+v, %v", sent, load, back.Elem(), err)
		}
	}
}

func TestFieldsAreReadAsPythonWouldOrRefusedByName(t *testing.T) {
	var q message.FileChunk
	if err := message.Decode(js(`{"path": "a", "saltenv": 2024, "loc": 3, "gzip": 9}`), &q); err != nil || q.SaltEnv != "2024" {
		t.Errorf("got %+v, %v", q, err)
	}
	if err := message.Decode(js(`{"loc": "far"}`), &q); !errors.Is(err, job.ErrInvalid) || !strings.Contains(err.Error(), "loc") {
		t.Errorf("got %v", err)
	}
}

func TestCredentialsTravelAloneAndLeaveNoTrace(t *testing.T) {
	for _, c := range []struct{ given, sent job.Credentials }{
		{job.Credentials{Token: "s3cret", Key: "s3cret-key", User: "u"}, job.Credentials{Token: "s3cret", User: "u"}},
		{job.Credentials{Eauth: "file", User: "u", Password: "s3cret", Key: "s3cret-key"}, job.Credentials{Eauth: "file", User: "u", Password: "s3cret"}},
		{job.Credentials{Key: "s3cret", User: "u"}, job.Credentials{Key: "s3cret", User: "u"}},
	} {
		var publish message.Publish
		var runner message.Runner
		var wheel message.Wheel
		call := sampleJob().Calls[0]
		for into, sent := range map[any]any{
			&publish: message.Publish{Job: sampleJob(), Auth: c.given}, &runner: message.Runner{Call: call, Auth: c.given}, &wheel: message.Wheel{Call: call, Auth: c.given},
		} {
			load := must(message.Encode(sent))
			if err := message.Decode(load, into); err != nil || strings.Contains(fmt.Sprintf("%s %v", message.WithoutCredentials(load), into), "s3cret") {
				t.Errorf("%s shows its secret: %v", load, err)
			}
		}
		if publish.Auth != c.sent || runner.Auth != c.sent || wheel.Auth != c.sent {
			t.Errorf("the credentials of %q changed on the way", c.given.User)
		}
		if kept := fmt.Sprint(publish.Job.Record().Raw, runner.Call.Args, wheel.Call.Args); strings.Contains(kept, "s3cret") {
			t.Errorf("a master would keep %s", kept)
		}
	}
}

func TestRequestsThatCannotRunAreInvalid(t *testing.T) {
	all := target.Glob("*")
	for i, r := range []job.Request{
		{Target: all}, {Fun: "a.b"}, {Target: all, Fun: "a.b", JID: "../x"}, {Target: all, Fun: "a.b", Kwargs: 3}, {Target: all, Fun: "a.b", Args: []any{func() {}}},
	} {
		if _, err := message.NewJob(r); !errors.Is(err, job.ErrInvalid) {
			t.Errorf("request %d: %v", i, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	all := append(samples(), message.Event{}, message.Return{}, message.Finished{})
	for _, sample := range all {
		f.Add([]byte(must(message.Encode(sample))))
	}
	f.Fuzz(func(t *testing.T, in []byte) {
		load, err := payload.Parse(in)
		if err != nil {
			return
		}
		_ = message.RefusalIn(load)
		for _, sample := range all {
			into := reflect.New(reflect.TypeOf(sample))
			if message.Decode(load, into.Interface()) != nil {
				continue
			}
			if again, err := message.Encode(into.Elem().Interface()); err == nil {
				if _, err := payload.Parse(again); err != nil && !errors.Is(err, payload.ErrTooDeep) {
					t.Errorf("%T from %s: %v", sample, load, err)
				}
			}
		}
	})
}

// A client's request becomes the job that minions get.
func ExampleNewJob() {
	j, err := message.NewJob(job.Request{Target: target.Glob("web*"), Fun: "test.echo", Args: []any{"hello"}, JID: "1", User: "alice"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(message.Encode(j))
	// Output: {"tgt":"web*","tgt_type":"glob","fun":"test.echo","arg":["hello"],"jid":"1","user":"alice","ret":"","to":5,"resource_owners":{}} <nil>
}
