package saltapi

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/saltwire/saltwire/auth/eauth"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

const (
	sessionIDLength = 40
	maxSessions     = 100_000
)

// session keeps a master's token on this side. It lasts as long as that does.
type session struct {
	token eauth.Token
	ended context.Context // by a logout
	end   context.CancelFunc
}

type sessions struct {
	mu    sync.Mutex
	byID  map[[sha256.Size]byte]*session // hashed, so that the time of a look-up tells nothing
	swept time.Time
}

func (s *sessions) add(token eauth.Token) (id string, err error) {
	random := make([]byte, sessionIDLength/2)
	_, _ = rand.Read(random) // never fails
	id = hex.EncodeToString(random)
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); now.Sub(s.swept) > time.Minute {
		s.swept = now
		maps.DeleteFunc(s.byID, func(_ [sha256.Size]byte, old *session) bool { return now.After(old.token.Expire) })
	}
	if len(s.byID) >= maxSessions {
		return "", refusal.Reword(job.ErrOverloaded, "there are too many sessions; use one again, or log out")
	} else if s.byID == nil {
		s.byID = map[[sha256.Size]byte]*session{}
	}
	ended, end := context.WithCancel(context.Background())
	s.byID[sha256.Sum256([]byte(id))] = &session{token, ended, end}
	return id, nil
}

func (s *sessions) get(id string) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.byID[sha256.Sum256([]byte(id))]; found != nil && time.Now().Before(found.token.Expire) {
		return found
	}
	return nil
}

func (s *sessions) remove(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, sha256.Sum256([]byte(id)))
}

func (s *sessions) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byID)
}

// credentials reads a token or a password from a command. The result is never nil,
// which would stand for the master's owner.
func (h *Handler) credentials(c *call, fields payload.Raw) (*job.Credentials, error) {
	if c.session != nil {
		return &job.Credentials{Token: c.session.token.Value, User: c.session.token.User}, nil
	} else if token := word(fields, "token"); token != "" {
		return &job.Credentials{Token: token}, nil
	}
	return h.password(c, fields)
}

func (h *Handler) password(c *call, fields payload.Raw) (*job.Credentials, error) {
	auth := &job.Credentials{Eauth: word(fields, "eauth"), User: word(fields, "username"), Password: word(fields, "password")}
	if auth.Eauth == "" {
		return nil, refusal.Reword(job.ErrUnauthenticated, "no credentials: send eauth, username and password")
	}
	users := h.rules.Load().UserAddresses
	from, named := users[auth.User]
	if !named {
		from = users["*"]
	}
	if users != nil && !c.comesFrom(from) {
		return nil, job.ErrUnauthenticated
	}
	return auth, nil
}

func (h *Handler) loginPrompt(c *call) error {
	c.w.Header().Set("WWW-Authenticate", "Session")
	return c.answer(http.StatusOK, mapOf().with("status", document{}).with("return", textOf("Please log in")))
}

func (h *Handler) mintToken(c *call) (eauth.Token, error) {
	commands, err := h.commands(c)
	if err != nil {
		return eauth.Token{}, err
	} else if len(commands) > 1 {
		return eauth.Token{}, invalid("send one set of credentials")
	}
	auth, err := h.password(c, commands[0])
	if err != nil {
		return eauth.Token{}, err
	}
	return h.logIn(c, *auth)
}

// logIn slows guessing down here, where the caller's address is known.
func (h *Handler) logIn(c *call, password job.Credentials) (token eauth.Token, err error) {
	err = h.guesses.Check(c.ctx, password, c.r.RemoteAddr, func() (err error) {
		token, err = h.backend.Login(eauth.WithAddress(c.ctx, c.r.RemoteAddr), password)
		return err
	})
	return token, err
}

func describeToken(value, nameField string, t eauth.Token) *payload.Builder {
	return new(payload.Builder).Text("token", value).Float("expire", float64(t.Expire.UnixMicro())/1e6).
		Float("start", float64(t.Start.UnixMicro())/1e6).Text(nameField, t.User).Text("eauth", t.Eauth)
}

func (h *Handler) login(c *call) error {
	token, err := h.mintToken(c)
	if err != nil {
		return err
	}
	id, err := h.sessions.add(token)
	if err != nil {
		_ = h.backend.Logout(c.ctx, token.Value) // else it expires unused
		return err
	}
	c.w.Header().Set(headerToken, id)
	h.setCookie(c, id, max(int(time.Until(token.Expire).Seconds()), 1))
	permissions := token.Permissions
	if !permissions.Truthy() {
		permissions = emptyMap()
	}
	return c.answerReturn(listOf(valueOf(describeToken(id, "user", token).Raw("perms", permissions).Build())))
}

func (h *Handler) setCookie(c *call, id string, seconds int) {
	cookie := &http.Cookie{Name: cookieName, Value: id, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: c.r.TLS != nil, SameSite: http.SameSiteStrictMode}
	http.SetCookie(c.w, cookie)
}

func (h *Handler) logout(c *call) error {
	h.sessions.remove(c.token())
	c.session.end()
	h.setCookie(c, "", -1)
	if err := h.backend.Logout(c.ctx, c.session.token.Value); err != nil {
		h.log.WarnContext(c.ctx, "a session has ended, but the master keeps its token", "user", c.session.token.User, "error", err)
	}
	return c.answerReturn(textOf("Your token has been cleared"))
}

func (h *Handler) token(c *call) error {
	token, err := h.mintToken(c)
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, listOf(valueOf(describeToken(token.Value, "name", token).Build())))
}
