package saltapi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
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
	headerToken       = "X-Auth-Token"
	headerTraceParent = "Traceparent"
	headerTraceState  = "Tracestate"
	cookieName        = "session_id"
	maxHeaderList     = 600
	exposedHeaders    = headerToken + ", Retry-After, " + HeaderJID + ", " + HeaderSilent + ", " + HeaderMissing + ", " +
		HeaderFailed + ", " + HeaderTrimmed + ", " + HeaderSyndics
	// The reasons of errors, besides those of a master's refusals.
	reasonUnreachable = "unreachable"
	reasonUnknown     = "unknown"
	reasonNoFunction  = "no_function"
)

// call is one request with its answer.
type call struct {
	w       http.ResponseWriter
	r       *http.Request
	ctx     context.Context
	session *session
	status  int
	notes   map[string][]string // by header
	results []document          // of the commands so far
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
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.begin(status, contentType)
	_, _ = c.Write(body) // nobody is left to tell
}

// Write sends a part of the answer. A large one gets a second more for each 64 KiB.
func (c *call) Write(part []byte) (int, error) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(ioTimeout + time.Duration(len(part)>>16)*time.Second))
	return c.w.Write(part)
}

func (c *call) begin(status int, contentType string) {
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
	c.status = status
	c.w.WriteHeader(status)
}

func (c *call) answer(status int, d document) error {
	contentType, err := c.accepted()
	if err != nil {
		return err
	}
	return c.send(status, contentType, d)
}

// send encodes a large answer as it leaves. If that breaks off, so does the connection, so that no caller takes a part for the whole.
func (c *call) send(status int, contentType string, d document) error {
	encode := func(w io.Writer) error {
		p := pieces{write: func(text []byte) error { _, err := w.Write(text); return err }}
		if contentType == typeJSON {
			p.json(d)
		} else {
			p.yaml(d, nil)
		}
		return p.err
	}
	if d.size() <= 4*pieceBytes {
		var body bytes.Buffer
		err := encode(&body)
		if err == nil {
			c.write(status, contentType, body.Bytes())
		}
		return err
	}
	c.begin(status, contentType)
	if w := bufio.NewWriterSize(c, pieceBytes); encode(w) != nil || w.Flush() != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (c *call) answerReturn(d document) error {
	return c.answer(http.StatusOK, mapOf().with("return", d))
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
	failure, failed := errors.AsType[*job.CommandError](err)
	switch refused := refusal.Of(err); {
	case failed && isMissing(failure):
		return http.StatusBadRequest, reasonNoFunction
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
	if failure, own := errors.AsType[*job.CommandError](err); reason == reasonNoFunction {
		text = "'" + failure.Fun + "' is not available"
	} else if status == http.StatusInternalServerError && !own {
		text = "an unexpected error occurred; the log has the cause"
	} else if reason == reasonUnreachable { // the cause names our sockets
		text = client.ErrUnreachable.Error()
	}
	body := mapOf().with("status", valueOf(payload.AppendInt(nil, int64(status)))).with("return", textOf(text)).with("reason", textOf(reason))
	if unknown, ok := errors.AsType[*client.UnknownError](err); ok {
		body = body.with("jid", textOf(unknown.JID))
	} else if jids := c.notes[HeaderJID]; reason == reasonUnknown && len(jids) > 0 {
		body = body.with("jid", textOf(jids[len(jids)-1]))
	}
	if silent := c.notes[HeaderSilent]; silent != nil {
		body = body.with("silent", valueOf(payload.Texts(silent)))
	}
	if len(c.results) > 0 {
		body = body.with("completed", listOf(c.results...))
	} else if status == http.StatusTooManyRequests || reason == reasonUnreachable {
		c.w.Header().Set("Retry-After", "1")
	}
	_ = c.send(status, typeJSON, body) // it is well-formed
}
