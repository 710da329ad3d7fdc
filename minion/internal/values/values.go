// Package values has what the minion's functions often do with encoded values.
package values

import (
	"bytes"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// Pick returns those of the named entries that a map has, or nil if none are named.
func Pick(from payload.Raw, names []string) payload.Raw {
	if len(names) == 0 {
		return nil
	}
	var picked payload.Builder
	for _, name := range names {
		picked.Optional(name, from.Get(name))
	}
	return picked.Build()
}

// Keys returns the keys of a map.
func Keys(of payload.Raw) payload.Raw {
	var list []payload.Raw
	for key := range of.Fields() {
		list = append(list, key)
	}
	return payload.List(list...)
}

// Overlay returns a map with the entries of all, where later ones replace earlier ones.
func Overlay(all ...payload.Raw) payload.Raw {
	var order []payload.Raw
	values := map[string]payload.Raw{}
	for _, layer := range all {
		for key, value := range layer.Fields() {
			if values[string(key)] == nil {
				order = append(order, key)
			}
			values[string(key)] = value
		}
	}
	var joined payload.Builder
	for _, key := range order {
		joined.Entry(key, values[string(key)])
	}
	return joined.Build()
}

// OrText returns value, or a text if it is absent.
func OrText(value payload.Raw, text string) payload.Raw {
	if value == nil {
		return payload.Text(text)
	}
	return value
}

// TextOrNil returns null for an empty text.
func TextOrNil(text string) payload.Raw {
	if text == "" {
		return payload.Nil()
	}
	return payload.Text(text)
}

// IsText leaves out what is not UTF-8, of which Salt makes bytes.
func IsText(value payload.Raw) bool {
	text, ok := value.Bytes()
	return ok && utf8.Valid(text)
}

// IsTrue is false for all but the boolean true.
func IsTrue(value payload.Raw) bool {
	truth, _ := value.Bool()
	return truth
}

// Describe leaves the value out, as it may be a secret.
func Describe(value payload.Raw) string {
	switch text, ok := value.Bytes(); {
	case ok && len(text) == 0:
		return "an empty text"
	case ok && !utf8.Valid(text):
		return "other bytes"
	}
	return value.Kind().String()
}

// Equal compares as Python does.
func Equal(a, b payload.Raw) (equal bool) {
	if py.Try(func() { equal = py.Equal(py.FromRaw(a), py.FromRaw(b)) }) != nil {
		return bytes.Equal(a, b)
	}
	return equal
}

// Compute encodes what f makes with the operations of package py.
func Compute(f func() py.Value) (raw payload.Raw, _ error) {
	err := py.Try(func() { raw = py.ToRaw(f()) })
	return raw, err
}

// With returns a map, which may be nil, with one entry set.
func With(entries payload.Raw, key string, value payload.Raw) payload.Raw {
	return Overlay(entries, new(payload.Builder).Raw(key, value).Build())
}

// Without returns a map without some entries.
func Without(entries payload.Raw, keys ...string) payload.Raw {
	return new(payload.Builder).Copy(entries, keys...).Build()
}
