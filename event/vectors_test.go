package event

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/payload"
)

type vector struct {
	Release, Bus, Framing, Tag, Hex string
	Head                            map[string]any
	Data                            payload.Raw
}

func (v vector) frame() []byte {
	frame, _ := hex.DecodeString(v.Hex)
	return frame
}

// event cuts the vector's event out of its frame without this package's reader.
func (v vector) event() Event {
	envelope := payload.Raw(v.frame())
	if v.Framing == "prefixed" {
		envelope = envelope[4:]
	}
	body, _ := envelope.Get("body").Bytes()
	return Event{v.Tag, body[len(v.Tag)+2:]}
}

func loadVectors(t testing.TB) (read, fired []vector) {
	var file struct{ Read, Fired []vector }
	text, err := os.ReadFile("testdata/events.json")
	if err := errors.Join(err, json.Unmarshal(text, &file)); err != nil || len(file.Read) == 0 || len(file.Fired) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	return file.Read, file.Fired
}

func TestReadsFramesOfEveryRelease(t *testing.T) {
	read, _ := loadVectors(t)
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		pub := must(f.network.Listen(f.addr.Pub))
		sub := subscribe(t, f.client(ClientConfig{}))
		daemon := must(pub.Accept())
		for _, v := range read {
			for _, b := range v.frame() {
				must(daemon.Write([]byte{b}))
			}
			expectSame(t, next(t, sub), v.event())
		}
	})
}

func TestTakesWhatEveryReleaseFires(t *testing.T) {
	_, fired := loadVectors(t)
	bubble.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.serve(ServerConfig{})
		sub := subscribe(t, f.bus)
		for _, v := range fired {
			must(f.dial(f.addr.Pull).Write(v.frame()))
			expectSame(t, next(t, sub), v.event())
		}
	})
}

func TestWritesSaltsBytes(t *testing.T) {
	read, fired := loadVectors(t)
	for _, v := range append(read, fired...) {
		if got := must(ParseFraming(v.Framing)).append(nil, v.event()); len(v.Head) == 0 && !bytes.Equal(got, v.frame()) {
			t.Errorf("%s %s: wrote %x", v.Release, v.Tag, got)
		}
	}
}

func TestReadsSaltsStamps(t *testing.T) {
	want := time.Date(2027, 1, 1, 8, 48, 6, 0, time.UTC)
	for stamp, fraction := range map[string]time.Duration{
		"2027-01-01T08:48:06": 0, "2027-01-01T08:48:06+00:00": 0,
		"2027-01-01T08:48:06.089855": 89855000, "2027-01-01T08:48:06.089855+00:00": 89855000,
	} {
		if got, ok := fromJSON("a", `{"_stamp":"`+stamp+`"}`).Time(); !ok || !got.Equal(want.Add(fraction)) {
			t.Errorf("%s: %v, %v", stamp, got, ok)
		}
	}
	if _, ok := fromJSON("a", `{}`).Time(); ok {
		t.Error("an event without a stamp has a time")
	}
}

// describe prints the fields of a typed event.
func describe(typed Typed) string {
	switch e := typed.(type) {
	case JobNew:
		return fmt.Sprintln("new", e.Job.Calls[0].Fun, e.Job.Target.Expr, e.Minions, e.Syndic)
	case JobReturn:
		return fmt.Sprintln("return", e.Return.Minion, e.Return.Fun, e.Return.Success, e.Trimmed)
	case Auth:
		return fmt.Sprintln("auth", e.Minion, e.Action, e.Accepted)
	case Key:
		return fmt.Sprintln("key", e.Minion, e.Action)
	case Start:
		return fmt.Sprintln("start", e.Minion, e.Syndic)
	case Presence:
		return fmt.Sprintln("presence", e.Change, e.Present, e.New, e.Lost)
	case Beacon:
		return fmt.Sprintln("beacon", e.Minion, e.Name, e.Suffix)
	case Runner:
		return fmt.Sprintln("runner", e.Wheel, e.Stage, e.Fun, e.User, e.Success)
	case State:
		s := e.State
		return fmt.Sprintln("state", e.JID, e.Minion, s.ID, s.SLS, s.Number, e.Total, s.Failed, s.Pending, s.Comment, s.Duration)
	case MinionEvent:
		return fmt.Sprintln("minion", e.Minion, e.Tag)
	}
	return fmt.Sprintln("other", typed.Untyped().Tag)
}

func TestParsesSaltsEvents(t *testing.T) {
	read, _ := loadVectors(t)
	seen := map[string]bool{}
	for _, v := range read {
		typed, err := Parse(v.event())
		if err != nil {
			t.Error(err)
		}
		expectSame(t, typed.Untyped(), v.event())
		seen[describe(typed)] = true
	}
	for _, want := range []string{
		"new test.ping * [minion1] ", "new grains.items leaf [leaf] syndic1",
		"return minion1 test.ping true false", "return leaf test.ping true false",
		"auth minion1 accept true", "key gen1 delete", "start leaf false", "start syndic1 true",
		"presence true [] [minion1 minion2] []", "presence false [minion1 minion2] [] []",
		"runner false ret test.arg root true", "runner true new key.list_all alice false",
		"state 20270101085509686482 minion1 bad s 1 2 true false Failure! 610µs",
		"state 20270101085509686482 minion1 ok s 0 0 false false Success! 360µs",
		"minion minion1 my/tag", "minion leaf minion_start", "other demo/fire", "other minion/refresh/minion1",
	} {
		if !seen[want+"\n"] {
			t.Errorf("no event was read as %q", want)
		}
	}
}

