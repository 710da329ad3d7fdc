package minion_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/lab/relay"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

// scriptedMaster has habits of Salt's master that ours lacks. Its fleet key and
// session key change apart, and an old one is refused at once.
type scriptedMaster struct {
	*rig
	publishes *transport.PublishServer

	mu             sync.Mutex
	fleet, session *crypt.Cipher
	serial         int64
	returns        map[string]int // by jid
	// onReturn runs between a return's arrival and its reply, which it gives.
	onReturn func() payload.Raw
	// replies are by command. A nil one is silence. The pillar is empty, and any other reply null.
	replies map[string]payload.Raw
	// lag is how long a reply takes once it is made.
	lag time.Duration
	// loads are the requests so far.
	loads []payload.Raw
}

func freshCipher() *crypt.Cipher { return must(crypt.GenerateCipher(must(suite.Resolve()).Symmetric)) }

func (r *rig) scriptedMaster() *scriptedMaster {
	s := &scriptedMaster{rig: r, fleet: freshCipher(), session: freshCipher(), returns: map[string]int{}, onReturn: payload.Nil}
	s.replies = map[string]payload.Raw{"_pillar": new(payload.Builder).Build()}
	cfg := transport.ServerConfig{Protocol: r.protocol}
	s.publishes = must(transport.NewPublishServer(transport.PublishConfig{ServerConfig: cfg}))
	requests := must(transport.NewRequestServer(s.serve, cfg))
	publishPort, requestPort := must(r.network.Listen("a:4505")), must(r.network.Listen("a:4506"))
	r.background(func(ctx context.Context) error { return s.publishes.Serve(ctx, publishPort) })
	r.background(func(ctx context.Context) error { return requests.Serve(ctx, requestPort) })
	return s
}

func (s *scriptedMaster) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func bytesIn(value payload.Raw, key string) []byte {
	data, _ := value.Get(key).Bytes()
	return data
}

func (s *scriptedMaster) sign(data []byte) []byte {
	return must(s.key.Sign(must(suite.Resolve()).Signing, data))
}

func (s *scriptedMaster) serve(_ context.Context, _ *transport.Peer, msg []byte) ([]byte, error) {
	s.mu.Lock()
	defer time.Sleep(s.lag)
	defer s.mu.Unlock()
	envelope, session := must(payload.Parse(msg)), s.session
	if string(bytesIn(envelope, "enc")) == "clear" {
		return s.welcome(envelope.Get("load")), nil
	}
	load, err := session.Open(envelope.Get("load"), "")
	if err != nil {
		return payload.Text("bad load"), nil //nolint:nilerr // that is Salt's answer
	}
	s.loads = append(s.loads, bytes.Clone(load))
	cmd, nonce := string(bytesIn(load, "cmd")), string(bytesIn(load, "nonce"))
	reply, scripted := s.replies[cmd]
	if !scripted {
		reply = payload.Nil()
	} else if reply == nil {
		return nil, errors.New("silence")
	}
	switch cmd {
	case "_pillar":
		key := freshCipher()
		wrapped := session.Encrypt(key.KeyString())
		data := new(payload.Builder).Bytes("key", wrapped).Raw("pillar", reply).Text("nonce", nonce).Build()
		signed := new(payload.Builder).Bytes("data", data).Bytes("sig", s.sign(data)).Build()
		return new(payload.Builder).Bytes("key", wrapped).Raw("pillar", key.Seal(signed, "")).Build(), nil
	case "_return":
		s.returns[string(bytesIn(load, "jid"))]++
		reply = s.onReturn()
	}
	return session.Seal(reply, nonce), nil
}

func (s *scriptedMaster) welcome(load payload.Raw) payload.Raw {
	resolved := must(suite.Resolve())
	exchange := crypt.Exchange{MinionID: "m", Nonce: string(bytesIn(load, "nonce")), Encryption: resolved.Encryption, Signing: resolved.Signing}
	offer := &crypt.Offer{Share: bytesIn(load, "minion_ephemeral"), Signature: bytesIn(load, "minion_ephemeral_sig")}
	answer := must(exchange.Answer(offer, s.key, must(crypt.ParsePublicKey(bytesIn(load, "pub"))), s.fleet, s.session))
	inner := new(payload.Builder).Text("enc", "pub").Text("pub_key", s.key.Public().PEM()).Int("publish_port", 4505).
		Bytes("master_ephemeral", answer.Share).Bytes("master_ephemeral_sig", answer.Signature).
		Bytes("aes_wrap", answer.Fleet).Bytes("session_wrap", answer.Session).Text("nonce", exchange.Nonce).Build()
	return new(payload.Builder).Text("enc", "clear").Bytes("load", inner).Bytes("sig", s.sign(inner)).Build()
}

