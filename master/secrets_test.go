package master_test

import (
	"errors"
	"testing"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
)

func TestAMinionsTokenReachesNoEvent(t *testing.T) {
	r := start(t, master.Config{})
	c := r.minion("m")
	r.events()
	r.ask(c, "_return", `{"jid": "1", "fun": "f", "return": 1}`)
	r.ask(c, "_minion_event", `{"tag": "mine", "data": {}}`)
	events := r.events()
	if len(events) != 2 {
		t.Fatalf("%d events", len(events))
	}
	for _, e := range events {
		if e.Data.Get("tok") != nil {
			t.Errorf("%s has the token", e.Tag)
		}
	}
}

func TestTheMinionsHereDoNotVouchForThoseBelowASyndic(t *testing.T) {
	for want, syndics := range map[error][]string{nil: nil, job.ErrDenied: {"a-syndic"}} {
		r := start(t, master.Config{Syndics: syndics, Operators: operators(eauth.Rule{On: "a*", Fun: "test.ping"})})
		r.minion("a")
		alice := &job.Credentials{Eauth: "sharedsecret", User: "alice", Password: "s3cret"}
		if _, err := r.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "test.ping", Auth: alice}); !errors.Is(err, want) {
			t.Errorf("with syndics %q: %v", syndics, err)
		}
	}
}
