package function

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/internal/structs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/internal/values"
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
	// Lacking is a parameter that we do not have. It takes null and other false values.
	Lacking payload.Raw
	// EnvName is that of an environment, or null. The salt command makes a number of some.
	EnvName string
	// Seconds is a number that is not negative.
	Seconds float64
)

// Duration is a century at most.
func (s Seconds) Duration() time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(s, century) * Seconds(time.Second))
}

// argumentError is a call that does not fit its function. A built-in one leaves it to the fallback.
type argumentError struct {
	error
	doc string
}

func (e argumentError) Unwrap() error { return e.error }

// Decline says that we cannot do what Salt does with an argument. Nothing may have had an effect yet.
func Decline(name, why string) error {
	return argumentError{error: fmt.Errorf("argument '%s': %s", name, why)}
}

// Lacks is [Decline] for a cause that lies in the host, and in no argument.
func Lacks(why string) error { return argumentError{error: Worded("ERROR: " + why)} }

// IsDeclined reports whether a function has left a call to the fallback.
func IsDeclined(err error) bool {
	_, declined := errors.AsType[argumentError](err)
	return declined
}

// vet checks the arguments of a built-in function, and puts them in the form that their fields take.
func vet(s *bind.Signature, positional []payload.Raw, keywords []job.Keyword) (err error) {
	for i, value := range positional {
		switch {
		case i < s.Positional:
			positional[i], err = vetValue(&s.Named[i], value)
		case s.Args != nil && s.Args.Type == reflect.TypeFor[[]None]():
			err = Decline(fmt.Sprint(i+1), "give it by its name")
		case s.Args != nil && s.Args.Type == reflect.TypeFor[[]string]() && !values.IsText(value):
			err = Decline(fmt.Sprint(i+1), "want UTF-8 text, found "+values.Describe(value))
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
	want, optional := "", field.Role == "" && field.Tag.Get("default") == ""
	switch field.Type {
	case reflect.TypeFor[bool]():
		return payload.Bool(value.Truthy()), nil
	case reflect.TypeFor[Lacking]():
		if value.Truthy() {
			return nil, Decline(field.Key, "this minion lacks it")
		}
		return payload.Nil(), nil
	case reflect.TypeFor[string]():
		if field.Tag.Get("default") != "" && !value.Truthy() || !values.IsText(value) && (!optional || !value.IsNil()) {
			want = "UTF-8 text"
		}
	case reflect.TypeFor[EnvName]():
		if !value.IsNil() && (!value.Truthy() || !values.IsText(value) && value.Kind() != payload.KindInt) {
			want = "a name"
		}
	case reflect.TypeFor[int]():
		if value.Kind() != payload.KindInt {
			want = "a whole number"
		}
	case reflect.TypeFor[Seconds]():
		if _, err := ToSeconds(value); err != nil {
			return nil, Decline(field.Key, err.Error())
		}
	}
	if want != "" {
		return nil, Decline(field.Key, "want "+want+", found "+values.Describe(value))
	}
	return value, nil
}

// ToSeconds reads a number that is not negative.
func ToSeconds(value payload.Raw) (s Seconds, err error) {
	if kind := value.Kind(); kind != payload.KindInt && kind != payload.KindFloat {
		return 0, errors.New("want a number of seconds, found " + values.Describe(value))
	}
	if err = value.Decode(&s); err == nil && !(s >= 0) {
		err = errors.New("want a number of seconds that is not negative")
	}
	return s, err
}

// None is the arguments of a function that takes none. As the type of the remaining positional ones, it declines them.
type None struct{}

// AnyArgs takes whatever it is given.
type AnyArgs struct {
	Args   []payload.Raw `salt:"args"`
	Kwargs payload.Raw   `salt:"kwargs"`
}

// WithoutPrivate leaves out the keywords that start with two underscores, as Salt's clean_kwargs does.
func WithoutPrivate(kwargs payload.Raw) payload.Raw {
	var clean payload.Builder
	for key, value := range kwargs.Fields() {
		if name, _ := key.Text(); !strings.HasPrefix(name, "__") {
			clean.Entry(key, value)
		}
	}
	return clean.Build()
}

// ItemArgs picks several values out of grains or a pillar.
type ItemArgs struct {
	Args      []string `salt:"args"`
	Default   payload.Raw
	Delimiter string `default:":"`
}

// From asks missing whether a path that leads nowhere may have the default.
func (a ItemArgs) From(data payload.Raw, missing func(path string) error) (payload.Raw, error) {
	var found payload.Builder
	for _, path := range a.Args {
		value := target.Lookup(data, path, a.Delimiter)
		if value == nil {
			if err := missing(path); err != nil {
				return nil, err
			}
			value = values.OrText(a.Default, "")
		}
		found.Raw(path, value)
	}
	return values.Overlay(found.Build()), nil
}
