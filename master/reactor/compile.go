package reactor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// A step is one reaction of an SLS file, such as local.state.apply with its arguments.
type step struct {
	id, file  string
	kind, fun string
	fields    payload.Raw
}

// entry is what a file has under one id.
type entry struct {
	file string
	body payload.Raw
}

// forSalt reports whether an argument is one of those by which states refer to each other, or stand for several.
func forSalt(name string) bool {
	base := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(name, "_in"), "_any"), "_all")
	return slices.Contains([]string{"names", "require", "watch", "prereq", "prerequired", "onchanges", "onfail", "listen", "use"}, base)
}

// compile returns the steps in Salt's order: by the argument "order", and then by kind, name and function.
func compile(entries map[string]entry) (steps []step, err error) {
	for id, e := range entries {
		if text, short := e.body.Text(); short {
			e.body = new(payload.Builder).Raw(text, payload.List()).Build()
		} else if e.body.Kind() != payload.KindMap {
			return nil, fmt.Errorf("%s: %q is not a map", e.file, id)
		}
		for key, arguments := range e.body.Fields() {
			if name, _ := key.Text(); !strings.HasPrefix(name, "__") {
				s, err := compileStep(name, arguments)
				if err != nil {
					return nil, fmt.Errorf("%s: %q: %w", e.file, id, err)
				}
				s.id, s.file = id, e.file
				steps = append(steps, s)
			}
		}
	}
	unordered := 1.0
	for _, s := range steps {
		if order, ok := s.fields.Get("order").Int(); ok {
			unordered = max(unordered, float64(order)+100)
		}
	}
	slices.SortFunc(steps, func(a, b step) int {
		return cmp.Or(cmp.Compare(a.order(unordered), b.order(unordered)), cmp.Compare(a.label(), b.label()), cmp.Compare(a.id, b.id))
	})
	return steps, nil
}

func compileStep(name string, arguments payload.Raw) (s step, err error) {
	if arguments.Kind() != payload.KindList {
		return s, fmt.Errorf("the arguments of %s are not a list", name)
	}
	s.kind, s.fun, _ = strings.Cut(name, ".")
	for argument := range arguments.Items() {
		if fun, isText := argument.Text(); isText && s.fun == "" {
			s.fun = fun
			continue
		} else if argument.Kind() != payload.KindMap || argument.Len() != 1 {
			return s, fmt.Errorf("the argument %.200s is not one name with its value", argument)
		}
		for key := range argument.Fields() {
			if text, _ := key.Text(); forSalt(text) {
				return s, py.Decline("the argument %s of a reaction", text)
			}
		}
		s.fields = payload.Overlay(s.fields, argument)
	}
	if s.fun == "" {
		return s, fmt.Errorf("%s names no function", name)
	}
	return s, nil
}

func (s step) label() string {
	name, named := s.fields.Get("name").Text()
	if !named {
		name = s.id
	}
	return s.kind + name + s.fun
}

func (s step) order(unordered float64) float64 {
	const end = 1_000_000
	value := s.fields.Get("order")
	switch order, isNumber := value.Float(); {
	case isNumber && order < 0:
		return order + unordered + end
	case isNumber:
		return order
	case value.String() == `"first"`:
		return 0
	case value.String() == `"last"`:
		return unordered + end
	}
	return unordered
}

// fromSalt reads a step that Salt has compiled.
func fromSalt(chunk payload.Raw) (s step) {
	s.id, _ = chunk.Get("__id__").Text()
	s.file, _ = chunk.Get("__sls__").Text()
	s.kind, _ = chunk.Get("state").Text()
	s.fun, _ = chunk.Get("fun").Text()
	var fields payload.Builder
	for key, value := range chunk.Fields() {
		name, _ := key.Text()
		if own, _ := value.Text(); !strings.HasPrefix(name, "__") && !forSalt(name) && name != "state" && name != "fun" && (name != "name" || own != s.id) {
			fields.Raw(name, value)
		}
	}
	s.fields = fields.Build()
	return s
}
