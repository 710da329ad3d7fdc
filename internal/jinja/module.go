package jinja

import (
	"slices"

	"github.com/saltwire/saltwire/internal/jinja/syntax"
	"github.com/saltwire/saltwire/internal/py"
)

// scope is Jinja's context: what one template sees, and what it has set at its top level.
type scope struct {
	parent   *Vars
	vars     map[string]py.Value
	exported map[string]bool
	// blocks has, for each name, the block that counts and then those that it overrides.
	blocks map[string][]*function
	// extends is the template that the running one has extended.
	extends *Template
}

func (t *Template) newScope(parent *Vars) *scope {
	s := &scope{parent: parent}
	s.inherit(t)
	return s
}

func (s *scope) inherit(t *Template) {
	for name, block := range t.blocks {
		if s.blocks == nil {
			s.blocks = map[string][]*function{}
		}
		s.blocks[name] = append(slices.Clip(s.blocks[name]), block)
	}
}

func (s *scope) resolve(name string) py.Value {
	if v, ok := s.vars[name]; ok {
		return v
	} else if v, ok := s.parent.Lookup(name); ok {
		return v
	} else if v, ok := globals[name]; ok {
		return v
	}
	return missing
}

func (s *scope) set(name string, v py.Value, export bool) {
	if s.vars == nil {
		s.vars, s.exported = map[string]py.Value{}, map[string]bool{}
	}
	s.vars[name], s.exported[name] = v, export
}

func (r *Run) enter(fn *function, s *scope, out *output) {
	before := r.current
	r.current = s
	r.nested(func() { fn.body(&frame{slots: make([]py.Value, len(fn.slots)), run: r, scope: s, out: out}) })
	r.current = before
}

// run renders the template, and then each that it extends.
func (t *Template) run(r *Run, s *scope, out *output) {
	r.unescaped("another template")
	r.enter(t.root, s, out)
	if base := s.extends; base != nil {
		s.extends = nil
		r.nested(func() { base.run(r, s, out) })
	}
}

// loaded is a template within one rendering.
type loaded struct {
	*Template
	name string
	// module is made once, for all imports without context.
	module *module
}

// load returns nil for a template that does not exist.
func (r *Run) load(nameValue py.Value) *loaded {
	if u, ok := nameValue.(*py.Undefined); ok && !u.Lenient {
		panic(u.Fault())
	}
	name, ok := nameValue.(string)
	if !ok {
		panic(py.Decline("a %s as the name of a template", py.TypeName(nameValue)))
	}
	if l := r.loaded[name]; l != nil {
		return l
	} else if len(r.loaded) >= maxLoaded {
		panic(py.Decline("importing more than %d templates into one", maxLoaded))
	}
	t := r.env.Load(name)
	if t == nil {
		return nil
	} else if r.loaded == nil {
		r.loaded = map[string]*loaded{}
	}
	r.loaded[name] = &loaded{Template: t, name: name}
	return r.loaded[name]
}

func notFound(name py.Value) *py.Error { return py.Raise("TemplateNotFound", "%s", py.Repr(name)) }

func (r *Run) mustLoad(name py.Value) *loaded {
	l := r.load(name)
	if l == nil {
		panic(notFound(name))
	}
	return l
}

// choose loads the first that exists of some templates.
func (r *Run) choose(names py.Value) *loaded {
	list, ok := py.AsItems(names)
	if !ok {
		return r.load(names)
	}
	for _, name := range list {
		if u, ok := name.(*py.Undefined); ok && !u.Lenient {
			continue
		} else if l := r.load(name); l != nil {
			return l
		}
	}
	return nil
}

// module is an imported template.
type module struct {
	name, text string
	*scope
}

func (*module) TypeName() string { return "TemplateModule" }

func (m *module) String() string { return m.text }

func (m *module) HTML() string { return m.text }

func (m *module) Repr() string { return "<TemplateModule " + py.Repr(m.name) + ">" }

func (m *module) Attr(name string) (py.Value, bool) { return m.vars[name], m.exported[name] }

// ModuleText returns what an imported template has printed.
func ModuleText(v py.Value) (string, bool) {
	if m, ok := v.(*module); ok {
		return m.text, true
	}
	return "", false
}

func (l *loaded) instantiate(r *Run, vars *Vars) *module {
	var out output
	s := l.newScope(vars)
	l.run(r, s, &out)
	return &module{l.name, out.String(), s}
}

func (l *loaded) shared(r *Run) *module {
	if l.module == nil {
		l.module = l.instantiate(r, r.env.Vars)
	}
	return l.module
}

func (c *compiler) include(at site, s *syntax.Stmt) stmt {
	if !s.WithContext && at.buffered {
		panic(py.Decline("an include without context within a macro or the like")) // Jinja prints it past the buffer
	}
	name, snapshot := c.expr(at, s.Expr), at.snapshot()
	return func(f *frame) flow {
		name := name(f)
		switch l := f.run.choose(name); {
		case l == nil && !s.IgnoreMissing:
			panic(notFound(name))
		case l == nil:
		case s.WithContext:
			l.run(f.run, l.newScope(snapshot(f)), f.out)
		default:
			f.write(l.shared(f.run).text)
		}
		return onward
	}
}

func (c *compiler) importStatement(at site, s *syntax.Stmt) stmt {
	name, snapshot := c.expr(at, s.Expr), at.snapshot()
	open := func(f *frame) *module {
		l := f.run.mustLoad(name(f))
		if s.WithContext {
			return l.instantiate(f.run, snapshot(f))
		}
		return l.shared(f.run)
	}
	if s.Kind == syntax.Import {
		assign := c.store(at, s.Name, false)
		return func(f *frame) flow { assign(f, open(f)); return onward }
	}
	var assigns []assignment
	for pair := range slices.Chunk(s.Imports, 2) {
		assigns = append(assigns, c.store(at, pair[1], false))
	}
	return func(f *frame) flow {
		m := open(f)
		for i, assign := range assigns {
			value, ok := m.Attr(s.Imports[2*i])
			if !ok {
				value = f.run.undefined("the template '" + m.name + "' does not export the name '" + s.Imports[2*i] + "'")
			}
			assign(f, value)
		}
		return onward
	}
}
