package payload

import (
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// Map is a map that keeps its order and takes keys of any type.
type Map []Pair

// Pair is one entry of a [Map].
type Pair struct{ Key, Value any }

func (m Map) index(key any) int {
	if s, ok := key.(string); ok {
		return slices.IndexFunc(m, func(p Pair) bool { k, ok := p.Key.(string); return ok && k == s })
	}
	return slices.IndexFunc(m, func(p Pair) bool { return reflect.DeepEqual(p.Key, key) })
}

// Get returns the value under key. Decoded integer keys are int64.
func (m Map) Get(key any) (any, bool) {
	if i := m.index(key); i >= 0 {
		return m[i].Value, true
	}
	return nil, false
}

// Set replaces the value under key in its place, or adds it at the end.
func (m *Map) Set(key, value any) {
	if i := m.index(key); i >= 0 {
		(*m)[i].Value = value
		return
	}
	*m = append(*m, Pair{key, value})
}

// Delete removes key.
func (m *Map) Delete(key any) {
	if i := m.index(key); i >= 0 {
		*m = slices.Delete(*m, i, i+1)
	}
}

// Ext is an extension value other than a time.
type Ext struct {
	Type int8
	Data []byte
}

const (
	extSaltTime     = 78
	extStandardTime = -1
	saltTimeLayout  = "20060102T15:04:05.000000"
)

func (r Raw) ext() (Ext, bool) {
	h, tok, _ := token(r)
	if h.kind != KindExt {
		return Ext{}, false
	}
	return Ext{Type: int8(tok[h.size]), Data: tok[h.size+1:]}, true
}

// time reads Salt's time extension, which has no zone, as UTC. It also reads msgpack's own.
func (r Raw) time() (t time.Time, ok bool) {
	var err error
	switch e, _ := r.ext(); e.Type {
	case extSaltTime:
		t, err = time.Parse(saltTimeLayout, string(e.Data))
	case extStandardTime:
		err = msgpack.Unmarshal(r, &t)
	default:
		return t, false
	}
	return t.UTC(), err == nil
}
