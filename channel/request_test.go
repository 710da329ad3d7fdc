package channel

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/vectors"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
	"github.com/saltwire/saltwire/transport/zeromq"
)

func TestOnlyARequestWhoseEveryPartAgreesIsHandled(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		c, victim := r.client("m"), r.client("victim")
		g := must(c.grant(t.Context()))
		must(victim.SignIn(t.Context()))
		envelope := payload.Raw(must(c.seal(g, "act", nil, crypt.NewNonce())))
		inner := must(g.Session.Open(envelope.Get("load"), ""))
		resealed := func(inner payload.Raw) payload.Raw { return with(envelope, "load", g.Session.Seal(inner, "")) }
		other := payload.Text("victim")
		for name, msg := range map[string]payload.Raw{
			"another outer id":       with(envelope, "id", other),
			"another inner id":       resealed(with(inner, "id", other)),
			"another id in both":     with(resealed(with(inner, "id", other)), "id", other),
			"two inner ids":          resealed(new(payload.Builder).Raw("id", other).Copy(inner).Build()),
			"an id in disguise":      resealed(new(payload.Builder).Copy(inner).Entry(payload.Raw("\xd5\x01id"), other).Build()),
			"no token":               resealed(with(inner, "tok", nil)),
			"another's token":        resealed(with(inner, "tok", payload.AppendBytes(nil, must(victim.cfg.Identity.Token())))),
			"the fleet key":          with(envelope, "load", g.Fleet.Seal(inner, "")),
			"protocol 2":             with(with(envelope, "load", g.Fleet.Seal(inner, "")), "version", payload.AppendInt(nil, 2)),
			"clear under protocol 2": newEnvelope("clear", with(nil, "cmd", payload.Text("open")), 0).Int("version", 2).Build(),
			"not a map":              resealed(payload.List()),
			"not an envelope":        payload.List(),
		} {
			if reply := payload.Raw(must(c.requests.Do(t.Context(), msg))); reply.String() != `"bad load"` {
				t.Errorf("%s: %.60s", name, reply)
			}
		}
		for name, reply := range map[string]payload.Raw{
			"a sealed command in clear": must(DoClear(t.Context(), c.requests, inner)),
			"a clear command sealed":    must(c.Do(t.Context(), "open", nil)),
		} {
			if reply.String() != "{}" {
				t.Errorf("%s: %s", name, reply)
			}
		}
		if reply := must(c.Do(t.Context(), "act", with(nil, "id", other))); reply.String() != `"m"` || r.effects.Load() != 1 {
			t.Errorf("answered as %s, with %d effects", reply, r.effects.Load())
		}
	})
}

func TestARecordedRequestHasNoSecondEffect(t *testing.T) {
	onEveryTransport(t, func(cfg *ServerConfig) { cfg.MaxRequestAge = 10 * time.Minute }, func(t *testing.T, r *rig) {
		c, nonce := r.client("m"), crypt.NewNonce()
		g := must(c.grant(t.Context()))
		msg := must(c.seal(g, "act", nil, nonce))
		for _, age := range []time.Duration{0, 0, 9 * time.Minute} {
			time.Sleep(age)
			if got, err := g.Session.Open(must(c.requests.Do(t.Context(), msg)), nonce); got.String() != `"m"` {
				t.Errorf("after %v: %s, %v", age, got, err)
			}
		}
		time.Sleep(2 * time.Minute)
		if reply := payload.Raw(must(c.requests.Do(t.Context(), msg))); reply.String() != `"bad load"` || r.effects.Load() != 1 {
			t.Errorf("stale: %.60s, with %d effects", reply, r.effects.Load())
		}
	})
}

func TestConcurrentRequestsShareOneSignIn(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		c := r.client("m")
		for round := range uint64(3) {
			var group sync.WaitGroup
			for range 20 {
				group.Go(func() {
					err := retry.Do(t.Context(), retry.Policy{}, func(ctx context.Context) error {
						_, err := c.Do(ctx, "act", nil)
						return err
					})
					if err != nil {
						t.Error(err)
					}
				})
			}
			if group.Wait(); c.Stats().SignIns != round+1 || r.effects.Load() != int64(20*(round+1)) {
				t.Fatalf("round %d: %d sign-ins, %d effects", round, c.Stats().SignIns, r.effects.Load())
			}
			check(t, r.authority.Rotate(t.Context()))
			time.Sleep(11 * time.Minute) // the old keys no longer open requests
		}
	})
}

