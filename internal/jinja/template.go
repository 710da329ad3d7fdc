package jinja

import (
	"errors"

	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

// Filter is a filter or a test: it takes the value before it, and its arguments.
type Filter func(r *Run, v py.Value, a py.Args) py.Value

// Language has the filters and tests that templates may use. Change it only before its first use.
type Language struct {
	// Filters and Tests have nil for those that exist and are lacking here.
	Filters, Tests map[string]Filter
	// Volatile names the filters that must not be run while compiling.
	Volatile map[string]bool
	// Print gives the text of "{{ v }}" for what is not a string.
	Print func(v py.Value) string
}

// NewLanguage returns Jinja's own.
func NewLanguage() *Language {
	l := &Language{Filters: map[string]Filter{}, Tests: tests(), Volatile: map[string]bool{}, Print: py.Str}
	for _, add := range []func(*Language){addTextFilters, addNumberFilters, addListFilters, addLazyFilters} {
		add(l)
	}
	return l
}

// Options are the settings of Jinja's environment.
type Options struct {
	syntax.Options
	// Lenient lets what is undefined pass for an empty text or list.
	Lenient bool
}

// Template is a compiled template. It is safe for concurrent use.
type Template struct {
	name     string
	language *Language
	options  Options
	root     *function
	blocks   map[string]*function
	// Static says that it is only text, so that it always renders alike.
	Static bool
}

// Compile reads a template. The name is for errors, which are *py.Error.
func (l *Language) Compile(name, text string, options Options) (*Template, error) {
	t := &Template{name: name, language: l, options: options, blocks: map[string]*function{}}
	c := compiler{Template: t, folding: Run{language: l, lenient: options.Lenient, budget: new(Budget)}}
	err := py.Try(func() { c.template(syntax.Parse(text, options.Options)) })
	if e, ok := errors.AsType[*py.Error](err); ok {
		if e.File = name; e.Line == 0 {
			e.Line = c.line
		}
		return nil, e
	}
	return t, nil
}

// Environment is what one rendering takes from outside.
type Environment struct {
	// Vars are seen by the template and by all that it imports, and hide Jinja's own globals.
	Vars *Vars
	// Load returns the template of a name, or nil. It is called once for each
	// name, may replace Vars, and fails as the operations of package py do.
	Load func(name string) *Template
	// Budget may be shared with other renderings of the same goroutine.
	Budget *Budget
}

// Vars are named values that hide those of Outer. They do not change once a template has seen them.
type Vars struct {
	Values map[string]py.Value
	Outer  *Vars
}

// Lookup returns the value of a name.
func (v *Vars) Lookup(name string) (py.Value, bool) {
	for ; v != nil; v = v.Outer {
		if value, ok := v.Values[name]; ok {
			return value, true
		}
	}
	return nil, false
}

// Render runs the template. Its error is a *py.Error that names a file and a line.
func (t *Template) Render(env *Environment) (text string, err error) {
	r := &Run{env: env, language: t.language, lenient: t.options.Lenient, budget: env.Budget, at: &place{file: t.name}}
	err = py.Try(func() {
		var out output
		t.run(r, t.newScope(env.Vars), &out)
		text = out.String()
	})
	if e, ok := errors.AsType[*py.Error](err); ok && e.File == "" {
		located := *e // which may be a kept one
		located.File, located.Line = r.at.file, r.at.line
		return "", &located
	}
	return text, err
}
