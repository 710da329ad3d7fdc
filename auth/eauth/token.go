package eauth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Token is the result of a login. Printing or logging it never shows the secret.
type Token struct {
	// Value is the secret to send as [job.Credentials].Token.
	Value string
	// User and Eauth say who logged in, and through which back end.
	User, Eauth   string
	Groups        []string
	Start, Expire time.Time
	// Permissions is the user's ACL in Salt's form, if the master tells it.
	// It is for display: each request is judged by the master's configuration.
	Permissions payload.Raw
}

// Format prints the token without its secret.
func (t Token) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "token of %q", t.User) }

// LogValue hides the secret from log/slog.
func (t Token) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(t)) }

// Raw returns the token as Salt sends and stores it.
func (t Token) Raw() payload.Raw {
	seconds := func(at time.Time) float64 { return float64(at.UnixMicro()) / 1e6 }
	b := new(payload.Builder).Float("start", seconds(t.Start)).Float("expire", seconds(t.Expire)).
		Text("name", t.User).Text("eauth", t.Eauth).Text("token", t.Value).Optional("auth_list", t.Permissions)
	if len(t.Groups) > 0 {
		b.Raw("groups", payload.Texts(t.Groups))
	}
	return b.Build()
}

// ParseToken reverses [Token.Raw].
func ParseToken(raw payload.Raw) (Token, error) {
	at := func(key string) (time.Time, bool) {
		seconds, ok := raw.Get(key).Float()
		return time.UnixMicro(int64(math.Round(seconds * 1e6))), ok && math.Abs(seconds) < 1e12
	}
	t := Token{Groups: raw.Get("groups").Strings()}
	t.Value, _ = raw.Get("token").Text()
	t.User, _ = raw.Get("name").Text()
	t.Eauth, _ = raw.Get("eauth").Text()
	t.Start, _ = at("start")
	if list := raw.Get("auth_list"); !list.IsNil() {
		t.Permissions = append(t.Permissions, list...)
	}
	var ok bool
	if t.Expire, ok = at("expire"); !ok || t.Value == "" {
		return Token{}, errors.New("a token needs the fields token and expire")
	}
	return t, nil
}

// isTokenValue reports whether a peer's text may name a token in a store.
func isTokenValue(value string) bool {
	return len(value) >= 32 && len(value) <= 128 && strings.Trim(value, "0123456789abcdef") == ""
}

// A TokenStore keeps tokens by their values, which are 32 to 128 lower-case hex
// digits. It must be safe for concurrent use.
type TokenStore interface {
	Put(ctx context.Context, token Token) error
	// Get returns [job.ErrUnauthenticated] for an unknown value. It may return an expired token.
	Get(ctx context.Context, value string) (Token, error)
	// Delete removes a token if it exists.
	Delete(ctx context.Context, value string) error
	// Expire removes the tokens that have expired by now.
	Expire(ctx context.Context, now time.Time) error
}

// maxMemoryTokens bounds MemoryTokens.
const maxMemoryTokens = 100_000

// MemoryTokens keeps up to 100,000 tokens until the program ends. The zero value is ready.
type MemoryTokens struct {
	mu     sync.Mutex
	tokens map[string]Token
}

// Put implements TokenStore. A full store gives [job.ErrOverloaded].
func (m *MemoryTokens) Put(_ context.Context, token Token) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.tokens) >= maxMemoryTokens {
		return fmt.Errorf("%w: it holds %d tokens; reuse them instead of logging in again", job.ErrOverloaded, maxMemoryTokens)
	}
	if m.tokens == nil {
		m.tokens = map[string]Token{}
	}
	m.tokens[token.Value] = token
	return nil
}

// Get implements TokenStore.
func (m *MemoryTokens) Get(_ context.Context, value string) (Token, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	token, ok := m.tokens[value]
	return token, verdict(ok)
}

// Delete implements TokenStore.
func (m *MemoryTokens) Delete(_ context.Context, value string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tokens, value)
	return nil
}

// Expire implements TokenStore.
func (m *MemoryTokens) Expire(_ context.Context, now time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.tokens, func(_ string, t Token) bool { return !t.Expire.After(now) })
	return nil
}
