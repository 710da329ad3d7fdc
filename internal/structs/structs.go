// Package structs lists the fields of a struct under the names that they have on the wire.
package structs

import (
	"bytes"
	"reflect"
	"strings"
	"sync"
)

// Field is an exported field, possibly of an embedded struct.
type Field struct {
	reflect.StructField
	// Key is the name in the msgpack tag, else in the json tag, else the Go name.
	Key    string
	Tagged bool
}

// Fields are a struct's fields in their declared order.
type Fields []Field

var cache sync.Map // reflect.Type to Fields

// Of returns the fields of the struct type t.
func Of(t reflect.Type) Fields {
	if fields, ok := cache.Load(t); ok {
		return fields.(Fields)
	}
	var fields Fields
	var closed []int // an embedded struct that has a key of its own
	for _, f := range reflect.VisibleFields(t) {
		if closed != nil && len(f.Index) > len(closed) && reflect.DeepEqual(f.Index[:len(closed)], closed) {
			continue
		}
		tag, ok := f.Tag.Lookup("msgpack")
		if !ok {
			tag = f.Tag.Get("json")
		}
		key, _, _ := strings.Cut(tag, ",")
		if f.Anonymous && key != "" {
			closed = f.Index
		}
		switch {
		case !f.IsExported(), key == "-", f.Anonymous && key == "" && isStruct(f.Type):
		case key == "":
			fields = append(fields, Field{f, f.Name, false})
		default:
			fields = append(fields, Field{f, key, true})
		}
	}
	cache.Store(t, fields)
	return fields
}

func isStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
}

// Find returns the field for a key, or nil. A field without a tag also takes
// its name in any letter case and with underscores: dry_run fills DryRun.
func (fs Fields) Find(key []byte) *Field {
	for i := range fs {
		if fs[i].Key == string(key) {
			return &fs[i]
		}
	}
	size := len(key) - bytes.Count(key, []byte("_"))
	for i := range fs {
		if f := &fs[i]; !f.Tagged && len(f.Key) == size && strings.EqualFold(f.Key, strings.ReplaceAll(string(key), "_", "")) {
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
