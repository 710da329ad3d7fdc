package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// SignIn answers the load of a sign-in. If the minion is not let in, the error
// says why, and the reply is still to be sent unless it is nil. It is nil when the
// master is busy or a store fails, since a refusal makes Salt's minion exit.
func (a *Authority) SignIn(ctx context.Context, load payload.Raw, publishPort int) (reply payload.Raw, err error) {
	r, err := parseRequest(load)
	if err != nil {
		return payload.Text("bad load"), err
	}
	if ret, err := a.checkAlgorithms(r); err != nil {
		inner := new(payload.Builder).Text("ret", ret).Build()
		return new(payload.Builder).Text("enc", "clear").Raw("load", inner).Build(), err
	}
	// Salt's minion repeats a sign-in that timed out byte for byte.
	digest := sha256.Sum256(load)
	if reply := a.repeatedReply(ctx, r, digest); reply != nil {
		return reply, nil
	}
	if r.lane = &a.newcomers; a.stillAccepted(ctx, r) == nil {
		r.lane = &a.returning
	}
	defer r.lane.queued.Add(-1)
	if r.lane.queued.Add(1) > int64(a.cfg.MaxQueue) {
		return nil, ErrBusy
	}
	if err := job.CheckMinionID(r.MinionID); err != nil {
		return a.refuse(ctx, r, payload.Bool(false), err)
	}
	if r.Encryption.IsExchange() {
		if _, err := a.work(ctx, r, func() (payload.Raw, error) { return nil, r.Verify(&r.offer, r.key) }); err != nil {
			return a.refuse(ctx, r, payload.Bool(false), fmt.Errorf("key exchange of %q: %w", r.MinionID, err))
		}
	}
	who := Applicant{r.MinionID, r.key, r.grains}
	outcome, err := a.admit(ctx, who)
	if err != nil {
		return nil, err
	}
	switch outcome {
	case OutcomeAccept:
		reply, err = a.accept(ctx, r, digest, publishPort)
	case OutcomePend:
		reply, err = a.refuse(ctx, r, payload.Bool(true), fmt.Errorf("key of %q is %w", who.ID, ErrPending))
	case OutcomeFull:
		reply, err = a.refuse(ctx, r, payload.Text("full"), fmt.Errorf("no room for %q: %w", who.ID, ErrFull))
	default:
		reply, err = a.refuse(ctx, r, payload.Bool(false), fmt.Errorf("key of %q was %w", who.ID, ErrRejected))
	}
	if reply != nil && a.cfg.OnSignIn != nil {
		a.cfg.OnSignIn(ctx, who, outcome)
	}
	return reply, err
}

// work runs the costly part of a sign-in on the pool, unless its caller has gone.
func (a *Authority) work(ctx context.Context, r *request, f func() (payload.Raw, error)) (payload.Raw, error) {
	if err := r.lane.front.Enter(ctx); err != nil {
		return nil, err
	}
	defer r.lane.front.Leave()
	if err := a.workers.Enter(ctx); err != nil {
		return nil, err
	}
	defer a.workers.Leave()
	return f()
}

// CheckAlgorithms applies the rules of a sign-in to the algorithms that a later request
// names. They travel outside its seal, where anyone could put weaker ones.
func (a *Authority) CheckAlgorithms(s *Session, signing crypt.Signing, encryption crypt.Encryption) error {
	_, err := a.checkAlgorithms(&request{Exchange: crypt.Exchange{MinionID: s.ID, Signing: signing, Encryption: encryption}, key: s.Key})
	return err
}

func (a *Authority) checkAlgorithms(r *request) (ret string, err error) {
	own, kind := a.cfg.Suite, a.cfg.Suite.Key
	switch {
	case own.Signing != "" && r.Signing != own.Signing, r.Signing.Check(kind) != nil:
		ret = "bad sig algo"
	case own.Encryption != "" && r.Encryption != own.Encryption, r.Encryption.Check(kind) != nil, r.Encryption.Check(r.key.Type()) != nil:
		ret = "bad enc algo"
	default:
		return "", nil
	}
	const open = "any that suits the key"
	return ret, fmt.Errorf("%w: %.80q has key_type %s, signing_algorithm %.40q and encryption_algorithm %.40q; the master has %s, %q and %q",
		ErrMismatch, r.MinionID, r.key.Type(), r.Signing, r.Encryption, kind, cmp.Or(own.Signing, open), cmp.Or(own.Encryption, open))
}

func (a *Authority) refuse(ctx context.Context, r *request, ret payload.Raw, why error) (payload.Raw, error) {
	reply, err := a.work(ctx, r, func() (payload.Raw, error) { return a.sign(r, new(payload.Builder).Raw("ret", ret)) })
	return reply, cmp.Or(err, why)
}

