// Package render renders Salt's templates on the minion, with its files, options and functions.
package render

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/lazy"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion/internal/builtin"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// MaxTemplate bounds the text of one file.
const MaxTemplate = 16 << 20

// ErrEffect ends the rendering of a wary [Session].
var ErrEffect = errors.New("the template calls a function that may have an effect")

// Renderer is safe for concurrent use.
type Renderer struct {
	parts    *builtin.Parts
	pipeline func() *sls.Renderer
}

// New costs nothing until the first template.
func New(parts *builtin.Parts) *Renderer {
	return &Renderer{parts, sync.OnceValue(func() *sls.Renderer { return sls.New(parts.Options, parts.Nodegroups) })}
}

// A Session renders files with the grains and the pillar as they were at its start, in one goroutine.
type Session struct {
	*sls.Session
	parts *builtin.Parts
	read  func(name, env string) ([]byte, error)
	// Wary ends a rendering with [ErrEffect] before it calls a function which may have an effect.
	Wary bool
	// Called says that a template has called a function which may have had an effect.
	Called bool
}

// NewSession starts one. The context is that of the function which needs it.
func (r *Renderer) NewSession(ctx context.Context) *Session {
	return NewSession(ctx, r.parts, r.pipeline(), nil)
}

// NewSession starts one with a pipeline of the caller's. Unless read is nil, it stands in for reading from the master.
func NewSession(ctx context.Context, p *builtin.Parts, pipeline *sls.Renderer, read func(name, env string) ([]byte, error)) *Session {
	s, data := &Session{parts: p, read: read}, p.Pillars.Get(ctx)
	if data == nil {
		data = values.Overlay()
	}
	if read == nil {
		s.read = func(name, env string) ([]byte, error) { return p.Files.Read(ctx, "salt://"+name, env, MaxTemplate) }
	}
	s.Session = pipeline.NewSession(sls.Minion{
		ID: p.ID, Grains: p.Grains.All(), Pillar: data, Files: s, Functions: s, Logger: p.Host.Log,
		Opts: func(name string) (py.Value, bool, error) {
			value, err := p.Option(ctx, name)
			if err != nil {
				return nil, false, py.Decline("the option %s", name)
			} else if value == nil {
				return nil, false, nil
			}
			return py.FromRaw(value), true, nil
		},
	})
	return s
}

// Open returns one of the master's files, or nil.
func (s *Session) Open(_ context.Context, env, name string) (*sls.File, error) {
	content, err := s.read(name, env)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return s.Text(name, content)
}

// grainUse finds grains.name, grains['name'] and grains.get('name').
var grainUse = lazy.Regexp(`grains(?:\.get\(\s*['"]|\[\s*['"]|\.)(\w+)`)

// Text returns the file with some content, which is read as Python reads a text.
func (s *Session) Text(name string, content []byte) (*sls.File, error) {
	if !utf8.Valid(content) {
		return nil, py.Decline("a template that is not UTF-8 text, as %s,", name)
	}
	// The variable cannot tell a grain that Salt would have from one that nobody has, so the text is asked.
	for _, use := range grainUse().FindAllSubmatch(content, -1) {
		if err := s.parts.Grains.Check(string(use[1])); err != nil {
			return nil, py.Decline("the grain %s in %s, which this minion lacks,", use[1], name)
		}
	}
	return s.File(name, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content))), nil
}

// Has reports whether the minion itself has a function, or any of a module. A disabled one counts, so that nothing stands in for it.
func (s *Session) Has(name string) bool {
	functions := s.parts.Functions
	if strings.Contains(name, ".") {
		return functions.Find(name) != nil || functions.IsDisabled(name)
	}
	return len(functions.Names([]string{name + "."}, func(prefix, name string) bool { return strings.HasPrefix(name, prefix) })) > 0
}

// Call calls one of the minion's functions for a template.
func (s *Session) Call(ctx context.Context, name string, args py.Args) (py.Value, error) {
	if s.Wary && !isHarmless(name) {
		return nil, ErrEffect
	}
	var items []payload.Raw
	for _, arg := range args.Pos {
		items = append(items, py.ToRaw(arg))
	}
	if args.Named != nil {
		items = append(items, new(payload.Builder).Copy(py.ToRaw(args.Named)).Bool(job.KeywordMark, true).Build())
	}
	o := s.parts.Functions.Call(function.ScopeOf(ctx).Inner().In(ctx), job.Call{Fun: name, Args: payload.List(items...)})
	if function.IsDeclined(o.Err) {
		return nil, py.Decline("this call of %s (%w)", name, o.Err)
	}
	s.Called = s.Called || !isHarmless(name)
	if o.Err != nil {
		return nil, py.Raise("CommandExecutionError", "%s: %s", name, pytext.Str(o.Value))
	}
	return py.FromRaw(o.Value), nil
}

// isHarmless reports whether a function only reads, so that Salt may call it once more.
func isHarmless(name string) bool {
	module, _, _ := strings.Cut(name, ".")
	return slices.Contains([]string{"config", "disk", "file", "match", "network", "pillar", "ps", "status", "sys"}, module) ||
		slices.Contains([]string{"grains.get", "grains.item", "grains.items", "grains.filter_by", "grains.has_value", "mine.get"}, name)
}