// answer sets the reply to a command, in JSON. An empty text is silence.
func (s *scriptedMaster) answer(cmd, reply string) {
	raw, _ := payload.FromJSON([]byte(reply))
	s.locked(func() { s.replies[cmd] = raw })
}

// asked returns the requests with a command.
func (s *scriptedMaster) asked(cmd string) (loads []payload.Raw) {
	s.locked(func() {
		for _, load := range s.loads {
			if string(bytesIn(load, "cmd")) == cmd {
				loads = append(loads, load)
			}
		}
	})
	return loads
}

// result waits for a job's return.
func (s *scriptedMaster) result(within time.Duration, jid string) (r job.Return) {
	s.Helper()
	s.await(within, "the return of "+jid, func() bool {
		for _, load := range s.asked("_return") {
			if r = must(job.ParseReturn(load)); r.JID == jid {
				return true
			}
		}
		return false
	})
	return r
}

// script runs lines of the form "words => retcode value".
func (s *scriptedMaster) script(lines string) {
	s.Helper()
	for line := range strings.Lines(lines) {
		command, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		r := s.result(10*time.Minute, s.start("m", command))
		s.expect(fmt.Sprint(command, " => ", r.Retcode, r.Value), command+" => "+want)
	}
}

// sleep publishes a job that takes 100 ms.
func (s *scriptedMaster) sleep() (jid string) { return s.start("m", "test.sleep 0.1") }

// start publishes a function and its words to a compound target.
func (s *scriptedMaster) start(tgt, command string) (jid string) {
	words := strings.Fields(command)
	args, kwargs := job.ParseWords(words[1:])
	jid = s.ids.Next()
	s.publish(new(payload.Builder).Text("tgt", tgt).Text("tgt_type", "compound").Text("fun", words[0]).
		Raw("arg", must(job.NewCall(words[0], args, kwargs)).Args).Text("jid", jid))
	return jid
}

func (s *scriptedMaster) publish(load *payload.Builder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serial++
	sealed := s.fleet.Seal(load.Int("serial", s.serial).Build(), "")
	ciphertext, _ := sealed.Bytes()
	if err := s.publishes.Publish(new(payload.Builder).Text("enc", "aes").Raw("load", sealed).
		Text("sig_algo", string(must(suite.Resolve()).Signing)).Bytes("sig", s.sign(ciphertext)).Build(), nil); err != nil {
		s.Fatal(err)
	}
}

func TestKeysThatRotateApartLoseNoReturn(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		s, m := r.scriptedMaster(), r.minion()
		r.links["a:4506"].Delay(relay.Both, 40*time.Millisecond)
		session, fleet := func() { s.session = freshCipher() }, func() { s.fleet = freshCipher() }
		jobs := uint64(0)
		for i, rotate := range []func(){session, fleet, func() { session(); fleet() }} {
			for _, beforeAReply := range []bool{false, true} {
				signIns, once := m.Stats().SignIns, sync.OnceFunc(rotate)
				s.locked(func() { s.onReturn = func() payload.Raw { once(); return payload.Nil() } })
				for n := range 20 {
					if n == 2 && !beforeAReply {
						s.locked(once)
					}
					s.sleep()
					time.Sleep(15 * time.Millisecond)
				}
				jobs += 20
				r.await(time.Minute, "all returns", func() bool { return m.Stats().Returns == jobs })
				if n := m.Stats().SignIns - signIns; n != 1 {
					r.Errorf("rotation %d, before a reply %v: %d sign-ins", i, beforeAReply, n)
				}
			}
		}
		s.locked(func() {
			for jid, n := range s.returns {
				r.expect(fmt.Sprint(jid, " came ", n), jid+" came 1")
			}
			r.expect(len(s.returns), "120")
		})
	})
}

func TestAReturnOnWhichSaltRaisesIsTriedThreeTimes(t *testing.T) {
	onEveryTransport(t, func(r *rig) {
		s, fates := r.scriptedMaster(), make(chan error, 1)
		r.minion(func(cfg *minion.Config) {
			cfg.Hooks.OnReturn = func(_ context.Context, _ job.Return, err error) { fates <- err }
		})
		for raises, want := range map[int]error{2: nil, 100: minion.ErrRefused} {
			s.locked(func() {
				s.onReturn = func() payload.Raw {
					if raises--; raises >= 0 {
						return payload.Text("")
					}
					return payload.Nil()
				}
			})
			jid := s.sleep()
			if err := <-fates; !errors.Is(err, want) {
				r.Errorf("got %v, want %v", err, want)
			}
			s.locked(func() { r.expect(s.returns[jid], "3") })
		}
	})
}
