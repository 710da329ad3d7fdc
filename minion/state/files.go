package state

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion/state/internal/compile"
	"github.com/saltwire/saltwire/minion/state/internal/source"
)

// files gives the compiler the master's.
type files struct{ *work }

type (
	envsKey  struct{}
	namesKey string
)

func (f files) Envs() []string {
	return source.Remember(f.Source, envsKey{}, func() []string {
		envs := []string{"base"}
		add := func(env string) {
			if !slices.Contains(envs, env) {
				envs = append(envs, env)
			}
		}
		for env := range f.master.Get("file_roots").Fields() {
			add(pytext.Str(env))
		}
		for _, env := range source.Ask(f.Source, message.Envs{}) {
			add(env)
		}
		return envs
	})
}

func (f files) Names(env string) []string {
	return source.Remember(f.Source, namesKey(env), func() (names []string) {
		for _, file := range f.Source.Files(env, "") {
			if name, ok := strings.CutSuffix(file, ".sls"); ok {
				names = append(names, strings.ReplaceAll(strings.TrimSuffix(name, "/init"), "/", "."))
			}
			f.vetPlugin(file)
		}
		slices.Sort(names)
		return slices.Compact(names)
	})
}

// vetPlugin looks for a site's Python that would take the place of something of ours.
func (f files) vetPlugin(file string) {
	kind, rest, _ := strings.Cut(file, "/")
	if !strings.HasPrefix(kind, "_") || path.Ext(rest) != ".py" {
		return
	}
	name, _, _ := strings.Cut(strings.TrimSuffix(rest, ".py"), "/")
	switch kind {
	case "_states":
		f.plugins = append(f.plugins, name)
		return
	case "_modules":
		if !slices.Contains(strings.Fields("cmdmod config cp defaults file grains match pillar service slsutil state systemd_service"), name) {
			return
		}
	case "_renderers":
		if !slices.Contains(strings.Fields("jinja yaml json gpg"), name) {
			return
		}
	case "_grains", "_matchers":
		// Without Salt nobody has these grains, and so no file can count on them.
		if f.parts.Functions.Fallback == nil {
			return
		}
	default:
		return
	}
	f.Lacking = append(f.Lacking, fmt.Sprintf("the site's %s is Python", file))
}

func (f files) Render(env, name, as string) (data py.Value, found bool, _ error) {
	file, err := f.session.Open(f.Ctx, env, name)
	if err == nil && file == nil {
		return nil, false, nil
	} else if err == nil {
		data, err = f.session.Render(f.Ctx, file, sls.Target{Env: env, SLS: as})
	}
	switch {
	case sls.Unsupported(err):
		f.Lacking = append(f.Lacking, err.Error())
		return nil, true, nil
	case err != nil && !sls.Refused(err):
		panic(py.Interrupt(err))
	}
	return data, true, err
}

func (f files) Match(t target.Target) bool {
	matched, err := f.session.Match(t)
	if err != nil {
		f.Lacking = append(f.Lacking, "a top file: "+err.Error())
	}
	return matched
}

// reacts reports whether a state has a reaction to watch. For one that is lacking here it says what Salt's would have.
func (w *work) reacts(c *compile.Chunk) bool {
	if d, ok := w.find(c.Module + "." + c.Fun); ok {
		return d.Reacts
	} else if slices.Contains(w.plugins, c.Module) {
		w.Lacking = append(w.Lacking, fmt.Sprintf("the site's _states/%s.py is Python", c.Module))
	}
	return slices.Contains(strings.Fields("at cmd etcd event module mount pkg service test"), c.Module)
}
