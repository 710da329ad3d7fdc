package master_test

import (
	"slices"
	"testing"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

// The job store cannot tell these from their repeats.
func TestARecordedReturnOrEventHasNoSecondEffect(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		r := start(t, master.Config{Syndics: []string{"syn"}})
		identity := must(auth.NewIdentity(auth.IdentityConfig{ID: "syn", Key: must(crypt.GenerateKey(quickSuite()))}))
		c, requests := must(channel.NewClient(channel.ClientConfig{Addr: r.Addr(), Identity: identity, Transport: r.wire()})), must(transport.NewRequestClient(r.Addr(), r.wire()))
		defer c.Close()
		defer requests.Close()
		session := must(c.SignIn(t.Context())).Session
		r.events()
		for _, load := range []string{
			`{"cmd": "_syndic_return", "load": [{"jid": "req", "fun": "f", "return": {"far": {"return": 1}}}]}`,
			`{"cmd": "_syndic_return", "jid": "nocache", "return": {"far": {"return": 1}}}`,
			`{"cmd": "_return", "jid": "req", "fun": "f", "return": 1}`,
			`{"cmd": "_minion_event", "tag": "app/deploy", "data": {}}`,
		} {
			sealed := session.Seal(new(payload.Builder).Copy(js(load)).Text("id", "syn").Bytes("tok", must(identity.Token())).Build(), "")
			msg := new(payload.Builder).Text("enc", "aes").Raw("load", sealed).Int("version", 3).Text("id", "syn").Build()
			var fired []int
			for range 3 {
				must(session.Open(must(requests.Do(t.Context(), msg)), ""))
				fired = append(fired, len(r.tags()))
			}
			if !slices.Equal(fired, []int{1, 0, 0}) {
				t.Errorf("%s and its copies fire %v events", load, fired)
			}
		}
	})
}
