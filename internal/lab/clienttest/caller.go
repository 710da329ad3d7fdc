package clienttest

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/payload"
)

// Caller makes plain HTTP requests to a salt-api.
type Caller struct {
	Client     *http.Client
	URL, Token string
}

// Answer is a whole response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Value returns the body, or nil if it is not JSON.
func (a Answer) Value() payload.Raw {
	value, _ := payload.FromJSON([]byte(a.Body))
	return value
}

// Open sends a request such as "GET /jobs". A header has the form "Name: value".
// After an error the test has failed, and the response is empty.
func (c Caller) Open(ctx context.Context, t testing.TB, line, body string, headers ...string) *http.Response {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request := Must(http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Auth-Token", c.Token)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := c.Client.Do(request)
	if err != nil {
		if ctx.Err() == nil {
			t.Error(err)
		}
		return &http.Response{Body: http.NoBody}
	}
	return response
}

// Do is Open for a response that ends.
func (c Caller) Do(t testing.TB, line, body string, headers ...string) Answer {
	t.Helper()
	response := c.Open(t.Context(), t, line, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Error(err)
	}
	return Answer{response.StatusCode, response.Header, string(text)}
}

// Login returns a caller with a user's session.
func (c Caller) Login(t testing.TB, user string) Caller {
	t.Helper()
	a := c.Do(t, "POST /login", `{"eauth": "sharedsecret", "username": "`+user+`", "password": "`+Password+`"}`)
	if c.Token = a.Header.Get("X-Auth-Token"); a.Status != http.StatusOK {
		t.Fatalf("login: %d %s", a.Status, a.Body)
	}
	return c
}
