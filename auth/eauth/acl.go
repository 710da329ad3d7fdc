package eauth

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/payload"
)

// ACL lists what someone may run. The zero ACL grants nothing. An ACL is immutable.
type ACL struct {
	entries      []entry
	unrestricted bool
	// null says that an entry had no value. Salt then fails for each operator whom it matches.
	null bool
}

// entry is one item of Salt's list.
type entry struct {
	raw payload.Raw
	// on is "*", a compound target, or a name that starts with "@".
	on        string
	whole     bool // all of an "@" name is granted
	functions []function
}

type function struct {
	name *match.Regexp
	// forms are alternatives for the arguments. Nil allows any.
	forms []form
}

// form has a nil pattern for an argument that need only be present.
type form struct {
	args   []*match.Regexp
	kwargs map[string]*match.Regexp
}

// Rule grants functions. Its patterns are Python regular expressions, anchored
// only at the start: "test.ping" also grants test.ping_all, and "test.ping$" does not.
type Rule struct {
	// On is a compound target, and defaults to all minions. It may also be
	// "@runner", "@wheel", one module of those such as "@jobs", or "@events".
	On string
	// Fun is a pattern of function names. It may be empty to grant all of an "@" name.
	Fun string
	// Args and Kwargs are patterns for arguments that the call must have. It may have more.
	Args   []string
	Kwargs map[string]string
}

// NewACL builds an ACL from rules.
func NewACL(rules ...Rule) (ACL, error) {
	items := make([]payload.Raw, len(rules))
	for i, r := range rules {
		items[i] = r.raw()
	}
	return ParseACL(payload.List(items...))
}

func (r Rule) raw() payload.Raw {
	pair := func(key string, value payload.Raw) payload.Raw { return new(payload.Builder).Raw(key, value).Build() }
	fun := payload.Text(r.Fun)
	switch {
	case len(r.Args)+len(r.Kwargs) > 0:
		var kwargs payload.Builder
		for _, name := range slices.Sorted(maps.Keys(r.Kwargs)) {
			kwargs.Text(name, r.Kwargs[name])
		}
		fun = pair(r.Fun, new(payload.Builder).Raw("args", payload.Texts(r.Args)).Raw("kwargs", kwargs.Build()).Build())
	case r.On == "":
		return fun
	case r.Fun == "" && isCommand(r.On):
		return payload.Text(r.On)
	}
	if r.On == "" {
		r.On = "*"
	}
	return pair(r.On, payload.List(fun))
}

// IsUnrestricted reports whether this is the ACL of the master's owner, which grants everything.
func (a ACL) IsUnrestricted() bool { return a.unrestricted }

// IsEmpty reports whether the ACL grants nothing.
func (a ACL) IsEmpty() bool { return !a.unrestricted && len(a.entries) == 0 }

// Join returns an ACL that grants what either does.
func (a ACL) Join(other ACL) ACL {
	return ACL{slices.Concat(a.entries, other.entries), a.unrestricted || other.unrestricted, a.null || other.null}
}

// orNothing applies what a null entry means for an operator.
func (a ACL) orNothing() ACL {
	if a.null {
		return ACL{}
	}
	return a
}

// Raw returns the ACL in Salt's form, as an auth_list. Salt writes an
// unrestricted ACL as an empty list too, and its syndic reads every empty list so.
func (a ACL) Raw() payload.Raw {
	if a.unrestricted {
		return payload.List()
	}
	items := make([]payload.Raw, len(a.entries))
	for i, e := range a.entries {
		items[i] = e.raw
	}
	return payload.List(items...)
}

// ParseACL reads a user's list from external_auth, publisher_acl or peer. Nil is an empty list.
func ParseACL(list payload.Raw) (ACL, error) {
	if !list.IsNil() && list.Kind() != payload.KindList {
		return ACL{}, fmt.Errorf("an ACL is a list, not %s", list.Kind())
	}
	acl := ACL{null: list.Kind() == payload.KindNil}
	for item := range slices.Clone(list).Items() {
		e, err := parseEntry(item)
		if err != nil {
			return ACL{}, fmt.Errorf("ACL entry %.200s: %w", item, err)
		}
		acl.entries = append(acl.entries, e)
	}
	return acl, nil
}

func isCommand(on string) bool { return strings.HasPrefix(on, "@") }

func parseEntry(item payload.Raw) (entry, error) {
	e, functions := entry{raw: item, on: "*"}, item
	if text, ok := item.Text(); ok && isCommand(text) {
		return entry{raw: item, on: text, whole: true}, nil
	} else if !ok {
		var err error
		if e.on, functions, err = onlyPair(item); err != nil {
			return e, err
		}
	}
	for _, raw := range oneOrMore(functions) {
		f, err := parseFunction(raw)
		if err != nil {
			return e, err
		}
		e.functions = append(e.functions, f)
	}
	return e, nil
}

func onlyPair(item payload.Raw) (string, payload.Raw, error) {
	for key, value := range item.Fields() {
		if text, _ := key.Text(); text != "" && item.Len() == 1 {
			return text, value, nil
		}
	}
	return "", nil, errors.New("want a pattern, or a map with one text key")
}

func oneOrMore(raw payload.Raw) []payload.Raw {
	if raw.Kind() == payload.KindList || raw.IsNil() {
		return slices.Collect(raw.Items())
	}
	return []payload.Raw{raw}
}

func parseFunction(raw payload.Raw) (f function, err error) {
	name, plain := raw.Text()
	if !plain {
		var forms payload.Raw
		if name, forms, err = onlyPair(raw); err != nil {
			return f, err
		}
		f.forms = []form{}
		for _, item := range oneOrMore(forms) {
			parsed, err := parseForm(item)
			if err != nil {
				return f, err
			}
			f.forms = append(f.forms, parsed)
		}
	}
	if name == "" {
		return f, errors.New(`the pattern is empty; ".*" grants all functions`)
	}
	f.name, err = match.CompileRegexp(name)
	return f, err
}

func parseForm(raw payload.Raw) (f form, err error) {
	args, kwargs := raw.Get("args"), raw.Get("kwargs")
	others := new(payload.Builder).Copy(raw, "args", "kwargs").Build()
	if raw.Kind() != payload.KindMap || others.Len() > 0 ||
		args != nil && args.Kind() != payload.KindList || kwargs != nil && kwargs.Kind() != payload.KindMap {
		return f, errors.New("under a function, want a map with a list args, a map kwargs or both")
	}
	compile := func(pattern payload.Raw) *match.Regexp {
		if pattern.IsNil() || err != nil {
			return nil
		}
		text, ok := pattern.Text()
		if !ok {
			err = fmt.Errorf("the pattern %s needs quotes", pytext.Str(pattern))
			return nil
		}
		var re *match.Regexp
		re, err = match.CompileRegexp(text)
		return re
	}
	for pattern := range args.Items() {
		f.args = append(f.args, compile(pattern))
	}
	f.kwargs = map[string]*match.Regexp{}
	for name, pattern := range kwargs.Fields() {
		f.kwargs[pytext.Str(name)] = compile(pattern)
	}
	return f, err
}
