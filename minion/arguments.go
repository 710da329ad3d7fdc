package minion

import (
	"errors"
	"fmt"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/internal/structs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// The parameters of a built-in function are Salt's, in Salt's order. Their Go types say which
// values we treat exactly as Salt does. Any other value is declined:
//
//	payload.Raw  any value
//	bool         any value, by Python's test of truth
//	string       UTF-8 text; also null if there is no default, and not empty if there is one
//	int          a whole number
type (
	// lacking is a parameter that we do not have. It takes null and other false values.
	lacking payload.Raw
	// envName is that of an environment, or null. The salt command makes a number of some.
	envName string
	// seconds is a number that is not negative.
	seconds float64
)

func (s seconds) duration() time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(s, century) * seconds(time.Second))
}

// argumentError is a call that does not fit its function. A built-in one leaves it to the fallback.
type argumentError struct {
	error
	doc string
}

func (e argumentError) Unwrap() error { return e.error }

// decline says that we cannot do what Salt does with an argument. Nothing may have had an effect yet.
func decline(name, why string) error {
	return argumentError{error: fmt.Errorf("argument '%s': %s", name, why)}
}

// vet checks the arguments of a built-in function, and puts them in the form that their fields take.
func vet(s *bind.Signature, positional []payload.Raw, keywords []job.Keyword) (err error) {
	for i, value := range positional {
		switch {
		case i < s.Positional:
			positional[i], err = vetValue(&s.Named[i], value)
		case s.Args != nil && s.Args.Type == reflect.TypeFor[[]none]():
			err = decline(fmt.Sprint(i+1), "give it by its name")
		case s.Args != nil && s.Args.Type == reflect.TypeFor[[]string]() && !isText(value):
			err = decline(fmt.Sprint(i+1), "want UTF-8 text, found "+describe(value))
		}
		if err != nil {
			return err
		}
	}
	for i, keyword := range keywords {
		switch field := s.Named.Find([]byte(keyword.Name)); {
		case field == nil:
		case field.Key != keyword.Name: // to Salt, another spelling is another keyword
			return argumentError{error: bind.UnknownError{keyword}}
		default:
			if keywords[i].Value, err = vetValue(field, keyword.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

func vetValue(field *structs.Field, value payload.Raw) (payload.Raw, error) {
	want, optional := "", field.Tag.Get("salt") == "" && field.Tag.Get("default") == ""
	switch field.Type {
	case reflect.TypeFor[bool]():
		return payload.Bool(value.Truthy()), nil
	case reflect.TypeFor[lacking]():
		if value.Truthy() {
			return nil, decline(field.Key, "this minion lacks it")
		}
		return payload.Nil(), nil
	case reflect.TypeFor[string]():
		if field.Tag.Get("default") != "" && !value.Truthy() || !isText(value) && (!optional || !value.IsNil()) {
			want = "UTF-8 text"
		}
	case reflect.TypeFor[envName]():
		if !value.IsNil() && (!value.Truthy() || !isText(value) && value.Kind() != payload.KindInt) {
			want = "a name"
		}
	case reflect.TypeFor[int]():
		if value.Kind() != payload.KindInt {
			want = "a whole number"
		}
	case reflect.TypeFor[seconds]():
		if _, err := toSeconds(value); err != nil {
			return nil, decline(field.Key, err.Error())
		}
	}
	if want != "" {
		return nil, decline(field.Key, "want "+want+", found "+describe(value))
	}
	return value, nil
}

func toSeconds(value payload.Raw) (s seconds, err error) {
	if kind := value.Kind(); kind != payload.KindInt && kind != payload.KindFloat {
		return 0, errors.New("want a number of seconds, found " + describe(value))
	}
	if err = value.Decode(&s); err == nil && !(s >= 0) {
		err = errors.New("want a number of seconds that is not negative")
	}
	return s, err
}

// isText leaves out what is not UTF-8, of which Salt makes bytes.
func isText(value payload.Raw) bool {
	text, ok := value.Bytes()
	return ok && utf8.Valid(text)
}

func isTrue(value payload.Raw) bool {
	truth, _ := value.Bool()
	return truth
}

// describe leaves the value out, as it may be a secret.
func describe(value payload.Raw) string {
	switch text, ok := value.Bytes(); {
	case ok && len(text) == 0:
		return "an empty text"
	case ok && !utf8.Valid(text):
		return "other bytes"
	}
	return value.Kind().String()
}
