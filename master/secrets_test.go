package master_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

func TestAMinionsTokenReachesNoEvent(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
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
	})
}

func TestTheMinionsHereDoNotVouchForThoseBelowASyndic(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		for want, syndics := range map[error][]string{nil: nil, job.ErrDenied: {"a-syndic"}} {
			r := start(t, master.Config{Syndics: syndics, Operators: operators(eauth.Rule{On: "a*", Fun: "test.ping"})})
			r.minion("a")
			alice := &job.Credentials{Eauth: "sharedsecret", User: "alice", Password: "s3cret"}
			if _, err := r.Publish(t.Context(), job.Request{Target: target.Glob("*"), Fun: "test.ping", Auth: alice}); !errors.Is(err, want) {
				t.Errorf("with syndics %q: %v", syndics, err)
			}
		}
	})
}

func TestNoCommandDisclosesTheRootKey(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		dir := t.TempDir()
		r := start(t, master.Config{PKIDir: t.TempDir(), CacheDir: dir})
		file, c := must(filepath.Glob(dir + "/.*_key"))[0], r.minion("m")
		key := string(must(os.ReadFile(file)))
		fields := js(fmt.Sprintf(`{"path": %q, "saltenv": "base", "loc": 0, "user": "root", "tgt": "*", "fun": "test.ping"}`, file))
		// Salt once served the first three to anyone.
		for cmd := range strings.FieldsSeq(`_prep_auth_info _send_pub _prep_pub _master_opts _serve_file _file_find
			ping publish runner wheel mk_token get_token minion_pub minion_runner`) {
			asStranger, asMinion := r.clear(new(payload.Builder).Copy(fields).Text("cmd", cmd).Build()), must(c.Do(t.Context(), cmd, fields))
			if strings.Contains(string(asStranger)+string(asMinion), key) || cmd[0] == '_' && asStranger.String() != "{}" {
				t.Errorf("%s tells a stranger %.80s, and a minion %.80s", cmd, asStranger, asMinion)
			}
		}
		if n := r.Stats().Published; n > 0 {
			t.Errorf("%d jobs were published", n)
		}
	})
}
