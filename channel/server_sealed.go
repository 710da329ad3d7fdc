package channel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/internal/reply"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

// proven is a sealed request whose sender is known.
type proven struct {
	inner
	cipher  *crypt.Cipher // seals the reply
	session *auth.Session // nil if a request of protocol 2 names no id
}

// blamed marks an error as the sender's fault.
type blamed struct{ error }

func (r blamed) Unwrap() error { return r.error }

func blame(err error) error {
	if errors.Is(err, auth.ErrStale) || errors.Is(err, payload.ErrMalformed) || errors.Is(err, payload.ErrTooDeep) {
		return blamed{err}
	}
	return err
}

// prove is the one place where a request's identity is established. The outer id,
// the key that sealed the request, the inner id and the token must all agree.
func (s *Server) prove(ctx context.Context, e *envelope) (p proven, err error) {
	var load payload.Raw
	if e.version < auth.Version {
		p.cipher, load, err = s.cfg.Authority.OpenShared(ctx, e.load)
	} else if p.session, load, err = s.cfg.Authority.Open(ctx, e.id, e.load); err == nil {
		p.cipher = p.session.Cipher
	}
	if err != nil {
		return p, blame(err)
	}
	if p.inner, err = parseInner(load); err != nil {
		return p, blamed{fmt.Errorf("request of %.80q: %w", e.id, err)}
	}
	if e.version < auth.Version {
		if p.hasID {
			if p.session, err = s.cfg.Authority.Session(ctx, p.id); err != nil {
				return p, blame(err)
			}
		}
		route, known := s.cfg.Sealed[p.cmd]
		if p.token == nil && (!known || route.Tokenless) && (p.hasID || !route.Private && !route.Signed) {
			return p, nil
		}
	}
	if p.session == nil || p.id != p.session.ID {
		return p, blamed{fmt.Errorf("request of %.80q claims to be from %.80q", e.id, p.id)}
	}
	if err := p.session.CheckToken(p.token); err != nil {
		return p, blamed{err}
	}
	if s.cfg.MaxRequestAge > 0 && e.version >= auth.Version && p.sent < time.Now().Add(-s.cfg.MaxRequestAge).Unix() {
		return p, blamed{fmt.Errorf("request of %q is dated %s, beyond request_server_ttl: it is a replay, or a clock is wrong",
			p.id, time.Unix(p.sent, 0).UTC().Format(time.RFC3339))}
	}
	return p, nil
}

func (s *Server) serveSealed(ctx context.Context, peer *transport.Peer, e *envelope, publishPort int) (payload.Raw, error) {
	// A return that has arrived is stored even if its sender has gone.
	p, err := s.prove(context.WithoutCancel(ctx), e)
	if _, refused := errors.AsType[blamed](err); refused {
		return refuse(err)
	} else if err != nil {
		return nil, err
	}
	peer.Trust(p.id)
	if s.cfg.OnRequest != nil && p.hasID {
		s.cfg.OnRequest(p.id)
	}
	route, known := s.cfg.Sealed[p.cmd]
	switch {
	case p.cmd == checkCommand:
		return s.answerCheck(ctx, p, publishPort)
	case !known:
		return p.seal(new(payload.Builder).Build()), fmt.Errorf("unknown command %.80q from %q", p.cmd, p.id)
	case route.Signed:
		if err := s.checkSignature(ctx, p, e.signing); err != nil {
			return p.seal(payload.Bool(false)), err
		}
	}
	if route.Private {
		if err := s.cfg.Authority.CheckAlgorithms(p.session, e.signing, e.encryption); err != nil {
			return refuse(err)
		}
	}
	if route.paced && len(p.rest) <= smallRequest { // a larger one waits for its kind's share
		return s.intake.pace(func() ([]byte, error) { return s.answer(ctx, peer, e, p) })
	}
	return s.answer(ctx, peer, e, p)
}

