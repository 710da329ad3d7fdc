package payload

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/structs"
)

// An Unmarshaler decodes itself. It must copy the value to keep it.
type Unmarshaler interface {
	UnmarshalPayload(Raw) error
}

// A TypeError says that a value does not fit the Go type that should hold it.
type TypeError struct {
	Path  string // where in the value, such as ".disks[2].size"; empty for the whole
	Found string
	Type  reflect.Type
}

func (e *TypeError) Error() string {
	if e.Path == "" {
		return fmt.Sprintf("%s does not fit %s", e.Found, e.Type)
	}
	return fmt.Sprintf("at %s: %s does not fit %s", e.Path, e.Found, e.Type)
}

// Decode stores the value in what v points to.
//
// It reads what [Marshal] writes. A field without a tag also takes its name in any
// letter case, a time.Time also takes the text of RFC 3339, and a time.Duration a text
// such as "1m30s". Unknown keys are skipped. Nil gives the zero value, and an absent
// Raw changes nothing. An integer that does not fit is a [*TypeError], never a wrapped or rounded one.
//
// An any receives nil, bool, int64 (uint64 above that), float64, string, []byte
// (if not UTF-8), []any, [Map], time.Time or [Ext]. A Raw receives its part undecoded.
func (r Raw) Decode(v any) error {
	dst := reflect.ValueOf(v)
	if dst.Kind() != reflect.Pointer || dst.IsNil() {
		return fmt.Errorf("decode into %T: want a pointer that is not nil", v)
	}
	if len(r) == 0 {
		return nil
	}
	if _, err := Parse(r); err != nil {
		return err
	}
	if own, ok := v.(Unmarshaler); ok {
		return own.UnmarshalPayload(r)
	}
	d := decoder{rest: r}
	return d.into(dst.Elem())
}

// decoder consumes a checked value. The msgpack library's decoder is not used
// here: it wraps integers silently, and fails on Salt's extensions and integer
// keys unless they are registered for the whole process.
type decoder struct {
	rest []byte
	// window is a copy of the input that ends where windowEnd bytes are left. Short untyped texts are cut from it.
	window    string
	windowEnd int
}

// windowSize is the most memory that a short text which is kept can hold on to.
const windowSize = 4 << 10

// text returns the content of the token that has just been consumed. One copy for many texts saves an allocation each.
func (d *decoder) text(b []byte) string {
	if len(b) > windowSize/8 {
		return string(b)
	}
	left := len(d.rest)
	if left < d.windowEnd || d.window == "" {
		more := min(left, windowSize-len(b))
		d.window, d.windowEnd = string(b)+string(d.rest[:more]), left-more
	}
	end := len(d.window) - (left - d.windowEnd)
	return d.window[end-len(b) : end]
}

func (d *decoder) token() (h head, tok Raw) {
	h, tok, d.rest = token(d.rest)
	return h, tok
}

func (d *decoder) whole() (value Raw) {
	value, d.rest = cut(d.rest)
	return value
}

func (d *decoder) untyped() any {
	switch h, tok := d.token(); h.kind {
	case KindText:
		if b := tok[h.size:]; isASCII(b) || utf8.Valid(b) {
			return d.text(b)
		}
		return bytes.Clone(tok[h.size:])
	case KindList:
		list := make([]any, h.items)
		for i := range list {
			list[i] = d.untyped()
		}
		return list
	case KindMap:
		m := make(Map, h.items/2)
		for i := range m {
			m[i] = Pair{d.untyped(), d.untyped()}
		}
		return m
	default:
		return tok.scalar()
	}
}

func textValue(b []byte) any {
	if utf8.Valid(b) {
		return string(b)
	}
	return bytes.Clone(b)
}

func (r Raw) scalar() any {
	switch r.Kind() {
	case KindBool:
		return r.Truthy()
	case KindInt:
		n, huge, _ := r.integer()
		if huge {
			return uint64(n)
		}
		return n
	case KindFloat:
		f, _ := r.Float()
		return f
	case KindText:
		b, _ := r.Bytes()
		return textValue(b)
	case KindExt:
		if t, ok := r.time(); ok {
			return t
		}
		e, _ := r.ext()
		return Ext{e.Type, bytes.Clone(e.Data)}
	}
	return nil
}

func (d *decoder) into(v reflect.Value) error {
	next := Raw(d.rest)
	if form := formOf(v.Type()); form != 0 {
		if done, err := d.intoForm(v, form); done {
			return err
		}
	}
	switch kind := next.Kind(); {
	case kind == KindNil:
		d.token()
		v.SetZero()
	case v.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return d.into(v.Elem())
	case v.Kind() == reflect.Interface && v.NumMethod() == 0:
		v.Set(reflect.ValueOf(d.untyped()))
	case kind == KindMap && v.Kind() == reflect.Struct:
		return d.intoStruct(v)
	case kind == KindMap && v.Kind() == reflect.Map:
		return d.intoMap(v)
	case kind == KindList && (v.Kind() == reflect.Slice || v.Kind() == reflect.Array && v.Len() == next.Len()):
		return d.intoList(v)
	default:
		if _, tok := d.token(); !setScalar(v, tok) {
			return mismatch(tok, v)
		}
	}
	return nil
}

