package channel

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/lab/vectors"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
	"github.com/saltwire/saltwire/transport/tcp"
	"github.com/saltwire/saltwire/transport/ws"
)

// mutualTLS serves both ends, with one certificate that names the master and the minion "m".
func mutualTLS() *tls.Config {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"master", "m"}}
	der, pool := must(x509.CreateCertificate(rand.Reader, template, template, public, private)), x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(der)))
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		RootCAs:      pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}

func TestTLSExcusesNeitherEncryptionNorAReplay(t *testing.T) {
	for _, protocol := range []transport.Protocol{tcp.Protocol(), ws.Protocol()} {
		bubble.Test(t, func(t *testing.T) {
			r, secure := newRig(t, protocol, nil), mutualTLS()
			server := must(transport.NewRequestServer(r.server.Handler(2), transport.ServerConfig{Protocol: protocol, TLS: secure}))
			listener := must(r.network.Listen("master:3"))
			go func() { _ = server.Serve(t.Context(), listener) }()
			c := r.client("m", func(cfg *ClientConfig) { cfg.Addr, cfg.Transport.TLS = "master:3", secure })
			g := must(c.grant(t.Context()))
			unencrypted := func(nonce string, value payload.Raw) payload.Raw {
				return payload.AppendBytes(nil, append([]byte("tls_opt::pickle::"+nonce), value...))
			}

			msg := payload.Raw(must(c.seal(g, "act", nil, crypt.NewNonce())))
			plain := with(msg, "load", unencrypted("", must(g.Session.Open(msg.Get("load"), ""))))
			if reply := payload.Raw(must(c.requests.Do(t.Context(), plain))); reply.String() != `"bad load"` || r.effects.Load() != 0 {
				t.Errorf("%s: an unencrypted request got %.60s", protocol.Name(), reply)
			}
			must(c.requests.Do(t.Context(), msg))
			if must(c.requests.Do(t.Context(), msg)); r.effects.Load() != 1 {
				t.Errorf("%s: a request and its copy had %d effects", protocol.Name(), r.effects.Load())
			}
			borrowed := secure.Clone()
			borrowed.Certificates = []tls.Certificate{{Certificate: secure.Certificates[0].Certificate, PrivateKey: mutualTLS().Certificates[0].PrivateKey}}
			if _, err := r.client("n", func(cfg *ClientConfig) { cfg.Addr, cfg.Transport.TLS = "master:3", borrowed }).SignIn(t.Context()); err == nil {
				t.Errorf("%s: a certificate counted without its key", protocol.Name())
			}
			if load, _, err := c.open(envelope{load: unencrypted("", numbered(1))}); err == nil {
				t.Errorf("%s: an unencrypted job opened as %s", protocol.Name(), load)
			}
		})
	}
}

func TestAMinionCannotClaimAnothersAnswer(t *testing.T) {
	r, sealed := replays{window: replayWindow}, make(payload.Raw, 40)
	for _, id := range []string{"db", "web"} {
		answer := must(r.once(t.Context(), id, sealed, func() (payload.Raw, error) { return payload.Text(id), nil }))
		if got, _ := answer.Text(); got != id {
			t.Errorf("%s got the answer for %s", id, got)
		}
	}
}

func TestAPrivateReplyKeepsToTheMastersAlgorithms(t *testing.T) {
	key := must(crypt.ParsePrivateKey([]byte(vectors.Crypto("exchange").Each()[0].Str("master_private_key")), ""))
	suite := crypt.Suite{Signing: crypt.PSSSHA256, Encryption: crypt.MLKEM768}
	strict := func(cfg *ServerConfig) {
		cfg.Authority = must(auth.NewAuthority(auth.AuthorityConfig{Key: key, Suite: suite, Policy: auth.Policy{Decide: auth.InsecureAcceptAll}}))
	}
	onEveryTransport(t, strict, func(t *testing.T, r *rig) {
		c := r.client("m", func(cfg *ClientConfig) {
			cfg.Identity = must(auth.NewIdentity(auth.IdentityConfig{ID: "m", Key: key, Suite: suite}))
		})
		msg := must(c.seal(must(c.grant(t.Context())), "secret", nil, crypt.NewNonce()))
		for _, field := range []string{"enc_algo", "sig_algo"} { // without one, SHA-1 is meant
			if reply := payload.Raw(must(c.requests.Do(t.Context(), with(msg, field, nil)))); reply.String() != `"bad load"` {
				t.Errorf("without %s: %.20s", field, reply)
			}
		}
		if must(c.DoPrivate(t.Context(), "secret", nil)); r.effects.Load() != 1 {
			t.Errorf("%d effects", r.effects.Load())
		}
	})
}

func TestAMinionCannotForeseeWhatTheMasterSignsForIt(t *testing.T) {
	onEveryTransport(t, nil, func(t *testing.T, r *rig) {
		c := r.client("m")
		g := must(c.grant(t.Context()))
		msg := must(c.seal(g, "secret", nil, crypt.NewNonce()))
		start := func() string {
			reply := payload.Raw(must(c.requests.Do(t.Context(), msg)))
			wrapped, _ := reply.Get("key").Bytes()
			signed, _ := must(must(c.unwrap(g, wrapped)).Open(reply.Get("pillar"), "")).Get("data").Bytes()
			return string(signed[:sha1.BlockSize])
		}
		if first := start(); first == start() {
			t.Errorf("both begin with %q", first)
		}
	})
}