// answer handles a request that has passed all checks, and seals the result.
func (s *Server) answer(ctx context.Context, peer *transport.Peer, e *envelope, p proven) (payload.Raw, error) {
	route := s.cfg.Sealed[p.cmd]
	s.requests.Add(1)
	ctx, sealed := reply.Begin(ctx)
	defer sealed()
	result, err := s.handle(ctx, route, &Request{Cmd: p.cmd, Minion: p.id, Load: p.rest, Addr: peer.Addr()}, e)
	if err != nil {
		return nil, fmt.Errorf("%s of %q: %w", p.cmd, p.id, err)
	}
	if result == nil {
		result = payload.Nil()
	}
	if route.Private {
		if result, err = s.sealPrivate(ctx, p, e, result); err != nil {
			return result, err
		}
	}
	// The handler keeps its place until the budget has room, so results cannot pile up here.
	buffer, err := private.Open(peer).Lend(len(result) + crypt.SealOverhead)
	switch {
	case err != nil:
		return nil, err
	case route.Private:
		return append(buffer, result...), nil
	}
	return p.cipher.AppendSeal(buffer, result, p.nonce), nil
}

// handle calls the route, and turns an error that will not pass into its reply.
func (s *Server) handle(ctx context.Context, route Route, r *Request, e *envelope) (result payload.Raw, err error) {
	leave, err := s.shares[commandOf(r.Cmd).kind].enter(len(r.Load))
	if err != nil {
		return nil, err
	}
	defer func() { leave(err) }()
	handle := func() (payload.Raw, error) {
		result, err := route.Handler(ctx, r)
		if err == nil || route.failure == nil || !refusal.Lasts(err) {
			return result, err
		}
		s.log.ErrorContext(ctx, "request failed", "cmd", r.Cmd, "minion", r.Minion, "error", err)
		return route.failure, nil
	}
	if route.Harmless != nil && route.Harmless(r) {
		return handle()
	}
	return s.replays.once(ctx, r.Minion, e.load, handle)
}

func (p proven) seal(result payload.Raw) payload.Raw { return p.cipher.Seal(result, p.nonce) }

func (s *Server) answerCheck(ctx context.Context, p proven, publishPort int) (payload.Raw, error) {
	current, err := s.cfg.Authority.Session(ctx, p.id)
	if err != nil || !current.Cipher.Equal(p.cipher) {
		return p.seal(payload.Nil()), nil
	}
	return p.seal(payload.AppendInt(nil, int64(publishPort))), nil
}

func (s *Server) checkSignature(ctx context.Context, p proven, alg crypt.Signing) error {
	if p.signature == nil {
		if s.cfg.RequireSignatures {
			return fmt.Errorf("dropped an unsigned %s of %q (set minion_sign_messages on the minion)", p.cmd, p.id)
		}
		return nil
	}
	signed := payload.Normalize(p.rest)
	err := p.session.Key.Verify(alg, signed, p.signature)
	if err != nil { // 3006.12 signs before it adds the two times
		err = p.session.Key.Verify(alg, new(payload.Builder).Copy(signed, "ts", "_stamp").Build(), p.signature)
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s of %q: %w", p.cmd, p.id, err)
	if s.cfg.DropBadSignatures {
		return err
	}
	s.log.WarnContext(ctx, "bad signature let through (see drop_messages_signature_fail)", "error", err)
	return nil
}

func (s *Server) sealPrivate(ctx context.Context, p proven, e *envelope, result payload.Raw) (payload.Raw, error) {
	if err := s.signers.Enter(ctx); err != nil {
		return nil, err
	}
	defer s.signers.Leave()
	if e.version < auth.Version && e.encryption.IsExchange() {
		return refuse(errors.New("protocol 2 has no key exchange"))
	}
	cipher, wrapped, err := p.session.ReplyKey(e.encryption)
	if err != nil {
		return refuse(fmt.Errorf("%s of %q: %w", p.cmd, p.id, err))
	}
	// A minion can choose most of what is signed here. Were the start known too, as the
	// reused key is, it could prepare a SHA-1 collision with a job of its own making.
	data := new(payload.Builder).Grow(len(result)+len(wrapped)+128).Text("random", crypt.NewNonce()).
		Bytes("key", wrapped).Raw("pillar", result).Text("nonce", p.nonce).Build()
	signature, err := s.cfg.Authority.Key().Sign(e.signing, data)
	if err != nil {
		return refuse(fmt.Errorf("%s of %q: %w", p.cmd, p.id, err))
	}
	signed := new(payload.Builder).Grow(len(data)+len(signature)+32).Bytes("data", data).Bytes("sig", signature).Build()
	sealed := cipher.Seal(signed, "")
	return new(payload.Builder).Grow(len(sealed)+len(wrapped)+32).Bytes("key", wrapped).Raw("pillar", sealed).Build(), nil
}