func (d *decoder) intoStruct(v reflect.Value) error {
	fields := structs.Of(v.Type())
	h, _ := d.token()
	for range h.items / 2 {
		key, _ := d.whole().Bytes()
		if f := fields.Find(key); f != nil {
			if dst, ok := f.In(v); ok {
				if err := d.into(dst); err != nil {
					return at("."+f.Key, err)
				}
				continue
			}
		}
		d.whole()
	}
	return nil
}

func (d *decoder) intoMap(v reflect.Value) error {
	h, _ := d.token()
	if v.IsNil() {
		v.Set(reflect.MakeMapWithSize(v.Type(), int(min(h.items/2, 1<<12))))
	}
	if m, ok := reflect.TypeAssert[map[string]any](v); ok { // the commonest map needs no reflection
		for range h.items / 2 {
			key := d.key()
			m[key] = d.untyped()
		}
		return nil
	}
	key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for range h.items / 2 {
		rawKey := d.whole()
		if !setKey(key, rawKey) {
			return mismatch(rawKey, key)
		}
		elem.SetZero()
		if err := d.into(elem); err != nil {
			return at(fmt.Sprintf("[%.60s]", rawKey), err)
		}
		v.SetMapIndex(key, elem)
	}
	return nil
}

// setKey takes a key in either form where JSON, which has only text keys, may have been on the way.
func setKey(key reflect.Value, raw Raw) bool {
	key.SetZero()
	if key.Kind() == reflect.String && raw.Kind() != KindText {
		raw = Text(raw.String())
	}
	err := (&decoder{rest: raw}).into(key)
	if text, isText := raw.Bytes(); err != nil && isText {
		if raw, err = FromJSON(text); err == nil {
			err = (&decoder{rest: raw}).into(key)
		}
	}
	return err == nil && key.Comparable()
}

// key gives one that is not text as its JSON.
func (d *decoder) key() string {
	key := d.whole()
	if text, ok := key.Bytes(); ok {
		return d.text(text)
	}
	return key.String()
}

func (d *decoder) intoList(v reflect.Value) error {
	h, _ := d.token()
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), int(h.items), int(h.items)))
	}
	for i := range v.Len() {
		if err := d.into(v.Index(i)); err != nil {
			return at(fmt.Sprintf("[%d]", i), err)
		}
	}
	return nil
}

func setScalar(v reflect.Value, tok Raw) bool {
	text, isText := tok.Bytes()
	if isText && v.Kind() == reflect.String {
		v.SetString(string(text))
		return true
	}
	n, huge, isInt := tok.integer()
	f, isNumber := tok.Float()
	if isNumber && !isInt && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		n, isInt = int64(f), true
	}
	switch {
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 && isText:
		v.SetBytes(bytes.Clone(text))
	case v.Kind() == reflect.Array && v.Type().Elem().Kind() == reflect.Uint8 && isText && len(text) == v.Len():
		copy(v.Bytes(), text)
	case v.Kind() == reflect.Bool && tok.Kind() == KindBool:
		v.SetBool(tok.Truthy())
	case v.CanInt() && isInt && !huge && !v.OverflowInt(n):
		v.SetInt(n)
	case v.CanUint() && isInt && (huge || n >= 0) && !v.OverflowUint(uint64(n)):
		v.SetUint(uint64(n))
	case v.CanFloat() && isNumber && !v.OverflowFloat(f) && (tok.Kind() == KindFloat || holds(v.Type(), n, huge)):
		v.SetFloat(f)
	default:
		return false
	}
	return true
}

// holds reports whether a floating-point type has all the digits of an integer.
func holds(t reflect.Type, n int64, huge bool) bool {
	size, digits := uint64(n), 53
	if n < 0 && !huge {
		size = -size
	}
	if t.Kind() == reflect.Float32 {
		digits = 24
	}
	return bits.Len64(size)-bits.TrailingZeros64(size) <= digits
}

func mismatch(found Raw, v reflect.Value) error {
	what := found.Kind().String()
	if _, isNumber := found.Float(); isNumber {
		what = fmt.Sprint(found.scalar())
	}
	return &TypeError{Found: what, Type: v.Type()}
}

func at(step string, err error) error {
	if errors.Is(err, ErrTooDeep) { // its path would be hundreds of steps long
		return err
	}
	if e, ok := err.(*TypeError); ok { //nolint:errorlint // a wrapped one has its path in the wrapper's text
		e.Path = step + e.Path
		return e
	}
	return fmt.Errorf("at %s: %w", step, err)
}
