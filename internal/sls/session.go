package sls

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

// Files finds what templates import.
type Files interface {
	// Open returns the file of a name such as "web/map.jinja", from [Renderer.File], or nil if there is none.
	Open(ctx context.Context, env, name string) (*File, error)
}

// Functions are further functions for salt[...]. They come before those of this package.
type Functions interface {
	// Has reports whether there is a function such as "cmd.run", or any of a module such as "cmd".
	Has(name string) bool
	// Call may return, or panic with, a *py.Error of any class. Any other error interrupts the rendering.
	Call(ctx context.Context, name string, args py.Args) (py.Value, error)
}

// Minion is all that templates can see of the one that they are rendered for.
type Minion struct {
	ID             string
	Grains, Pillar payload.Raw
	// MakingPillar says that the pillar is still to be made. Functions then see what templates put into it.
	MakingPillar bool
	// Opts returns one of Salt's options, other than grains and id. For one of which it
	// cannot tell the value, or whether it is there, it returns [py.Decline]. If it is nil, all are so.
	Opts func(name string) (value py.Value, found bool, err error)
	// Any of these may be nil.
	Files     Files
	Functions Functions
	Site      *Site
	// Logger gets what templates log.
	Logger *slog.Logger
}

// Session renders files for one minion, in one goroutine.
type Session struct {
	*Renderer
	minion Minion
	budget jinja.Budget
	// ctx is that of the call that is running.
	ctx context.Context

	grains, pillar twin
	// These are made for the first template.
	shared *jinja.Vars
	opts   *opts
	lists  map[[2]string]py.Bag
	// proxyChanged says that a template has changed something of which Salt may or may not keep the change.
	proxyChanged bool
}

// twin is the grains or the pillar. Salt's functions see a copy of the variable, which it
// makes at a moment that varies. So they are declined once a template has changed the variable.
type twin struct {
	name             string
	raw              payload.Raw
	variable, copied *py.Dict
	changed          bool
}

func (t *twin) check() {
	if t.changed {
		panic(py.Decline("a function or target that reads the %s after a template has changed that variable", t.name))
	}
}

func (t *twin) forFunctions() *py.Dict {
	if t.check(); t.copied == nil {
		t.copied = py.DictFromRaw(t.raw)
	}
	return t.copied
}

func (t *twin) forTemplates() *py.Dict {
	if t.variable == nil {
		t.variable = py.Watch(py.DictFromRaw(t.raw), &t.changed)
	}
	return t.variable
}

// NewSession starts the work for a minion.
func (r *Renderer) NewSession(m Minion) *Session {
	m.Logger = logs.OrDiscard(m.Logger)
	s := &Session{Renderer: r, minion: m, grains: twin{name: "grains", raw: m.Grains}, pillar: twin{name: "pillar", raw: m.Pillar}}
	if m.MakingPillar {
		s.pillar.variable = s.pillar.forFunctions()
	}
	return s
}

// Target says as what a file is rendered.
type Target struct {
	// Env is the environment from which it imports.
	Env string
	// SLS is its name, such as "web.config". That of a top file is empty.
	SLS string
	// Vars are further variables, which hide Salt's own. The keys are text.
	Vars *py.Dict
}

// Pillar returns the dict that templates see as pillar, and may have changed.
func (s *Session) Pillar() *py.Dict { return s.pillar.forTemplates() }

// try runs f for a file, and names that in an error that has no place yet.
func (s *Session) try(ctx context.Context, path string, f func()) error {
	defer s.budget.Watch(ctx)()
	defer func(outer context.Context) { s.ctx = outer }(s.ctx)
	s.ctx = ctx
	err := py.Try(f)
	if e, ok := errors.AsType[*py.Error](err); ok && e.File == "" {
		located := *e
		located.File = path
		return &located
	}
	return err
}

// Render returns a file's data, which is the caller's. An empty file gives an empty dict.
func (s *Session) Render(ctx context.Context, f *File, as Target) (py.Value, error) {
	data, shared, err := s.View(ctx, f, as)
	if shared {
		err = s.try(ctx, f.path, func() { data = py.DeepCopy(data) })
	}
	return data, err
}

