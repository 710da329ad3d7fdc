// Package structs lists the fields of a struct under the names that they have on the wire.
package structs

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Field is an exported field, possibly of an embedded struct.
type Field struct {
	reflect.StructField
	// Key is the name in the msgpack tag, else in the json tag, else the Go name in snake case.
	Key string
	// Role is the salt tag.
	Role string
	// OmitEmpty and OmitZero are the tag's options of those names.
	OmitEmpty, OmitZero bool
	// Doubled says that another field, embedded no deeper, has the same Key.
	Doubled bool

	tagged bool
}

// Fields are a struct's fields in their declared order.
type Fields []Field

var cache sync.Map // reflect.Type to Fields

// Of returns the fields of the struct type t. A field hides those with its key that are embedded deeper.
func Of(t reflect.Type) Fields {
	if fields, ok := cache.Load(t); ok {
		return fields.(Fields)
	}
	all := collect(t, nil, nil)
	fields := make(Fields, 0, len(all))
	for i, f := range all {
		hidden := false
		for j, other := range all {
			if i != j && other.Key == f.Key {
				hidden = hidden || len(other.Index) < len(f.Index)
				f.Doubled = f.Doubled || len(other.Index) == len(f.Index)
			}
		}
		if !hidden {
			fields = append(fields, f)
		}
	}
	cache.Store(t, fields)
	return fields
}

// collect lists the fields of t, which lies at path within the structs that are open.
func collect(t reflect.Type, path []int, open []reflect.Type) Fields {
	if slices.Contains(open, t) {
		return nil
	}
	fields := make(Fields, 0, t.NumField())
	for f := range t.Fields() {
		f.Index = slices.Concat(path, f.Index)
		tag, ok := f.Tag.Lookup("msgpack")
		if !ok {
			tag = f.Tag.Get("json")
		}
		key, rest, _ := strings.Cut(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch options := strings.Split(rest, ","); {
		case tag == "-":
		case f.Anonymous && key == "" && inner.Kind() == reflect.Struct:
			fields = append(fields, collect(inner, f.Index, append(open, t))...)
		case f.IsExported():
			field := Field{StructField: f, Key: key, Role: f.Tag.Get("salt"), tagged: key != ""}
			if key == "" {
				field.Key = snakeCase(f.Name)
			}
			field.OmitEmpty, field.OmitZero = slices.Contains(options, "omitempty"), slices.Contains(options, "omitzero")
			fields = append(fields, field)
		}
	}
	return fields
}

// snakeCase keeps an acronym whole: HTTPPort is http_port, UserIDs user_ids and FQDNIPv4 fqdn_ipv4.
func snakeCase(goName string) string {
	var name strings.Builder
	letters := []rune(strings.ReplaceAll(strings.ReplaceAll(goName, "IPv4", "Ipv4"), "IPv6", "Ipv6"))
	lower := func(i int) bool { return i < len(letters) && unicode.IsLower(letters[i]) }
	for i, r := range letters {
		endsAcronym := lower(i+1) && (letters[i+1] != 's' || lower(i+2))
		if i > 0 && unicode.IsUpper(r) && letters[i-1] != '_' && (!unicode.IsUpper(letters[i-1]) || endsAcronym) {
			name.WriteByte('_')
		}
		name.WriteRune(unicode.ToLower(r))
	}
	return name.String()
}

// Find returns the field for a key, or nil. A field without a tag also takes
// its name in any letter case, with or without underscores: dryRun fills DryRun.
func (fs Fields) Find(key []byte) *Field {
	for i := range fs {
		if fs[i].Key == string(key) {
			return &fs[i]
		}
	}
	size := len(key) - bytes.Count(key, []byte("_"))
	for i := range fs {
		if f := &fs[i]; !f.tagged && len(f.Name) == size && strings.EqualFold(f.Name, strings.ReplaceAll(string(key), "_", "")) {
			return &fs[i]
		}
	}
	return nil
}

// In returns the field of the struct v, allocating embedded pointers on the
// way. It reports false if one of those is nil and not exported.
func (f *Field) In(v reflect.Value) (reflect.Value, bool) {
	for _, i := range f.Index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				if !v.CanSet() {
					return v, false
				}
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v, true
}

// Own returns v as an I, unless it may have I's methods only through a field that it embeds. A
// wrapper that replaces one method of what it embeds must not be bypassed through another.
func Own[I any](v any) (own I, ok bool) {
	t, want := reflect.TypeOf(v), reflect.TypeFor[I]()
	if own, ok = v.(I); ok && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	for i := 0; ok && t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		f := t.Field(i)
		ok = !f.Anonymous || !f.Type.Implements(want) && !reflect.PointerTo(f.Type).Implements(want)
	}
	return own, ok
}
