package sls

import (
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/py"
)

// execute runs a template. Without an SLS name it has no slspath, and without a path no tplpath.
func (s *Session) execute(f *File, compiled *form, as Target, sls *string, tplpath string) string {
	env := &jinja.Environment{Budget: &s.budget}
	if !compiled.template.Static {
		s.minion.Site.decline("jinja", "")
		values := map[string]py.Value{"saltenv": as.Env}
		if sls != nil {
			nameValues(values, *sls, tplpath)
		}
		if tplpath != "" {
			values["proxy"], values["renderers"] = unknown("the variable proxy"), unknown("the variable renderers")
		}
		if as.Vars != nil {
			for name, value := range as.Vars.All() {
				values[py.NeedText(name)] = value
			}
		}
		own := &jinja.Vars{Values: values, Outer: s.sharedVars()}
		env.Vars = own
		env.Load = func(name string) *jinja.Template { return s.load(env, own, compiled.options, name) }
	}
	text, err := compiled.template.Render(env)
	if s.proxyChanged {
		panic(py.Decline("changing a value from opts or grains.items"))
	} else if raise(err); strings.HasSuffix(f.text, "\n") {
		text += "\n"
	}
	return text
}

func (s *Session) sharedVars() *jinja.Vars {
	if s.shared == nil {
		s.opts = &opts{session: s}
		s.shared = &jinja.Vars{Values: map[string]py.Value{
			"salt": &modules{s, ""}, "grains": s.grains.forTemplates(), "pillar": s.Pillar(), "opts": s.opts,
			"odict": &py.Func{Name: "odict", Do: func(a py.Args) py.Value { return (&py.Dict{Ordered: true}).Absorb(a) }},
			"raise": &py.Func{Name: "raise", Do: func(a py.Args) py.Value {
				panic(py.Raise("TemplateError", "%s", py.Str(a.Bind("msg", py.Required)[0])))
			}},
			"ifelse": jinja.Lacking("ifelse"), // which works in Salt only after certain modules have been loaded

			"show_full_context": jinja.Lacking("show_full_context"),
		}}
		if s.minion.MakingPillar {
			s.shared.Values["_pillar_rend"] = true
		}
	}
	return s.shared
}

// nameValues sets the variables that tell a file where it is.
func nameValues(values map[string]py.Value, sls, tplpath string) {
	values["sls"] = sls
	dir := strings.TrimRight(strings.ReplaceAll(sls, ".", "/"), "/")
	if tplpath != "" {
		file := filepath.ToSlash(tplpath)
		switch {
		case sls == "":
			file = path.Base(file)
		case strings.HasSuffix(file, dir+".sls"):
			file = dir + ".sls"
		case strings.HasSuffix(file, dir+"/init.sls"):
			file = dir + "/init.sls"
		default:
			values["tplpath"], values["tplfile"], values["tpldir"] = tplpath, sls, path.Dir(path.Clean(sls))
			return
		}
		dir = file[:max(0, strings.LastIndexByte(file, '/'))]
		values["tplpath"] = tplpath
		fileValues(values, file, dir)
	}
	values["slspath"] = dir
	for name, separator := range map[string]string{"slsdotpath": ".", "slscolonpath": ":", "sls_path": "_"} {
		values[name] = strings.ReplaceAll(dir, "/", separator)
	}
}

func fileValues(values map[string]py.Value, file, dir string) map[string]py.Value {
	values["tplfile"], values["tpldir"], values["tpldot"] = file, dir, strings.ReplaceAll(dir, "/", ".")
	if dir == "" {
		values["tpldir"] = "."
	}
	return values
}

// load finds a template to import. As in Salt, that changes tpldir and its kin for all later imports without context.
func (s *Session) load(env *jinja.Environment, own *jinja.Vars, options jinja.Options, name string) *jinja.Template {
	saltenv, _ := own.Lookup("saltenv")
	full, dir := name, name[:max(0, strings.LastIndexByte(name, '/'))]
	if first, _, _ := strings.Cut(name, "/"); first == "." || first == ".." {
		base, ok := env.Vars.Lookup("tpldir")
		if !ok {
			return nil
		}
		dir = py.NeedText(base)
		if full = path.Clean(dir + "/" + name); strings.HasPrefix(full+"/", "../") {
			return nil
		}
	}
	if !fs.ValidPath(full) || strings.ContainsAny(full, "\\?|\x00") || !py.Truthy(saltenv) || s.minion.Files == nil {
		panic(py.Decline("importing %.200q", name))
	}
	env.Vars = &jinja.Vars{Values: fileValues(map[string]py.Value{}, name, dir), Outer: own}
	f, err := s.minion.Files.Open(s.ctx, py.NeedText(saltenv), full)
	if raise(err); f == nil {
		return nil
	}
	return f.form(formKey{Options: options, imported: true}).template
}

// unknown is a value that exists, and of which nothing else is known.
type unknown string

func (unknown) TypeName() string { return "object" }

func (u unknown) Describe() string { return string(u) }

// opts is the variable of that name. It can only be asked for one option at a time.
type opts struct {
	session *Session
	known   py.Dict
}

func (*opts) TypeName() string { return "OptsDict" }

func (*opts) Describe() string { return "opts" }

func (*opts) IsMapping() {}

func (*opts) Truthy() bool { return true }

func (o *opts) Item(key py.Value) (py.Value, bool) {
	name, ok := py.AsText(key)
	switch m := &o.session.minion; {
	case name == "grains":
		o.session.grains.check()
		return py.Watch(py.DictFromRaw(m.Grains), &o.session.proxyChanged), true
	case name == "id":
		return m.ID, true
	case !ok || m.Opts == nil:
		panic(py.Decline("the option %s in opts", py.Repr(key)))
	case o.known.Has(name):
		return o.known.Lookup(name)
	}
	value, found, err := o.session.minion.Opts(name)
	if raise(err); found {
		o.known.Set(name, py.Watch(value, &o.session.proxyChanged))
	}
	return value, found
}

func (o *opts) get(name string) py.Value {
	value, _ := o.Item(name)
	return value
}

func (o *opts) Contains(key py.Value) bool {
	_, ok := o.Item(key)
	return ok
}

func (o *opts) Attr(name string) (py.Value, bool) {
	if name == "get" {
		return &py.Func{Name: "opts.get", Do: func(a py.Args) py.Value {
			p := a.Bind("key", py.Required, "default", nil)
			if value, ok := o.Item(p[0]); ok {
				return value
			}
			return p[1]
		}}, true
	}
	if _, isMethod := py.Attr(new(py.Dict), name); isMethod || strings.HasPrefix(name, "get_") || strings.HasPrefix(name, "from_") || slices.Contains([]string{"to_dict", "mutate_key", "set_shared", "log_mutation_summary"}, name) {
		py.Known(o)
	}
	return nil, false
}