func TestParsesOddEvents(t *testing.T) {
	for _, test := range []struct{ tag, data, want string }{
		{"salt/auth", `{"id":"a","act":"pend","result":true}`, "auth a pend false"},
		{"salt/beacon/a/b/inotify//etc/hosts", `{"id":"a/b"}`, "beacon a/b inotify /etc/hosts"},
		{"salt/job/1/ret/a", `{"id":"a","jid":"1","fun":"f","return":{"x":"VALUE_TRIMMED"}}`, "return a f true true"},
		{"salt/job/1/ret/a", `{"cmd":"_minion_event","id":"b","jid":"1","return":true}`, "minion b salt/job/1/ret/a"},
		{"salt/minion/a/start", `{"cmd":"_minion_event","id":"b"}`, "minion b salt/minion/a/start"},
		{"salt/job/1/prog/a/0", `{"cmd":"_minion_event","id":"a","data":{"ret":{"result":null,"comment":["x"]}}}`, "state 1 a   0 0 false true x 0s"},
		{"salt/job/1/ret/a", `{"id":"a"}`, ""},
		{"salt/beacon/a/load/", `{"id":"b"}`, ""},
		{"salt/presence/present", `{"present":"VALUE_TRIMMED"}`, ""},
		{"salt/job/1/new", `{"jid":"1","fun":"f","minions":"VALUE_TRIMMED"}`, ""},
	} {
		typed, err := Parse(fromJSON(test.tag, test.data))
		if test.want == "" {
			if _, plain := typed.(Event); !plain || !errors.Is(err, ErrInvalid) {
				t.Errorf("%s %s: %T, %v", test.tag, test.data, typed, err)
			}
		} else if got := describe(typed); got != test.want+"\n" || err != nil {
			t.Errorf("%s %s: %q, %v", test.tag, test.data, got, err)
		}
	}
}

func TestRedact(t *testing.T) {
	for _, test := range []struct{ tag, data, want string }{
		{"salt/job/error", `{"key":"s","kwargs":{"token":"s","password":"s","username":"u"}}`, `{"key":"REDACTED","kwargs":{"token":"REDACTED","password":"REDACTED","username":"u"}}`},
		{"syndic/s/salt/job/1/error", `{"key":"s"}`, `{"key":"REDACTED"}`},
		{"salt/job/1/ret/a", `{"tok":"s","return":{"token":1},"fun_args":["a=1","password=s",{"Password":"s"}]}`, `{"tok":"REDACTED","return":{"token":1},"fun_args":["a=1","password=REDACTED",{"Password":"REDACTED"}]}`},
		{"salt/wheel/1/ret", `{"return":{"priv":"s","pub":"p"}}`, `{"return":{"priv":"REDACTED","pub":"p"}}`},
		{"salt/auth/creds", `{"creds":{"aes":"s"}}`, `{"creds":"REDACTED"}`},
		{"salt/netapi/hook/ci", `{"body":"a=1","post":{"a":1},"headers":{"X-Auth-Token":"s","Cookie":"s"}}`, `{"body":"a=1","post":{"a":1},"headers":{"X-Auth-Token":"REDACTED","Cookie":"REDACTED"}}`},
		{"salt/netapi/hook/ci", `{"body":"token=s","post":{"token":"s"}}`, `{"body":"REDACTED","post":{"token":"REDACTED"}}`},
		{"my/tag", `{"key":"k","token":null,"data":{"__pub_token":"s"}}`, `{"key":"k","token":null,"data":{"__pub_token":"REDACTED"}}`},
	} {
		e := fromJSON(test.tag, test.data)
		if got := Redact(e).Data.String(); got != test.want || e.Data.String() != test.data {
			t.Errorf("%s:\n got %s\nwant %s\nfrom %s", test.tag, got, test.want, e.Data)
		}
	}
}

func FuzzEvent(f *testing.F) {
	read, _ := loadVectors(f)
	for _, v := range read {
		f.Add([]byte(v.Tag + separator + string(v.event().Data)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		e, err := decode(body)
		if err != nil {
			return
		}
		typed, _ := Parse(e)
		expectSame(t, typed.Untyped(), e)
		clean := Redact(e)
		expectSame(t, Redact(clean), clean)
		for _, data := range []payload.Raw{clean.Data, trim(e.Data, 64)} {
			if _, err := (Event{e.Tag, data}).checked(); err != nil {
				t.Error(err)
			}
		}
	})
}

// FuzzPullSocket checks that any bytes cost no more than their connection.
func FuzzPullSocket(f *testing.F) {
	_, fired := loadVectors(f)
	for _, v := range fired {
		f.Add(v.frame())
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		bubble.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.serve(ServerConfig{})
			_, _ = f.dial(f.addr.Pull).Write(stream)
			synctest.Wait()
			c := f.client(ClientConfig{})
			roundTrip(t, c, subscribe(t, c, "still/*"), "still/there")
		})
	})
}
