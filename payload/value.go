package payload

import (
	"math"
	"math/bits"
	"reflect"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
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
	switch e, _ := r.ext(); {
	case e.Type == extSaltTime:
		t, err := time.Parse(saltTimeLayout, string(e.Data))
		return t, err == nil
	case e.Type != extStandardTime:
	case len(e.Data) == 4 || len(e.Data) == 8: // 30 bits of nanoseconds, if any, and 34 of seconds
		n := bigEndian(e.Data)
		return time.Unix(int64(n&(1<<34-1)), int64(n>>34)).UTC(), true
	case len(e.Data) == 12:
		return time.Unix(int64(bigEndian(e.Data[4:])), int64(bigEndian(e.Data[:4]))).UTC(), true
	}
	return t, false
}

func appendTime(dst []byte, t time.Time) []byte {
	return t.UTC().AppendFormat(append(dst, msgpcode.Ext8, byte(len(saltTimeLayout)), extSaltTime), saltTimeLayout)
}

func appendExt(dst []byte, e Ext) []byte {
	switch n := len(e.Data); {
	case n <= 16 && bits.OnesCount(uint(n)) == 1:
		dst = append(dst, msgpcode.FixExt1+byte(bits.TrailingZeros(uint(n))))
	case n <= math.MaxUint8:
		dst = append(dst, msgpcode.Ext8, byte(n))
	default:
		dst = appendWide(dst, msgpcode.Ext16, n)
	}
	return append(append(dst, byte(e.Type)), e.Data...)
}