// View is Render for a caller that only reads. If shared is true, the data is
// the same object for all sessions until the file changes, and must not be changed.
func (s *Session) View(ctx context.Context, f *File, as Target) (data py.Value, shared bool, err error) {
	err = s.try(ctx, f.path, func() {
		if strings.TrimLeftFunc(f.text, py.IsSpace) == "" {
			data = new(py.Dict)
			return
		}
		p := s.pipelineOf(f)
		if p.format == "" {
			panic(py.Decline("the renderer %q, which makes text,", strings.Join(p.names, "|")))
		}
		data, shared = s.run(f, p, as)
	})
	return data, shared, err
}

func (s *Session) pipelineOf(f *File) pipeline {
	raise(s.lacking)
	p, err := f.steps()
	raise(err)
	for _, name := range p.names {
		s.minion.Site.decline("renderers", name)
	}
	return p
}

func (s *Session) run(f *File, p pipeline, as Target) (data py.Value, shared bool) {
	key := formKey{untemplated: true}
	if p.jinja {
		key = s.keyFor(as.SLS)
	}
	compiled, text := f.form(key), f.text
	if data := compiled.data.Load(); data != nil {
		return *data, true
	} else if p.jinja {
		text = s.execute(f, compiled, as, &as.SLS, f.path)
	}
	if data = text; p.gpgText {
		data = s.decrypt(text)
	}
	if p.format == "" {
		return data, false
	}
	if data = s.parse(py.NeedText(data), p.format, p.jinja && !compiled.template.Static); p.gpgData {
		return s.decrypt(data), false
	}
	if shared = !p.gpgText && (!p.jinja || compiled.template.Static); shared {
		compiled.data.Store(&data)
	}
	return data, shared
}

func (s *Session) parse(text, format string, rendered bool) (data py.Value) {
	if s.budget.Spend(parsedSize * len(text)); format == "yaml" {
		if data = loadYAML(text, true, rendered); py.Truthy(data) {
			return data
		}
	} else {
		if end := strings.IndexByte(text, '\n'); strings.HasPrefix(text, "#!") {
			text = text[end+1:]
		}
		if strings.TrimLeftFunc(text, py.IsSpace) != "" {
			data = py.LoadJSON(text)
		}
		if data != nil {
			return data
		}
	}
	return new(py.Dict)
}

// parsedSize is about how many bytes of values one of YAML or JSON becomes.
const parsedSize = 4

func loadYAML(text string, ordered, rendered bool) py.Value {
	data, err := saltyaml.Parse(text, ordered)
	what := "the YAML"
	if rendered {
		what = "the YAML that the template makes"
	}
	if errors.Is(err, saltyaml.ErrUnsupported) {
		panic(py.Decline("%s (%s)", what, strings.Replace(err.Error(), ": "+saltyaml.ErrUnsupported.Error(), "", 1)))
	} else if err != nil {
		panic(py.Raise("", "in %s: %w", what, err))
	}
	return data
}

func (s *Session) keyFor(sls string) formKey {
	if raise(s.lackingInJinja); sls == "" {
		return formKey{Options: s.forOthers}
	}
	return formKey{Options: s.forSLS}
}

// Template renders a file with Jinja alone, as file.managed does. Only a variable "sls" among
// vars, which may be nil, gives it slspath and the like.
func (s *Session) Template(ctx context.Context, f *File, env string, vars *py.Dict) (text string, err error) {
	err = s.try(ctx, f.path, func() {
		var sls *string
		key := s.keyFor("")
		if vars != nil && vars.Has("sls") {
			sls = new(py.NeedText(vars.Get("sls")))
			key = s.keyFor(*sls)
		}
		text = s.execute(f, f.form(key), Target{Env: env, Vars: vars}, sls, "")
	})
	return text, err
}

// Decrypt is the renderer gpg for data, which it changes in place.
func (s *Session) Decrypt(ctx context.Context, data py.Value) (plain py.Value, err error) {
	err = s.try(ctx, "", func() {
		s.minion.Site.decline("renderers", "gpg")
		plain = s.decrypt(data)
	})
	return plain, err
}