func TestRepliesThatAreNotTheAnswerAreClassified(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		c := r.client("m")
		var earlier []byte
		r.intercept(func(msg []byte, serve func([]byte) ([]byte, error)) (reply []byte, err error) {
			earlier, err = serve(msg)
			return earlier, err
		})
		must(c.Do(t.Context(), "act", nil))
		for name, want := range map[string]struct {
			reply   payload.Raw
			class   retry.Class
			signsIn bool
		}{
			"stale keys":        {payload.Text("bad load"), retry.SignIn, true},
			"handler failed":    {payload.Text("Some exception handling minion payload"), retry.Unknown, false},
			"cluster not ready": {must(payload.FromJSON([]byte(`{"load": {"cluster_retry": true}}`))), retry.Wait, false},
			"a new session key": {must(crypt.GenerateCipher(crypt.AESCBC)).Seal(payload.Nil(), ""), retry.Unknown, true},
			"an earlier answer": {earlier, retry.Unknown, true},
		} {
			before := c.Stats().SignIns
			r.intercept(func([]byte, func([]byte) ([]byte, error)) ([]byte, error) { return want.reply, nil })
			_, err := c.Do(t.Context(), "act", nil)
			r.meddle.Store(nil)
			must(c.Do(t.Context(), "act", nil))
			if err == nil || retry.Classify(err) != want.class || (c.Stats().SignIns > before) != want.signsIn {
				t.Errorf("%s: %v (%v), %d sign-ins", name, err, retry.Classify(err), c.Stats().SignIns-before)
			}
		}
	})
}

func TestAPrivateReplyNeedsTheMastersSignatureAndTheNonce(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		c, other := r.client("m"), r.client("other")
		g := must(c.grant(t.Context()))
		reply, nonce, err := c.exchange(t.Context(), g, "secret", nil)
		if got := must(c.openPrivate(g, reply, nonce)); err != nil || got.String() != `"m"` {
			t.Fatalf("%s, %v", got, err)
		}
		if _, err := c.openPrivate(g, reply, crypt.NewNonce()); !errors.Is(err, crypt.ErrNonce) {
			t.Errorf("replayed: %v", err)
		}
		if _, err := c.openPrivate(grant{Credentials: &auth.Credentials{Session: g.Session, Master: quickKey().Public()}}, reply, nonce); !errors.Is(err, crypt.ErrSignature) {
			t.Errorf("signed by another: %v", err)
		}
		if _, err := other.openPrivate(must(other.grant(t.Context())), reply, nonce); !errors.Is(err, crypt.ErrDecrypt) {
			t.Errorf("read by another minion: %v", err)
		}
	})
}

func TestSignedRequests(t *testing.T) {
	strict := func(cfg *ServerConfig) { cfg.RequireSignatures, cfg.DropBadSignatures = true, true }
	onEveryTransport(t, strict, func(t *testing.T, r *rig) {
		c := r.client("m", func(cfg *ClientConfig) { cfg.SignRequests = true })
		g, nonce := must(c.grant(t.Context())), crypt.NewNonce()
		envelope := payload.Raw(must(c.seal(g, "act", must(payload.FromJSON([]byte(`{"z": {"b": 1, "a": 2}}`))), nonce)))
		inner := must(g.Session.Open(envelope.Get("load"), ""))
		for want, loads := range map[string][]payload.Raw{`"m"`: {inner}, "false": {with(inner, "sig", nil), with(inner, "z", payload.Nil())}} {
			for _, load := range loads {
				reply := must(c.requests.Do(t.Context(), with(envelope, "load", g.Session.Seal(load, ""))))
				if got := must(g.Session.Open(reply, nonce)); got.String() != want {
					t.Errorf("got %s, want %s", got, want)
				}
			}
		}
	})
}

func TestASlowClockIsNamedAndDoesNotSpin(t *testing.T) {
	onEveryTransport(t, func(cfg *ServerConfig) { cfg.MaxRequestAge = time.Minute }, func(t *testing.T, r *rig) {
		mended := time.Now().Add(5 * time.Minute)
		var last error
		c := r.client("m", func(cfg *ClientConfig) {
			cfg.Now = func() time.Time {
				if time.Now().Before(mended) {
					return time.Now().Add(-time.Hour)
				}
				return time.Now().Add(time.Hour)
			}
		})
		check(t, retry.Do(t.Context(), retry.Policy{OnRetry: func(err error, _ retry.Class, _ time.Duration) { last = err }}, func(ctx context.Context) error {
			_, err := c.Do(ctx, "act", nil)
			return err
		}))
		if _, plain := errors.AsType[*PlainError](last); !plain || !strings.Contains(last.Error(), "clock") || c.Stats().SignIns > 100 {
			t.Errorf("%d sign-ins in five minutes; %v", c.Stats().SignIns, last)
		}
	})
}

