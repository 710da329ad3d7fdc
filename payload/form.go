package payload

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/saltwire/saltwire/internal/structs"
)

// form says how a type departs from what its kind gives. Writing and reading
// stand side by side here, so that they stay each other's reverse.
type form uint16

const (
	ownType form = 1 << iota // one of this package's, or of time
	writesPayload
	readsPayload
	writesText
	readsText
	viaJSON
	viaBinary
	isError
)

var forms sync.Map // reflect.Type to form

func formOf(t reflect.Type) form {
	if t.Kind() == reflect.Pointer || t.PkgPath() == "" && t.Kind() != reflect.Struct && t != reflect.TypeFor[error]() {
		return 0
	}
	known, ok := forms.Load(t)
	if !ok {
		known, _ = forms.LoadOrStore(t, findForm(reflect.New(t).Interface()))
	}
	return known.(form)
}

func findForm(p any) form {
	switch p.(type) {
	case *Raw, *Map, *Ext, *time.Time, *time.Duration, *json.Number:
		return ownType
	case *error:
		return isError
	}
	return flag[Marshaler](p, writesPayload) | flag[Unmarshaler](p, readsPayload) |
		flag[encoding.TextMarshaler](p, writesText) | flag[encoding.TextUnmarshaler](p, readsText) |
		flag[json.Marshaler](p, viaJSON)&flag[json.Unmarshaler](p, viaJSON) |
		flag[encoding.BinaryMarshaler](p, viaBinary)&flag[encoding.BinaryUnmarshaler](p, viaBinary) | flag[error](p, isError)
}

func flag[T any](p any, f form) form {
	if _, ok := p.(T); ok {
		return f
	}
	return 0
}

// addressOf returns a pointer to v or to a copy of it, which has all of the type's methods.
func addressOf(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v.Addr()
	}
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p
}

// form writes v, unless its type's methods are only for reading.
func (e *encoder) form(v reflect.Value, f form, depth int) (done bool, err error) {
	var text []byte
	var raw Raw
	switch p := addressOf(v).Interface(); {
	case f == ownType:
		return true, e.own(p, depth)
	case f&writesPayload != 0:
		raw, err = p.(Marshaler).MarshalPayload()
		return true, errors.Join(err, e.raw(raw))
	case f&writesText != 0:
		text, err = p.(encoding.TextMarshaler).MarshalText()
	case f&viaJSON != 0:
		if text, err = p.(json.Marshaler).MarshalJSON(); err == nil {
			raw, err = FromJSON(text)
		}
		return true, errors.Join(err, e.raw(raw))
	case f&viaBinary != 0:
		text, err = p.(encoding.BinaryMarshaler).MarshalBinary()
	case f&isError != 0 && v.Kind() == reflect.Interface:
		if v.IsNil() || v.Elem().Kind() == reflect.Pointer && v.Elem().IsNil() {
			return false, nil
		}
		text = []byte(v.Interface().(error).Error())
	case f&isError != 0 && v.Kind() == reflect.Struct && len(structs.Of(v.Type())) == 0: // it would be an empty map
		text = []byte(p.(error).Error())
	default:
		return false, nil
	}
	e.out = appendText(e.out, text)
	return true, err
}

func (e *encoder) own(p any, depth int) (err error) {
	switch p := p.(type) {
	case *Raw:
		return e.raw(*p)
	case *Ext:
		e.out = appendExt(e.out, *p)
	case *json.Number:
		raw, err := FromJSON([]byte(cmp.Or(*p, "0")))
		return errors.Join(err, e.raw(raw))
	case *time.Time:
		if year := p.UTC().Year(); year < 1 || year > 9999 {
			return fmt.Errorf("the year %d is beyond Salt's times", year)
		}
		e.out = appendTime(e.out, *p)
	case *time.Duration:
		if *p%time.Second == 0 {
			e.out = AppendInt(e.out, int64(*p/time.Second))
		} else {
			e.out = appendFloat(e.out, p.Seconds())
		}
	case *Map:
		e.out = AppendMapHeader(e.out, len(*p))
		for _, pair := range *p {
			if err := e.untyped(pair.Key, depth+1); err != nil {
				return err
			}
			if err := e.untyped(pair.Value, depth+1); err != nil {
				return at(fmt.Sprintf("[%.60s]", fmt.Sprint(pair.Key)), err)
			}
		}
	}
	return nil
}

func (e *encoder) raw(r Raw) error {
	if len(r) == 0 {
		e.out = append(e.out, msgpcode.Nil)
		return nil
	}
	if _, err := Parse(r); err != nil {
		return err
	}
	e.out, e.copied = append(e.out, Normalize(r)...), e.copied || len(e.out) > 0
	return nil
}

// intoForm reads the next value into v, unless the rules of its kind apply to that value.
func (d *decoder) intoForm(v reflect.Value, f form) (done bool, err error) {
	next := Raw(d.rest)
	text, isText := next.Bytes()
	switch p := v.Addr().Interface(); {
	case f&readsPayload != 0:
		return true, p.(Unmarshaler).UnmarshalPayload(d.whole())
	case f == ownType:
		return true, intoOwn(v, d.whole())
	case next.IsNil():
		return false, nil
	case f&readsText != 0 && isText:
		d.token()
		return true, p.(encoding.TextUnmarshaler).UnmarshalText(text)
	case f&viaJSON != 0:
		return true, p.(json.Unmarshaler).UnmarshalJSON(d.appendJSON(nil))
	case f&viaBinary != 0 && isText:
		d.token()
		return true, p.(encoding.BinaryUnmarshaler).UnmarshalBinary(text)
	case f == isError && v.Kind() == reflect.Interface && isText:
		d.token()
		v.Set(reflect.ValueOf(errors.New(string(text))))
		return true, nil
	}
	return false, nil
}

func intoOwn(v reflect.Value, value Raw) (err error) {
	text, isText := value.Bytes()
	seconds, isNumber := value.Float()
	switch p := v.Addr().Interface().(type) {
	case *Raw:
		*p = bytes.Clone(value)
		return nil
	case *time.Time:
		if isText {
			return p.UnmarshalText(text)
		}
	case *time.Duration:
		if isText {
			*p, err = time.ParseDuration(string(text))
			return err
		}
		if isNumber && math.Abs(seconds) <= math.MaxInt64/1e9 {
			*p = durationOf(seconds)
			return nil
		}
	case *json.Number:
		if isNumber {
			*p = json.Number(value.String())
			return nil
		}
	}
	if value.IsNil() {
		v.SetZero()
	} else if found := reflect.ValueOf((&decoder{rest: value}).untyped()); found.Type() == v.Type() {
		v.Set(found)
	} else {
		return mismatch(value, v)
	}
	return nil
}

// durationOf converts the fraction apart, which keeps its nanoseconds for up to 97 days.
func durationOf(seconds float64) time.Duration {
	whole, part := math.Modf(math.Abs(seconds))
	d := time.Duration(whole) * time.Second
	d += min(time.Duration(math.Round(part*1e9)), math.MaxInt64-d)
	if seconds < 0 {
		return -d
	}
	return d
}
