package saltapi

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// Headers that say what Salt's bodies cannot. Each but the last lists URL-encoded
// names, separated by commas. A list is cut at 600 bytes, so that proxies pass it,
// and a second header with the suffix "-Count" has its full length.
const (
	HeaderJID     = "X-Salt-Jid"     // the jobs that were published
	HeaderSilent  = "X-Salt-Silent"  // minions that have not returned
	HeaderMissing = "X-Salt-Missing" // listed ids without a key
	HeaderFailed  = "X-Salt-Failed"  // minions, runners and wheel functions that failed
	HeaderTrimmed = "X-Salt-Trimmed" // minions whose value is not whole
	HeaderSyndics = "X-Salt-Syndics" // "true" if minions may answer from behind a syndic
)

const (
	headerToken    = "X-Auth-Token"
	cookieName     = "session_id"
	maxHeaderList  = 600
	exposedHeaders = headerToken + ", Retry-After, " + HeaderJID + ", " + HeaderSilent + ", " + HeaderMissing + ", " +
		HeaderFailed + ", " + HeaderTrimmed + ", " + HeaderSyndics
	// The reasons of errors, besides those of a master's refusals.
	reasonUnreachable = "unreachable"
	reasonUnknown     = "unknown"
)

// call is one request with its answer.
type call struct {
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context
	session *session
	status  int
	notes   map[string][]string // by header
	results []payload.Raw       // of the commands so far
}

func (c *call) token() string {
	if token := c.r.Header.Get(headerToken); token != "" {
		return token
	} else if cookie, err := c.r.Cookie(cookieName); err == nil {
		return cookie.Value
	}
	return ""
}

// peer returns the caller's IP address.
func (c *call) peer() netip.Addr {
	peer, _ := netip.ParseAddrPort(c.r.RemoteAddr) // no prefix contains the zero address
	return peer.Addr().Unmap().WithZone("")
}

func (c *call) comesFrom(prefixes []netip.Prefix) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(c.peer()) })
}

func (c *call) note(header string, names ...string) {
	if c.notes == nil {
		c.notes = map[string][]string{}
	}
	if len(names) > 0 {
		c.notes[header] = append(c.notes[header], names...)
	}
}

func (c *call) write(status int, contentType string, body []byte) {
	header := c.w.Header()
	for name, all := range c.notes {
		var list strings.Builder
		for _, id := range all {
			if id = url.PathEscape(id); list.Len()+len(id) > maxHeaderList {
				break
			}
			list.WriteString(id + ",")
		}
		header.Set(name, strings.TrimSuffix(list.String(), ","))
		header.Set(name+"-Count", strconv.Itoa(len(all)))
	}
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	c.status = status
	// Large answers get a second more for each 64 KiB.
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(ioTimeout + time.Duration(len(body)>>16)*time.Second))
	c.w.WriteHeader(status)
	_, _ = c.w.Write(body) // nobody is left to tell
}

func (c *call) answer(status int, value payload.Raw) error {
	contentType, err := c.accepted()
	if err != nil {
		return err
	}
	encode := value.MarshalJSON
	if contentType != typeJSON {
		encode = func() ([]byte, error) { return encodeYAML(value) }
	}
	body, err := encode()
	if err == nil {
		c.write(status, contentType, body)
	}
	return err
}

func (c *call) answerReturn(value payload.Raw) error {
	return c.answer(http.StatusOK, new(payload.Builder).Raw("return", value).Build())
}

type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

func httpError(status int, text string) error { return &statusError{status, text} }

// classify returns an error's status, and the word by which a [Remote] knows it.
func classify(err error) (status int, reason string) {
	unsure := retry.Classify(err) == retry.Unknown
	gone := errors.Is(err, client.ErrUnreachable) || errors.Is(err, job.ErrUnavailable) || errors.Is(err, event.ErrClosed) || errors.Is(err, context.Canceled)
	own, isOwn := errors.AsType[*statusError](err)
	switch refused := refusal.Of(err); {
	case isOwn:
		return own.status, "invalid"
	case unsure && gone:
		return http.StatusServiceUnavailable, reasonUnknown
	case unsure:
		return http.StatusGatewayTimeout, reasonUnknown
	case gone:
		return http.StatusServiceUnavailable, reasonUnreachable
	case errors.Is(err, job.ErrUnauthenticated), errors.Is(err, job.ErrDenied):
		return http.StatusUnauthorized, refused.Word
	case errors.Is(err, job.ErrOverloaded):
		return http.StatusTooManyRequests, refused.Word
	case errors.Is(err, job.ErrConflict):
		return http.StatusConflict, refused.Word
	case refused.Err != nil, errors.Is(err, event.ErrInvalid):
		return http.StatusBadRequest, "invalid"
	default:
		return http.StatusInternalServerError, refused.Word
	}
}

// fail answers with an error, and with the results of the commands that ran before it.
func (c *call) fail(err error) {
	status, reason := classify(err)
	text := err.Error()
	if _, own := errors.AsType[*job.CommandError](err); status == http.StatusInternalServerError && !own {
		text = "an unexpected error occurred; the log has the cause"
	} else if reason == reasonUnreachable { // the cause names our sockets
		text = client.ErrUnreachable.Error()
	}
	body := new(payload.Builder).Int("status", int64(status)).Text("return", text).Text("reason", reason)
	if unknown, ok := errors.AsType[*client.UnknownError](err); ok {
		body.Text("jid", unknown.JID)
	} else if jids := c.notes[HeaderJID]; reason == reasonUnknown && len(jids) > 0 {
		body.Text("jid", jids[len(jids)-1])
	}
	if silent := c.notes[HeaderSilent]; silent != nil {
		body.Raw("silent", payload.Texts(silent))
	}
	if len(c.results) > 0 {
		body.Raw("completed", payload.List(c.results...))
	} else if status == http.StatusTooManyRequests || reason == reasonUnreachable {
		c.w.Header().Set("Retry-After", "1")
	}
	encoded, _ := body.Build().MarshalJSON() // it is well-formed
	c.write(status, typeJSON, encoded)
}
