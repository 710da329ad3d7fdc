// Package bind fills a struct from a call's arguments, as Python fills a function's parameters.
//
// Fields take positional arguments in their order, and keywords by name. The tag
// "salt" marks a field as "required", as the slice of remaining positional
// arguments ("args"), or as the map of remaining keywords ("kwargs"). A field that
// gets no argument takes the value in its tag "default", read as a command-line word,
// or else keeps its own. A text that does not suit its field is read as such a word too.
package bind

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/internal/structs"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// A Signature is the parameters of a struct type.
type Signature struct {
	// Named are the ordinary parameters. The first Positional of them can be given by position.
	Named      structs.Fields
	Positional int
	// Args and Kwargs take what is left over. Each may be nil.
	Args, Kwargs *structs.Field

	defaults map[string]payload.Raw
}

// Of returns the signature of a struct type.
func Of(t reflect.Type) (*Signature, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("arguments must be a struct, not %s", t)
	}
	fields := structs.Of(t)
	s := &Signature{Named: make(structs.Fields, 0, len(fields)), defaults: map[string]payload.Raw{}}
	for i := range fields {
		field := &fields[i]
		if field.Doubled {
			return nil, fmt.Errorf("%s has two fields named %q", t, field.Key)
		}
		if word, ok := field.Tag.Lookup("default"); ok {
			value, err := payload.Marshal(saltyaml.Word(word))
			if err = cmp.Or(err, set(reflect.New(t).Elem(), field, value)); err != nil {
				return nil, fmt.Errorf("the default of %s.%s: %w", t, field.Name, err)
			}
			s.defaults[field.Key] = value
		}
		switch field.Role {
		case "args":
			s.Args = field
		case "kwargs":
			s.Kwargs = field
		case "", "required":
			if s.Named = append(s.Named, *field); s.Args == nil {
				s.Positional++
			}
		default:
			return nil, fmt.Errorf("%s.%s has the unknown tag salt:%q", t, field.Name, field.Role)
		}
	}
	return s, nil
}

// Default returns the value of a parameter that gets no argument, or nil if it is required.
func (s *Signature) Default(field *structs.Field) payload.Raw {
	if value, ok := s.defaults[field.Key]; ok || required(field) {
		return value
	}
	zero, _ := payload.Marshal(reflect.Zero(field.Type).Interface())
	if zero == nil {
		return payload.Nil()
	}
	return zero
}

func required(field *structs.Field) bool { return field.Role == "required" }

// UnknownError lists the keywords that no parameter takes.
type UnknownError []job.Keyword

func (e UnknownError) Error() string {
	names := make([]string, len(e))
	for i, keyword := range e {
		names[i] = keyword.Name
	}
	return "unknown keyword arguments: " + strings.Join(names, ", ")
}

// Bind fills the struct that v points to.
func (s *Signature) Bind(v any, positional []payload.Raw, keywords []job.Keyword) error {
	into := reflect.ValueOf(v).Elem()
	if len(positional) > s.Positional && s.Args == nil {
		return fmt.Errorf("takes %d positional arguments but %d were given", s.Positional, len(positional))
	}
	given := make([]*structs.Field, 0, len(s.Named))
	for i, value := range positional[:min(len(positional), s.Positional)] {
		if err := set(into, &s.Named[i], value); err != nil {
			return err
		}
		given = append(given, &s.Named[i])
	}
	if len(positional) > s.Positional {
		rest := slices.Clone(positional[s.Positional:])
		for i, value := range rest {
			rest[i] = fitItem(s.Args.Type, value)
		}
		if err := set(into, s.Args, payload.List(rest...)); err != nil {
			return err
		}
	}
	var rest UnknownError
	for _, keyword := range keywords {
		field := s.Named.Find([]byte(keyword.Name))
		if field == nil {
			rest = append(rest, keyword)
			continue
		}
		if slices.Contains(given, field) {
			return fmt.Errorf("got multiple values for argument '%s'", field.Key)
		}
		if err := set(into, field, keyword.Value); err != nil {
			return err
		}
		given = append(given, field)
	}
	if err := s.bindRest(into, rest); err != nil {
		return err
	}
	for i := range s.Named {
		switch field := &s.Named[i]; {
		case slices.Contains(given, field):
		case required(field):
			return fmt.Errorf("missing the required argument '%s'", field.Key)
		case s.defaults[field.Key] != nil:
			if err := set(into, field, s.defaults[field.Key]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Signature) bindRest(into reflect.Value, rest UnknownError) error {
	if len(rest) == 0 {
		return nil
	}
	if s.Kwargs == nil {
		return rest
	}
	var all payload.Builder
	for _, keyword := range rest {
		all.Raw(keyword.Name, fitItem(s.Kwargs.Type, keyword.Value))
	}
	return set(into, s.Kwargs, all.Build())
}

func set(into reflect.Value, field *structs.Field, value payload.Raw) error {
	target, ok := field.In(into)
	if !ok {
		return fmt.Errorf("argument '%s' cannot be set", field.Key)
	}
	if err := fit(target.Type(), value).Decode(target.Addr().Interface()); err != nil {
		return fmt.Errorf("argument '%s': %w", field.Key, err)
	}
	return nil
}

// fit undoes what a caller's way of sending has done to a word. The salt command has
// read 1234 as a number by now, while pepper and forms send everything as text.
func fit(t reflect.Type, value payload.Raw) payload.Raw {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.String {
		if value.Kind() == payload.KindInt {
			return payload.Text(value.String())
		}
		return value
	}
	fits := func(value payload.Raw) bool { return value.Decode(reflect.New(t).Interface()) == nil }
	if text, isText := value.Text(); isText && !fits(value) {
		if word, err := payload.Marshal(saltyaml.Word(text)); err == nil && !word.IsNil() && fits(word) {
			return word
		}
	}
	return value
}

// fitItem is fit for one item of the slice or map that takes what is left over.
func fitItem(t reflect.Type, value payload.Raw) payload.Raw {
	if t.Kind() != reflect.Map && t.Kind() != reflect.Slice || t.Elem().Kind() == reflect.Uint8 {
		return value
	}
	return fit(t.Elem(), value)
}