func TestAFailedHandlerSendsNothing(t *testing.T) {
	failing := func(cfg *ServerConfig) {
		cfg.Sealed["fail"] = Route{Handler: func(context.Context, *Request) (payload.Raw, error) { return nil, errors.New("disk full") }}
	}
	onEveryTransport(t, failing, func(t *testing.T, r *rig) {
		_, err := r.client("m").Do(t.Context(), "fail", nil)
		if _, plain := errors.AsType[*PlainError](err); plain || retry.Classify(err) != retry.Unknown || r.server.Stats().Unanswered != 1 {
			t.Errorf("%v; %+v", err, r.server.Stats())
		}
	})
}

func TestReadsRecordedMessagesOfRealSalt(t *testing.T) {
	for _, v := range vectors.Crypto("exchange").Each() {
		key := func(name string) *crypt.PrivateKey { return must(crypt.ParsePrivateKey([]byte(v.Str(name)), "")) }
		g := grant{Credentials: &auth.Credentials{
			Fleet: must(crypt.ParseCipher([]byte(v.Str("aes")))), Session: must(crypt.ParseCipher([]byte(v.Str("session")))), Master: key("master_private_key").Public(),
		}}
		c := &Client{latest: g, cfg: ClientConfig{Identity: must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: key("minion_private_key")}))}}
		c.learnFleet(g.Fleet)

		request := must(parseInner(must(g.Session.Open(must(parseEnvelope(v.B64("request", "request"))).load, ""))))
		if _, err := g.Session.Open(v.B64("request", "reply"), request.nonce); err != nil || request.cmd != "_return" || request.rest.Get("tok") != nil {
			t.Errorf("request %s: %v", request.rest, err)
		}
		publish := must(parseEnvelope(v.B64("publish", "envelope")))
		if job, _, err := c.open(publish); errors.Join(err, c.checkPublisher(publish)) != nil || job.String() != v.At("publish", "job").String() {
			t.Errorf("publish %s: %v", job, err)
		}
		if got, err := c.openPrivate(g, v.B64("pillar", "reply"), v.Str("pillar", "nonce")); got.String() != v.At("pillar", "result").String() {
			t.Errorf("pillar %s: %v", got, err)
		}
	}
}

// FuzzRequest tries each input as a message from a stranger, and as a load from a minion that is signed in.
func FuzzRequest(f *testing.F) {
	r := newRig(f, zeromq.Protocol(), nil)
	c := r.client("m")
	g := must(c.grant(f.Context()))
	envelope := payload.Raw(must(c.seal(g, "act", nil, crypt.NewNonce())))
	f.Add([]byte(envelope))
	f.Add([]byte(must(g.Session.Open(envelope.Get("load"), ""))))
	f.Fuzz(func(t *testing.T, in []byte) {
		for _, msg := range [][]byte{in, with(envelope, "load", g.Session.Seal(in, ""))} {
			if _, err := payload.Parse(must(c.requests.Do(t.Context(), msg))); err != nil {
				t.Errorf("reply: %v", err)
			}
		}
		if p, err := r.server.prove(t.Context(), new(must(parseEnvelope(with(envelope, "load", g.Session.Seal(in, "")))))); err == nil {
			if p.rest.Get("id").String() != `"m"` || p.rest.Get("tok") != nil {
				t.Errorf("a handler would see %s", p.rest)
			}
		}
	})
}

func BenchmarkRequest(b *testing.B) {
	r := newRig(b, zeromq.Protocol(), nil)
	c := r.client("m", func(cfg *ClientConfig) { cfg.Transport.Dial = r.network.Dial })
	fields := with(nil, "return", payload.Text(strings.Repeat("x", 1024)))
	b.ReportAllocs()
	for b.Loop() {
		must(c.Do(b.Context(), "act", fields))
	}
}

func TestACallWhoseResultDoesNotFitIsNotRepeated(t *testing.T) {
	calls := 0
	count := Handle(func(context.Context, string, struct{}) (string, error) { calls++; return "text", nil })
	onEveryTransport(t, func(cfg *ServerConfig) { cfg.Sealed["count"] = count }, func(t *testing.T, r *rig) {
		c := r.client("m")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		calls = 0
		err := retry.Do(ctx, retry.Policy{}, func(ctx context.Context) error {
			_, err := Call[int](ctx, c, "count", struct{}{})
			return err
		})
		if _, misfit := errors.AsType[*payload.TypeError](err); !misfit || calls != 1 {
			t.Errorf("%d calls, and %v", calls, err)
		}
	})
}