func (a *Authority) sign(r *request, inner *payload.Builder) (payload.Raw, error) {
	load := inner.Text("nonce", r.Nonce).Build()
	signature, err := a.cfg.Key.Sign(r.Signing, load)
	if err != nil {
		return nil, err
	}
	return new(payload.Builder).Grow(len(load)+len(signature)+32).
		Text("enc", "clear").Bytes("load", load).Bytes("sig", signature).Build(), nil
}

func (a *Authority) repeatedReply(ctx context.Context, r *request, digest [sha256.Size]byte) payload.Raw {
	e, err := a.current(ctx)
	if err != nil {
		return nil
	}
	s := e.kept(r.MinionID)
	if s == nil {
		return nil
	}
	if last := s.signIn.Load(); last != nil && last.request == digest && a.stillAccepted(ctx, r) == nil {
		return last.reply
	}
	return nil
}

func (a *Authority) stillAccepted(ctx context.Context, r *request) error {
	key, err := a.keys.Get(ctx, Accepted, r.MinionID)
	if err == nil && !key.Equal(r.key) {
		return fmt.Errorf("key of %q was replaced while it signed in", r.MinionID)
	} else if err == nil {
		r.key = key // a store keeps its own, so the session need not hold a second
	}
	return err
}

func (a *Authority) accept(ctx context.Context, r *request, digest [sha256.Size]byte, publishPort int) (payload.Raw, error) {
	for {
		var s *Session
		reply, err := a.work(ctx, r, func() (payload.Raw, error) {
			e, err := a.current(ctx)
			if err == nil {
				s, err = e.session(r.MinionID, r.key)
			}
			if err != nil {
				return nil, err
			}
			return a.welcome(r, s, publishPort)
		})
		if err != nil {
			return nil, err
		}
		if err = a.cfg.Generations.Grant(ctx, s.epoch.Number, holderOf(r.MinionID, r.key)); errors.Is(err, ErrRotated) {
			continue
		}
		// Had the key gone just before the grant, no audit would have seen it as a holder.
		if err == nil {
			err = a.stillAccepted(ctx, r)
		}
		if err != nil {
			return nil, fmt.Errorf("give keys to %q: %w", r.MinionID, err)
		}
		s.signIn.Store(&answered{digest, reply})
		s.keep()
		return reply, nil
	}
}

func (a *Authority) welcome(r *request, s *Session, publishPort int) (payload.Raw, error) {
	inner := new(payload.Builder).Grow(1800).Text("enc", "pub").Text("pub_key", a.cfg.Key.Public().PEM()).
		Int("publish_port", int64(publishPort)).Bool(jointField, true)
	if err := a.vouch(inner, r.Signing); err != nil {
		return nil, err
	}
	if r.Encryption.IsExchange() {
		answer, err := r.Answer(&r.offer, a.cfg.Key, r.key, s.epoch.fleet, s.Cipher)
		if err != nil {
			return nil, fmt.Errorf("key exchange of %q: %w", r.MinionID, err)
		}
		return a.sign(r, inner.Bytes("master_ephemeral", answer.Share).Bytes("master_ephemeral_sig", answer.Signature).
			Bytes("aes_wrap", answer.Fleet).Bytes("session_wrap", answer.Session))
	}
	keys, keysErr := s.encryptedKeys(r.Encryption)
	proof, proofErr := s.epoch.proof()
	if err := errors.Join(keysErr, proofErr); err != nil {
		return nil, fmt.Errorf("encrypt keys for %q: %w", r.MinionID, err)
	}
	inner.Bytes("aes", keys.fleet).Bytes("session", keys.session).Bytes("sig", proof)
	// A token that does not open was made for another master's key. The minion will say so.
	if r.token != nil {
		if secret, err := a.cfg.Key.Decrypt(r.Encryption, r.token); err == nil {
			if token, err := r.key.Encrypt(r.Encryption, secret); err == nil {
				inner.Bytes("token", token)
			}
		}
	}
	return a.sign(r, inner)
}

func (a *Authority) vouch(inner *payload.Builder, alg crypt.Signing) error {
	text := a.cfg.KeySignature
	if made, ok := a.vouched.Load(alg); ok {
		text = made.(string)
	} else if text == "" && a.cfg.SigningKey != nil {
		signature, err := a.cfg.SigningKey.Sign(alg, []byte(a.cfg.Key.Public().PEM()))
		if err != nil {
			return fmt.Errorf("sign the master's key: %w", err)
		}
		text = base64.StdEncoding.EncodeToString(signature) + "\n"
		a.vouched.Store(alg, text)
	}
	if text != "" {
		inner.Text("pub_sig", text)
	}
	return nil
}
