package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/reply"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/transport"
)

// ServerConfig configures a [Server].
type ServerConfig struct {
	// Authority is required.
	Authority *auth.Authority
	// Sealed has the commands of signed-in minions, and Clear those that anyone
	// may send, whose handlers must check credentials. Neither reaches the other's.
	// As in Salt, an unknown command gets an empty map.
	Sealed map[string]Route
	Clear  map[string]Handler

	// MaxRequestAge refuses a request that its minion dated further back (Salt's
	// request_server_ttl). It needs clocks that agree, so the default is no limit.
	MaxRequestAge time.Duration
	// RequireSignatures drops a return that its minion has not signed, and DropBadSignatures one whose signature is
	// wrong, which is otherwise only logged (Salt's require_minion_sign_messages and drop_messages_signature_fail).
	RequireSignatures, DropBadSignatures bool

	// Intake is how many small returns are handled at once while the others wait, which
	// saves memory in a burst. They stop waiting if their handler is slow. The default is 256.
	Intake int
	// OnRequest, if set, is told the id of each request that has proved it.
	OnRequest func(minion string)
	// Logger is silent if nil.
	Logger *slog.Logger
}

// ServerStats counts a [Server]'s work.
type ServerStats struct {
	SignIns    uint64 // that were accepted
	Requests   uint64 // sealed and clear, that reached a handler
	Refused    uint64 // messages that failed a check
	Unanswered uint64 // because a handler or a store failed, or the sender left
}

// Server is the master's end of the request channel. It is safe for concurrent use.
type Server struct {
	handlerDoor
	cfg     ServerConfig
	log     *slog.Logger
	replays replays
	intake  intake
	shares  map[string]*share // by kind of command
	signers gate.Gate         // keeps a fleet's pillars from taking every core

	signIns, requests, refused, unanswered atomic.Uint64
}

// handlerDoor has the [Server.Handler] for a role that gives it straight to the transport. It may return a [reply.Later].
type handlerDoor = private.Door[func(publishPort int) transport.Handler]

// NewServer checks the configuration.
func NewServer(cfg ServerConfig) (*Server, error) {
	if cfg.Authority == nil {
		return nil, errors.New("a server needs an authority")
	}
	for cmd, route := range cfg.Sealed {
		if route.Handler == nil {
			return nil, fmt.Errorf("the route of %q has no handler", cmd)
		}
	}
	cfg.Sealed, cfg.Clear = maps.Clone(cfg.Sealed), maps.Clone(cfg.Clear)
	s := &Server{cfg: cfg, log: logs.Limited(cfg.Logger)}
	s.handlerDoor = private.Hide(s.handler)
	s.intake.free, s.shares = cmp.Or(max(cfg.Intake, 0), 256), map[string]*share{}
	for cmd := range cfg.Sealed {
		s.shares[commandOf(cmd).kind] = &share{bytes: semaphore.NewWeighted(shareBytes)}
	}
	s.signers = make(gate.Gate, private.Open(cfg.Authority).Workers())
	s.replays.window = max(replayWindow, cfg.MaxRequestAge)
	return s, nil
}

// Stats returns the server's counters.
func (s *Server) Stats() ServerStats {
	return ServerStats{s.signIns.Load(), s.requests.Load(), s.refused.Load(), s.unanswered.Load()}
}

// Handler serves a request port whose minions are to subscribe at publishPort.
func (s *Server) Handler(publishPort int) transport.Handler {
	handle := s.handler(publishPort)
	return func(ctx context.Context, peer *transport.Peer, msg []byte) ([]byte, error) {
		return reply.Await(handle(ctx, peer, msg))
	}
}

func (s *Server) handler(publishPort int) transport.Handler {
	return func(ctx context.Context, peer *transport.Peer, msg []byte) ([]byte, error) {
		answer, err := s.serve(ctx, peer, msg, publishPort)
		if later := reply.LaterOf(err); later != nil {
			finish := later.Finish
			later.Finish = func() ([]byte, error) {
				answer, err := finish()
				return s.account(ctx, peer, answer, err)
			}
			return nil, later
		}
		return s.account(ctx, peer, answer, err)
	}
}

// account counts and logs a refusal or a failure. Only a failure stays an error.
func (s *Server) account(ctx context.Context, peer *transport.Peer, answer []byte, err error) ([]byte, error) {
	switch {
	case err == nil:
	case answer != nil:
		s.refused.Add(1)
		s.log.Log(ctx, refusalLevel(err), "request refused", "peer", peer.Addr(), "error", err)
	default:
		s.unanswered.Add(1)
		if !errors.Is(err, context.Canceled) {
			s.log.ErrorContext(ctx, "request left unanswered", "peer", peer.Addr(), "error", err)
		}
		return nil, err
	}
	return answer, nil
}

// refusalLevel keeps what is routine out of the warnings.
func refusalLevel(err error) slog.Level {
	if errors.Is(err, auth.ErrPending) || errors.Is(err, auth.ErrStale) {
		return slog.LevelInfo
	}
	return slog.LevelWarn
}

// refuse gives every failed check the same reply, so that it tells a stranger nothing.
func refuse(err error) (payload.Raw, error) { return payload.Text(badLoad), err }

// serve returns an error with a reply for a refusal, and without one for a failure.
func (s *Server) serve(ctx context.Context, peer *transport.Peer, msg []byte, publishPort int) (payload.Raw, error) {
	e, err := parseEnvelope(msg)
	if err != nil {
		return refuse(err)
	}
	if lowest := s.cfg.Authority.MinVersion(); e.version < lowest {
		if !e.sealed {
			e.id, _ = e.load.Get("id").Text()
		}
		return refuse(fmt.Errorf("%w: %.80q speaks protocol %d, and minimum_auth_version is %d", auth.ErrVersion, e.id, e.version, lowest))
	}
	if e.sealed {
		return s.serveSealed(ctx, peer, &e, publishPort)
	}
	if e.load.Kind() != payload.KindMap {
		return refuse(errEnvelope)
	}
	cmd, _ := e.load.Get("cmd").Text()
	if cmd == "_auth" {
		reply, err := s.cfg.Authority.SignIn(ctx, e.load, publishPort)
		if err == nil {
			s.signIns.Add(1)
		}
		return reply, err
	}
	handler := s.cfg.Clear[cmd]
	if handler == nil {
		return new(payload.Builder).Build(), fmt.Errorf("unknown clear command %.80q", cmd)
	}
	s.requests.Add(1)
	result, err := handler(ctx, &Request{Cmd: cmd, Load: e.load, Addr: peer.Addr()})
	if refusal, ok := errors.AsType[*message.Refusal](err); ok {
		return refusal.MarshalPayload()
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	if result == nil {
		result = payload.Nil()
	}
	return result, nil
}
