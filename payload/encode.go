package payload

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/saltwire/saltwire/internal/structs"
)

// A Marshaler encodes itself.
type Marshaler interface {
	MarshalPayload() (Raw, error)
}

// maxGoDepth leaves room for the levels that a message adds around a value.
const maxGoDepth = MaxDepth - 12

var errTooDeep = fmt.Errorf("%w, or a value that contains itself", ErrTooDeep)

// Marshal encodes v so that [Raw.Decode] gives it back. Equal values give equal
// bytes, in the form of [Normalize].
//
//   - A struct is a map. A field is named by its msgpack tag, else by its json tag, else
//     by its Go name in snake case: DryRun is dry_run. The tag "-" and the options
//     omitempty and omitzero work as in encoding/json, and so do embedded structs.
//   - A Go map is sorted by its keys. Use a [Map] to choose the order.
//   - A nil pointer, slice or map is nil. Bytes and errors are text.
//   - A time.Duration is a number of seconds. A time.Time is Salt's time extension, which
//     is in UTC and ends at microseconds.
//   - A [Marshaler] gives its own value, and an encoding.TextMarshaler its text. Failing
//     those, a type's JSON or binary form is used if the type can also read that form.
//
// Nesting beyond 500 levels is [ErrTooDeep], and so is a value that contains itself.
func Marshal(v any) (Raw, error) {
	e := encoder{out: make([]byte, 0, 64)}
	err := e.untyped(v, 0)
	if err == nil && e.copied {
		_, err = Parse(e.out)
	}
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", v, err)
	}
	return e.out, nil
}

type encoder struct {
	out    []byte
	copied bool // out has parts that came encoded, whose depth is not known
	links  int  // pointers and interfaces that are being followed
}

// untyped spares the commonest values their reflection.
func (e *encoder) untyped(v any, depth int) error {
	switch v := v.(type) {
	case nil:
		e.out = append(e.out, msgpcode.Nil)
	case string:
		e.out = AppendString(e.out, v)
	case int:
		e.out = AppendInt(e.out, int64(v))
	case int64:
		e.out = AppendInt(e.out, v)
	case bool:
		e.out = appendBool(e.out, v)
	default:
		return e.value(reflect.ValueOf(v), depth)
	}
	return nil
}

func (e *encoder) value(v reflect.Value, depth int) error {
	if depth > maxGoDepth {
		return errTooDeep
	}
	if form := formOf(v.Type()); form != 0 {
		if done, err := e.form(v, form, depth); done {
			return err
		}
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		e.out = AppendString(e.out, v.String())
	case kind == reflect.Bool:
		e.out = appendBool(e.out, v.Bool())
	case v.CanInt():
		e.out = AppendInt(e.out, v.Int())
	case v.CanUint():
		e.out = appendUint(e.out, v.Uint())
	case v.CanFloat():
		e.out = appendFloat(e.out, widen(v))
	case kind == reflect.Struct:
		return e.fields(v, depth+1)
	case kind == reflect.Array:
		return e.list(v, depth+1)
	case kind != reflect.Pointer && kind != reflect.Interface && kind != reflect.Slice && kind != reflect.Map:
		return fmt.Errorf("Salt has no value like a %s", v.Type()) //nolint:staticcheck // a name
	case v.IsNil():
		e.out = append(e.out, msgpcode.Nil)
	case kind == reflect.Slice:
		return e.list(v, depth+1)
	case kind == reflect.Map:
		return e.entries(v, depth+1)
	default:
		if e.links++; e.links > 4*maxGoDepth {
			return errTooDeep
		}
		defer func() { e.links-- }()
		return e.value(v.Elem(), depth)
	}
	return nil
}

// widen gives a float32 the digits that it prints with: 0.1, not 0.10000000149.
func widen(v reflect.Value) float64 {
	f := v.Float()
	if v.Kind() == reflect.Float32 && math.Abs(f) < math.MaxFloat32 {
		if short, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'g', -1, 32), 64); float32(short) == float32(f) {
			return short
		}
	}
	return f
}

func (e *encoder) list(v reflect.Value, depth int) error {
	if item := v.Type().Elem(); item.Kind() == reflect.Uint8 && formOf(item) == 0 {
		if v.Kind() == reflect.Array {
			v = addressOf(v).Elem()
		}
		e.out = appendText(e.out, v.Bytes())
		return nil
	}
	e.out = AppendArrayHeader(e.out, v.Len())
	for i := range v.Len() {
		if err := e.value(v.Index(i), depth); err != nil {
			return at(fmt.Sprintf("[%d]", i), err)
		}
	}
	return nil
}

func (e *encoder) fields(v reflect.Value, depth int) error {
	fields := structs.Of(v.Type())
	var room [16]reflect.Value
	values, n := room[:0], 0
	for i := range fields {
		f := &fields[i]
		if f.Doubled {
			return fmt.Errorf("%s has two fields named %q", v.Type(), f.Key)
		}
		value, err := v.FieldByIndexErr(f.Index) // fails for a nil embedded pointer
		if err != nil || f.OmitZero && isZero(value) || f.OmitEmpty && isEmpty(value) {
			value = reflect.Value{}
		} else {
			n++
		}
		values = append(values, value)
	}
	e.out = AppendMapHeader(e.out, n)
	for i, value := range values {
		if !value.IsValid() {
			continue
		}
		e.out = AppendString(e.out, fields[i].Key)
		if err := e.value(value, depth); err != nil {
			return at("."+fields[i].Key, err)
		}
	}
	return nil
}

func isZero(v reflect.Value) bool {
	if v.IsZero() {
		return true
	}
	own, ok := reflect.TypeAssert[interface{ IsZero() bool }](v)
	return ok && own.IsZero()
}

func isEmpty(v reflect.Value) bool {
	if kind := v.Kind(); kind == reflect.Slice || kind == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}

// entries writes a Go map in the order of its keys.
func (e *encoder) entries(v reflect.Value, depth int) error {
	type entry struct {
		key   Raw
		value reflect.Value
	}
	all, keys := make([]entry, 0, v.Len()), encoder{links: e.links}
	for key, value := range v.Seq2() {
		start := len(keys.out)
		if err := keys.value(key, depth); err != nil {
			return err
		}
		if kind := Raw(keys.out[start:]).Kind(); kind == KindList || kind == KindMap {
			return fmt.Errorf("a key of %s is %s, which Salt cannot read", v.Type(), kind)
		}
		all = append(all, entry{keys.out[start:], value})
	}
	slices.SortFunc(all, func(a, b entry) int { return compareKeys(a.key, b.key) })
	e.out = AppendMapHeader(e.out, len(all))
	for i, entry := range all {
		if i > 0 && bytes.Equal(entry.key, all[i-1].key) {
			return fmt.Errorf("two keys of %s are both %.60s", v.Type(), entry.key)
		}
		e.out = append(e.out, entry.key...)
		if err := e.value(entry.value, depth); err != nil {
			return at(fmt.Sprintf("[%.60s]", entry.key), err)
		}
	}
	return nil
}

func compareKeys(a, b Raw) int {
	x, isText := a.Bytes()
	if y, bothText := b.Bytes(); isText && bothText {
		return bytes.Compare(x, y)
	}
	f, _ := a.Float()
	g, _ := b.Float()
	return cmp.Or(cmp.Compare(a.Kind(), b.Kind()), cmp.Compare(f, g), bytes.Compare(a, b))
}
