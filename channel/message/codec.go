package message

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/saltwire/saltwire/internal/structs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// A Request is a command whose reply is an R.
type Request[R any] interface {
	// Command is the name that travels in the field cmd.
	Command() string
	reply(R)
}

// Encode returns a message's fields. Encoded values go in as they are.
func Encode(m any) (payload.Raw, error) {
	switch m := m.(type) {
	case payload.Raw:
		return m, nil
	case payload.Marshaler:
		return m.MarshalPayload()
	}
	if reflect.ValueOf(m).Kind() != reflect.Struct {
		return payload.Marshal(m)
	}
	return encodeFields(m)
}

func encodeFields(m any) (payload.Raw, error) {
	var load payload.Builder
	v := reflect.ValueOf(m)
	for _, f := range structs.Of(v.Type()) {
		field := v.FieldByIndex(f.Index)
		value, encoded := reflect.TypeAssert[payload.Raw](field)
		switch {
		case f.Role == "rest":
			load.Copy(value)
		case f.Role == "load", f.OmitEmpty && field.IsZero():
		case encoded:
			load.Raw(f.Key, value)
		default:
			value, err := Encode(field.Interface())
			if err != nil {
				return nil, fmt.Errorf("%w: %s: %w", job.ErrInvalid, f.Key, err)
			}
			load.Raw(f.Key, value)
		}
	}
	return load.Build(), nil
}

// Decode reads a checked value into the message that m points to, which then shares
// its memory. It takes fields as Python would: any value as a truth, and a whole
// number as a text. Its error wraps [job.ErrInvalid].
func Decode(load payload.Raw, m any) (err error) {
	switch own := m.(type) {
	case *payload.Raw:
		*own = load
	case payload.Unmarshaler:
		err = own.UnmarshalPayload(load)
	case *bool:
		*own = load.Truthy()
	default:
		if text, isText := m.(*string); isText && load.Kind() == payload.KindInt {
			*text = load.String()
		} else if reflect.TypeOf(m).Elem().Kind() == reflect.Struct {
			err = decodeFields(load, m)
		} else {
			err = load.Decode(m)
		}
	}
	if err != nil && !errors.Is(err, job.ErrInvalid) {
		return fmt.Errorf("%w: %w", job.ErrInvalid, err)
	}
	return err
}

// decodeFields gives a field tagged salt:"load" the whole map, and one tagged salt:"rest" what no other takes.
func decodeFields(load payload.Raw, m any) error {
	if load.Kind() != payload.KindMap && !load.IsNil() {
		return fmt.Errorf("want a map, found %s", load.Kind())
	}
	v := reflect.ValueOf(m).Elem()
	fields := structs.Of(v.Type())
	var rest *payload.Builder
	for i := range fields {
		switch f := &fields[i]; f.Role {
		case "load":
			v.FieldByIndex(f.Index).SetBytes(load)
		case "rest":
			rest = new(payload.Builder)
			defer func() { v.FieldByIndex(f.Index).SetBytes(rest.Build()) }()
		}
	}
	for key, value := range load.Fields() {
		name, _ := key.Bytes()
		if f := fieldFor(fields, name); f != nil {
			if err := Decode(value, v.FieldByIndex(f.Index).Addr().Interface()); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		} else if rest != nil {
			rest.Entry(key, value)
		}
	}
	return nil
}

// fieldFor runs for each key of each message, so it copies no field.
func fieldFor(fields structs.Fields, key []byte) *structs.Field {
	for i := range fields {
		if f := &fields[i]; f.Key == string(key) && f.Role == "" {
			return f
		}
	}
	return nil
}

// Target is a target as a minion writes it in a request.
type Target struct {
	// Expr is a text, or a list of texts.
	Expr payload.Raw `json:"tgt"`
	// Type is a value of [target.Type]. The default is glob.
	Type string `json:"tgt_type,omitempty"`
}

// TargetOf returns t for a request. Such a request has no place for a delimiter.
func TargetOf(t target.Target) Target {
	return Target{t.Raw(), string(cmp.Or(t.Type, target.TypeGlob))}
}

// Parse checks the target's shape.
func (t Target) Parse() (target.Target, error) { return target.Parse(t.Expr, t.Type, "") }
