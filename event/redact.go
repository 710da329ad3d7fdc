package event

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/saltwire/saltwire/payload"
)

// Redacted is the text that [Redact] puts in a secret's place.
const Redacted = "REDACTED"

// maxRedactDepth bounds the search for secrets. What lies deeper is replaced unread.
const maxRedactDepth = 32

// isSecretName reports whether a field, keyword argument or HTTP header of this name holds a secret.
func isSecretName(lower []byte) bool {
	switch string(lower) {
	case "password", "passwd", "passphrase", "token", "tok", "_ipc_token", "priv", "x-auth-token", "authorization", "proxy-authorization", "cookie":
		return true
	}
	return false
}

// Redact returns e without the secrets that Salt puts on its bus: the root key,
// tokens and passwords in a refused request, a minion's token, the fleet key,
// generated private keys, and the credentials of a web hook. It also replaces
// every field or keyword argument that is named password, token or the like.
//
// It leaves the result of a minion's function alone, and cannot know a secret
// that is a positional argument. It does not change the memory of e.Data.
func Redact(e Event) Event {
	r := redactor{results: strings.Contains(e.Tag, "salt/run/") || strings.Contains(e.Tag, "salt/wheel/")}
	switch {
	case strings.Contains(e.Tag, "salt/job/") && strings.HasSuffix(e.Tag, "/error"):
		r.also = "key"
	case r.results && e.text("fun") == "wheel.config.values": // any option may be a secret
		r.also = "return"
	case strings.Contains(e.Tag, "salt/auth/creds"):
		r.also = "creds"
	case strings.Contains(e.Tag, "salt/netapi/hook") && r.value(e.Data.Get("post"), 1) != nil:
		r.also = "body" // the text that post was parsed from
	}
	if clean := r.value(e.Data, 0); clean != nil {
		e.Data = clean
	}
	return e
}

type redactor struct {
	results bool   // whether to look into a return
	also    string // one more secret name
}

func (r redactor) secret(name []byte) bool {
	if len(name) == 0 || len(name) > 32 {
		return false
	}
	var room [32]byte
	lower := room[:0]
	for _, c := range string(name) {
		if c >= utf8.RuneSelf {
			lower = utf8.AppendRune(lower, unicode.ToLower(c))
		} else if lower = append(lower, byte(c)); 'A' <= c && c <= 'Z' {
			lower[len(lower)-1] += 'a' - 'A'
		}
	}
	lower = bytes.TrimPrefix(lower, []byte("__pub_"))
	return isSecretName(lower) || len(lower) > 0 && string(lower) == r.also
}

// value returns v without its secrets, or nil if it has none.
func (r redactor) value(v payload.Raw, depth int) payload.Raw {
	switch kind := v.Kind(); {
	case kind != payload.KindMap && kind != payload.KindList:
		return nil
	case depth > maxRedactDepth:
		return payload.Text(Redacted)
	case kind == payload.KindList:
		return r.list(v, depth)
	}
	return r.fields(v, depth)
}

func (r redactor) fields(v payload.Raw, depth int) payload.Raw {
	var out edit
	for key, value := range v.Fields() {
		var clean payload.Raw
		switch name, _ := key.Bytes(); {
		case r.secret(name) && value.Truthy():
			clean = payload.Text(Redacted)
		case r.results || string(name) != "return":
			clean = r.value(value, depth+1)
		}
		out.pass(len(key)+len(value), len(value), clean)
	}
	return out.apply(v)
}

func (r redactor) list(v payload.Raw, depth int) payload.Raw {
	var out edit
	for item := range v.Items() {
		clean := r.value(item, depth+1)
		text, _ := item.Bytes()
		if name, _, keyword := bytes.Cut(text, []byte("=")); keyword && r.secret(name) {
			clean = payload.Text(string(name) + "=" + Redacted)
		}
		out.pass(len(item), len(item), clean)
	}
	return out.apply(v)
}

// An edit notes which values of a map or a list are to be replaced, so that one without secrets is not copied.
type edit struct {
	passed  int // the bytes so far, without the header
	patches []patch
}

type patch struct {
	from, to int
	value    payload.Raw
}

// pass goes over size bytes, of which the last ones give way to clean unless that is nil.
func (e *edit) pass(size, last int, clean payload.Raw) {
	if e.passed += size; clean != nil {
		e.patches = append(e.patches, patch{e.passed - last, e.passed, clean})
	}
}

func (e *edit) apply(v payload.Raw) (out payload.Raw) {
	if e.patches == nil {
		return nil
	}
	header, done := len(v)-e.passed, 0
	for _, p := range e.patches {
		out, done = append(append(out, v[done:header+p.from]...), p.value...), header+p.to
	}
	return append(out, v[done:]...)
}
