package sls

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
)

// File is a text, and what has been compiled from it. It is safe for concurrent use.
type File struct {
	renderer   *Renderer
	path, text string
	isUTF8     bool
	steps      func() (pipeline, error)

	mu    sync.Mutex
	forms map[formKey]*form
}

// formKey tells apart the ways in which a file is compiled. Only one that is not imported may have a header.
type formKey struct {
	jinja.Options
	imported, untemplated bool
}

type form struct {
	template *jinja.Template
	options  jinja.Options
	err      error
	// data is kept if it is the same for every minion.
	data atomic.Pointer[py.Value]
}

// File returns the file with this text. It is the one from before if the text at that path has not changed.
func (r *Renderer) File(path, text string) *File {
	if f, ok := r.files.get(path); ok && f.text == text {
		return f
	}
	f := r.newFile(path, text, r.pipeline)
	r.files.put(path, f)
	return f
}

func (r *Renderer) newFile(path, text, usual string) *File {
	f := &File{renderer: r, path: path, text: text, isUTF8: utf8.ValidString(text), forms: map[formKey]*form{}}
	f.steps = sync.OnceValues(func() (p pipeline, err error) {
		err = py.Try(func() { p = choosePipeline(text, usual) })
		return p, err
	})
	return f
}

// Path returns the name by which errors and tplpath give the file.
func (f *File) Path() string { return f.path }

func (f *File) checkText() {
	if !f.isUTF8 {
		valid := len(f.text) - len(strings.TrimLeftFunc(f.text, func(r rune) bool { return r != utf8.RuneError }))
		e := py.Raise("UnicodeDecodeError", "the text is not UTF-8")
		e.File, e.Line = f.path, 1+strings.Count(f.text[:valid], "\n")
		panic(e)
	}
}

// form compiles the file once for each key.
func (f *File) form(key formKey) *form {
	f.mu.Lock()
	defer f.mu.Unlock()
	compiled := f.forms[key]
	if compiled == nil {
		compiled = &form{options: key.Options}
		compiled.err = py.Try(func() { f.compile(compiled, key) })
		f.forms[key] = compiled
	}
	raise(compiled.err)
	return compiled
}

func (f *File) compile(into *form, key formKey) {
	if f.checkText(); key.untemplated {
		return
	}
	text := f.text
	if !key.imported {
		var settings *py.Dict
		if text, settings = header(text); settings != nil {
			into.options = withSettings(into.options, settings)
		}
	}
	var err error
	into.template, err = f.renderer.language.Compile(f.path, text, into.options)
	raise(err)
}

// raise goes on with an error, if there is one, as package py does.
func raise(err error) {
	if e, ok := err.(*py.Error); ok { //nolint:errorlint // One that is wrapped has passed through a guest's hands.
		panic(e)
	} else if err != nil {
		panic(py.Interrupt(err))
	}
}

// pipeline is one of those that are supported: [jinja] [gpg] [yaml or json [gpg]].
type pipeline struct {
	jinja, gpgText, gpgData bool
	format                  string
	names                   []string
}

func hasShebang(text string) bool {
	return strings.HasPrefix(text, "#!") && !strings.HasPrefix(text, "#!/")
}

func choosePipeline(text, usual string) (p pipeline) {
	line := usual
	if hasShebang(text) {
		line, _, _ = strings.Cut(text[2:], "\n")
		line, _, _ = strings.Cut(line, "\r")
		line = strings.TrimRightFunc(line, py.IsSpace)
	} else if rest, ok := strings.CutPrefix(text, "\ufeff"); ok && hasShebang(rest) {
		panic(py.Decline(`a byte order mark before "#!", which hides that line from Salt,`))
	}
	if format, ok := strings.CutSuffix(line, "_jinja"); ok && (format == "yaml" || format == "json") {
		line = "jinja|" + format
	}
	for name := range strings.SplitSeq(line, "|") {
		p.names = append(p.names, strings.TrimFunc(name, py.IsSpace))
	}
	rest := p.names
	take := func(names ...string) (found bool) {
		if found = len(rest) > 0 && slices.Contains(names, rest[0]); found {
			rest = rest[1:]
		}
		return found
	}
	p.jinja, p.gpgText = take("jinja"), take("gpg")
	if before := rest; take("yaml", "json") {
		p.format, p.gpgData = before[0], take("gpg")
	}
	if len(rest) > 0 {
		panic(py.Decline("the renderer %.80q", line))
	}
	return p
}
