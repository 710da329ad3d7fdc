package reactor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/internal/textfile"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/payload"
)

// maxFile bounds an SLS file or a template that it imports.
const maxFile = 16 << 20

// files reads and renders a reactor's SLS files. A change to one takes effect with the next event.
type files struct {
	cfg      master.Config
	options  payload.Raw
	renderer *sls.Renderer
	site     *sls.SiteFinder
	salts    func() []saltconfig.Option
}

func newFiles(m *master.Master, options payload.Raw) *files {
	cfg := m.Config()
	extensions, _ := options.Get("extension_modules").Text()
	if extensions == "" && cfg.CacheDir != "" {
		extensions = filepath.Join(cfg.CacheDir, "extmods")
	}
	return &files{
		cfg: cfg, options: options, renderer: sls.New(options, cfg.Nodegroups), site: sls.NewSiteFinder(options, extensions),
		salts: sync.OnceValue(func() []saltconfig.Option { return saltconfig.Options(saltconfig.Master) }),
	}
}

// expand returns the files that an entry of a rule names.
func expand(entry string) ([]string, error) {
	if strings.HasPrefix(entry, "salt://") {
		return []string{entry}, nil
	}
	names, err := saltconfig.Glob(entry)
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%s: %w", entry, fs.ErrNotExist)
	}
	return names, err
}

// render returns what one file says about an event.
func (f *files) render(ctx context.Context, name string, e event.Event, log *slog.Logger) (payload.Raw, error) {
	file, err := f.read(ctx, name)
	if err != nil {
		return nil, err
	}
	site, err := f.site.Find()
	if err != nil {
		return nil, err
	}
	session := f.renderer.NewSession(sls.Minion{ID: f.cfg.ID, Opts: f.option, Files: f, Functions: f, Site: site, Logger: log})
	data, err := session.Render(ctx, file, sls.Target{Env: "base", Vars: py.NewDict("tag", e.Tag, "data", py.FromRaw(e.Data), "grains", hostGrains{})})
	if err != nil {
		return nil, err
	}
	return py.ToRaw(data), nil
}

func (f *files) read(ctx context.Context, name string) (*sls.File, error) {
	address, served := strings.CutPrefix(name, "salt://")
	if !served {
		content, err := os.ReadFile(name)
		return f.file(name, content, err)
	}
	env, path := message.File{Path: address, SaltEnv: "base"}.Split()
	file, err := f.Open(ctx, env, path)
	if file == nil && err == nil {
		err = fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return file, err
}

// Open implements [sls.Files] with the master's file server.
func (f *files) Open(ctx context.Context, env, name string) (*sls.File, error) {
	var content []byte
	for {
		longer, _, err := f.cfg.Files.AppendChunk(ctx, content, env, name, int64(len(content)), 1<<20)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err != nil || len(longer) == len(content) || len(longer) > maxFile {
			return f.file(filepath.Join(f.cfg.CacheDir, "files", env, name), longer, err) // where Salt would have put it
		}
		content = longer
	}
}

func (f *files) file(path string, content []byte, err error) (*sls.File, error) {
	if err == nil && len(content) > maxFile {
		err = fmt.Errorf("%s is over %d bytes", path, maxFile)
	} else if err == nil {
		content, err = textfile.Decode(content)
	}
	if err != nil {
		return nil, err
	}
	return f.renderer.File(path, string(content)), nil
}

// option gives a template the site's own options. Salt works many of its own out, and only it can tell those.
func (f *files) option(name string) (py.Value, bool, error) {
	if _, salts := saltconfig.Find(f.salts(), name); salts || strings.HasPrefix(name, "_") || name == "saltwire" {
		return nil, false, py.Decline("the option %s in opts", name)
	}
	value := f.options.Get(name)
	return py.FromRaw(value), value != nil, nil
}

// hostGrains stands for the grains of the master's host, which only Salt gathers.
type hostGrains struct{}

func (hostGrains) TypeName() string { return "dict" }
func (hostGrains) Describe() string { return "the grains of the master's host" }

// Has implements [sls.Functions], for those that would read these grains.
func (*files) Has(name string) bool {
	module, _, _ := strings.Cut(name, ".")
	return module == "grains" || module == "config" || module == "match"
}

// Call implements [sls.Functions].
func (*files) Call(_ context.Context, name string, _ py.Args) (py.Value, error) {
	return nil, py.Decline("the function salt[%q], which reads %s", name, hostGrains{}.Describe())
}
