package saltapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// GapTag is the tag of the event that takes the place of those that a stream has missed.
const GapTag = "saltwire/gap"

// heartbeat is how often a stream's token is checked again, and its caller told that it lives.
const heartbeat = 15 * time.Second

const needsEvents = "the event stream needs @events in external_auth"

// stream is the master's events for one caller, while that has the right to them.
type stream struct {
	h     *Handler
	sub   *event.Subscription
	token string
	call  *call
	rules *rules // by which the token was last checked
	ctx   context.Context
	close func()
}

// openStream takes a session's id or a master's token.
func (h *Handler) openStream(c *call, token string) (*stream, error) {
	s := &stream{h: h, token: token, call: c}
	ended := context.Background()
	if session := h.sessions.get(token); session != nil {
		s.token, ended = session.token.Value, session.ended
	}
	expire, err := s.check(c.ctx)
	if err != nil {
		return nil, err
	}
	if s.sub, err = h.backend.Subscribe(c.ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithDeadline(c.ctx, expire)
	stop := context.AfterFunc(ended, cancel)
	s.ctx, s.close = ctx, func() { stop(); cancel(); _ = s.sub.Close() }
	return s, nil
}

func (s *stream) check(ctx context.Context) (expire time.Time, err error) {
	if s.rules = s.h.rules.Load(); len(s.rules.Addresses) > 0 && !s.call.comesFrom(s.rules.Addresses) {
		return expire, job.ErrDenied
	} else if s.token == "" {
		return expire, refusal.Reword(job.ErrUnauthenticated, "no token: log in, and send the header X-Auth-Token")
	}
	token, err := s.h.backend.Token(ctx, s.token)
	if err != nil || s.rules.InsecureEventsForAll {
		return token.Expire, err
	}
	if acl, _ := eauth.ParseACL(token.Permissions); !acl.AllowsEvents() {
		return expire, fmt.Errorf("%w: %s", job.ErrDenied, needsEvents)
	}
	return token.Expire, nil
}

// pump sends events as JSON, and beats, until either fails or the stream ends.
func (s *stream) pump(send func(tag string, data []byte) error, beat func() error) {
	for s.ctx.Err() == nil {
		if s.untilBeat(send) != nil || beat() != nil {
			return
		}
		ctx, cancel := context.WithTimeout(s.ctx, heartbeat)
		_, err := s.check(ctx)
		cancel()
		if refusal.Of(err).Err != nil { // a master that is only away ends nothing
			return
		}
	}
}

func (s *stream) untilBeat(send func(tag string, data []byte) error) error {
	ctx, cancel := context.WithTimeout(s.ctx, heartbeat)
	defer cancel()
	defer context.AfterFunc(s.rules.life, cancel)()
	for s.rules.life.Err() == nil {
		e, err := s.sub.Next(ctx)
		if gap, ok := errors.AsType[*event.GapError](err); ok {
			e = event.Event{Tag: GapTag, Data: new(payload.Builder).Int("missed", int64(gap.Missed)).Build()}
		} else if err != nil && ctx.Err() != nil {
			return s.ctx.Err()
		} else if err != nil {
			return err
		}
		data, err := new(payload.Builder).Raw("data", event.Redact(e).Data).Text("tag", e.Tag).Build().MarshalJSON()
		if err != nil {
			s.h.log.WarnContext(ctx, "event left out of a stream", "tag", e.Tag, "error", err)
		} else if err := send(e.Tag, data); err != nil {
			return err
		}
	}
	return nil
}

func (h *Handler) events(c *call) error {
	query := c.r.URL.Query()
	s, err := h.openStream(c, cmp.Or(c.r.Header.Get(headerToken), query.Get("token"), query.Get("salt_token"), c.token()))
	if err != nil {
		return err
	}
	defer s.close()
	c.w.Header().Set("Content-Type", "text/event-stream;charset=utf-8")
	c.w.Header().Set("X-Accel-Buffering", "no")
	c.status = http.StatusOK
	control := http.NewResponseController(c.w)
	write := func(more bool, format string, args ...any) error {
		_ = control.SetWriteDeadline(time.Now().Add(ioTimeout))
		if _, err := fmt.Fprintf(c.w, format, args...); err != nil || more {
			return err
		}
		return control.Flush()
	}
	oneLine := strings.NewReplacer("\r", " ", "\n", " ") // a minion chooses its tags
	if write(false, "retry: 400\n") == nil {
		s.pump(func(tag string, data []byte) error {
			return write(s.sub.Buffered(), "tag: %s\ndata: %s\n\n", oneLine.Replace(tag), data)
		}, func() error { return write(false, ":\n") })
	}
	return nil
}

func (h *Handler) websocket(c *call) error {
	if c.r.URL.Query().Has("format_events") {
		return invalid("format_events is not supported")
	}
	inPath := c.pathValue("token")
	s, err := h.openStream(c, cmp.Or(inPath, c.token()))
	if err != nil {
		return err
	}
	defer s.close()
	// A browser adds a cookie by itself, so only then does the page's origin matter.
	conn, err := websocket.Accept(c.w, c.r, &websocket.AcceptOptions{InsecureSkipVerify: inPath != ""})
	if err != nil {
		c.status = http.StatusBadRequest
		return nil // Accept has answered
	}
	defer func() { _ = conn.CloseNow() }()
	c.status = http.StatusSwitchingProtocols
	bounded := func(f func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(s.ctx, ioTimeout)
		defer cancel()
		return f(ctx)
	}
	write := func(text string) error {
		return bounded(func(ctx context.Context) error { return conn.Write(ctx, websocket.MessageText, []byte(text)) })
	}
	// The caller speaks first: "websocket client ready".
	if bounded(func(ctx context.Context) error { _, _, err := conn.Read(ctx); return err }) != nil || write("server received message") != nil {
		return nil
	}
	s.ctx = conn.CloseRead(s.ctx)
	s.pump(func(_ string, data []byte) error { return write("data: " + string(data) + "\n\n") }, func() error { return bounded(conn.Ping) })
	return nil
}
