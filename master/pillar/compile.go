package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltenv"
	"github.com/saltwire/saltwire/internal/sls"
	"github.com/saltwire/saltwire/payload"
)

// compilation is the making of one pillar in Go. An error for which
// [sls.Unsupported] is true leaves the whole of it to Salt's compiler.
type compilation struct {
	*Tree
	ctx     context.Context
	request Request
	guests  *guests
	site    *sls.Site
	session *sls.Session
	only    string // the pillarenv in force
	envs    []*environment

	optional map[[2]string]bool // environment and SLS name
	// loaded has each file's own data. Salt gives a file that is included again only that, without its includes.
	loaded map[string]*py.Dict
	// errors go to the minion, and causes to the log.
	errors []string
	causes []error
}

func (t *Tree) newCompilation(ctx context.Context, r Request, guests *guests) (*compilation, error) {
	c := &compilation{Tree: t, ctx: ctx, request: r, guests: guests}
	_, c.only = t.envsOf(r)
	err := c.add("base", Root{})
	for _, root := range t.roots {
		if root.Env != saltenv.Any {
			err = errors.Join(err, c.add(root.Env, root))
		}
	}
	wildcard := slices.IndexFunc(t.roots, func(root Root) bool { return root.Env == saltenv.Any })
	if env := cmp.Or(c.only, r.SaltEnv, t.saltEnv, "base"); wildcard >= 0 && !t.configured(env) {
		err = errors.Join(err, c.add(env, t.roots[wildcard]))
	}
	if err == nil {
		c.site, err = t.site.Find()
	}
	c.session = t.renderer.NewSession(sls.Minion{
		ID: r.Minion, Grains: r.Grains, MakingPillar: true, Opts: c.option, Files: c, Functions: c, Site: c.site, Logger: t.log,
	})
	return c, err
}

// add adds an environment. That of base stays the first.
func (c *compilation) add(name string, root Root) error {
	env, err := c.newEnvironment(name, root)
	if name == "base" && len(c.envs) > 0 {
		c.envs[0] = env
	} else {
		c.envs = append(c.envs, env)
	}
	return err
}

// env returns nil for an environment that does not exist.
func (c *compilation) env(name string) *environment {
	if i := slices.IndexFunc(c.envs, func(e *environment) bool { return e.name == name }); i >= 0 {
		return c.envs[i]
	}
	return nil
}

func (c *compilation) fail(text string, cause error) {
	if !slices.Contains(c.errors, text) {
		c.errors, c.causes = append(c.errors, text), append(c.causes, cause)
	}
}

func (c *compilation) failf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	c.fail(text, errors.New(text))
}

// failRender puts a fault of a file among the pillar's errors, and returns any other error.
// It keeps the cause from the minion, as that may quote another minion's secrets.
func (c *compilation) failRender(what string, cause error) error {
	switch e, _ := errors.AsType[*py.Error](cause); {
	case e != nil && (e.Class == py.Unsupported || e.Class == py.Interrupted):
		return cause
	case c.showCauses:
		c.fail(fmt.Sprintf("%s failed, render error:\n%v", what, cause), cause)
	default:
		c.fail(what+" failed. Please see master log for details.", cause)
	}
	return nil
}

func (c *compilation) failMissing(name, env string) {
	c.failf("Specified SLS '%s' in environment '%s' is not available on the salt master", name, env)
}

func (c *compilation) compile(git []payload.Raw) (payload.Raw, error) {
	pillar, err := c.data(git)
	if err != nil {
		return nil, err
	} else if len(c.errors) > 0 {
		pillar.Set("_errors", py.Texts(c.errors))
	}
	return py.ToRaw(pillar), nil
}

// data returns the pillar without its errors.
func (c *compilation) data(git []payload.Raw) (*py.Dict, error) {
	entries, err := c.readTops()
	if err != nil {
		return nil, err
	}
	assignments, err := c.assign(entries)
	if err != nil {
		return nil, err
	}
	pillar := py.DictFromRaw(c.request.Override)
	for _, a := range assignments {
		if err := c.apply(pillar, a); err != nil {
			return nil, err
		}
	}
	// What templates have put into their variable pillar stays, unless a file has that key.
	if own := c.session.Pillar(); own.Len() > 0 {
		own = py.DeepCopy(own)
		own.Update(pillar)
		pillar = own
	}
	c.merge(pillar, py.DictFromRaw(c.request.Override))
	for _, entry := range git {
		more, err := c.fromGit(entry)
		if err != nil {
			return nil, err
		}
		c.merge(pillar, more)
	}
	if len(git) > 0 {
		c.merge(pillar, py.DictFromRaw(c.request.Override))
	}
	return pillar, c.decrypt(pillar)
}

// merge leaves into sharing nothing with from. So it can be changed in place, where Salt copies it for each file.
func (s *settings) merge(into, from *py.Dict) {
	if s.strategy == "overwrite" {
		overwrite(into, from)
	}
	into.Merge(py.DeepCopy(from), s.joinLists)
}

// overwrite replaces the value of each key that from has too by a copy of that one's.
func overwrite(into, from *py.Dict) {
	for key, value := range py.DeepCopy(from).All() {
		if into.Has(key) {
			into.Set(key, value)
		}
	}
}

func (c *compilation) apply(pillar *py.Dict, a assignment) error {
	env := c.env(a.env)
	if env == nil && len(a.states) > 0 {
		c.failf("No matching pillar environment for environment '%s' found", a.env)
		return nil
	}
	c.loaded = map[string]*py.Dict{}
	for _, pattern := range a.states {
		var names []string
		if !match.IsLiteral(pattern) {
			var err error
			if names, err = env.matching(pattern); err != nil {
				return err
			}
		}
		for _, name := range orElse(names, pattern) {
			state, err := c.render(env, name, nil)
			if err != nil {
				return err
			}
			if state != nil {
				c.merge(pillar, state)
			}
		}
	}
	return nil
}

func orElse(names []string, pattern string) []string {
	if len(names) == 0 {
		return []string{pattern}
	}
	return names
}

var toPath = strings.NewReplacer(".", "/", `\`, "/")

// readSLS returns the file of a name, or nil, and whether it is a folder's init.sls.
func (c *compilation) readSLS(env *environment, name string) (doc *document, isInit bool, err error) {
	file := strings.TrimLeft(toPath.Replace(name), "/")
	if file == "" || file[0] == '|' || strings.Contains(file, "?saltenv=") || strings.Contains(file, "?env=") {
		return nil, false, py.Decline("the name %.200q, which Salt reads as a URL,", name)
	}
	if doc, err = c.files.read(env.folders, file+".sls"); doc != nil || err != nil {
		return doc, strings.HasSuffix(file, "/init"), err
	}
	doc, err = c.files.read(env.folders, file+"/init.sls")
	return doc, true, err
}

// render returns a file's data with that of its includes. It is nil if there is none, or if a fault is among the pillar's errors.
func (c *compilation) render(env *environment, name string, defaults *py.Dict) (*py.Dict, error) {
	doc, isInit, err := c.readSLS(env, name)
	if doc == nil {
		if err == nil && !c.optional[[2]string{env.name, name}] && len(env.folders) > 0 {
			c.failMissing(name, env.name)
		}
		return nil, err
	}
	c.loaded[name] = nil
	data, shared, err := c.session.View(c.ctx, doc.File, sls.Target{Env: env.name, SLS: name, Vars: defaults})
	own, isMap := data.(*py.Dict)
	switch {
	case err != nil:
		return nil, c.failRender(fmt.Sprintf("Rendering SLS '%s'", name), err)
	case !isMap:
		if py.Truthy(data) {
			c.failf("SLS '%s' does not render to a dictionary", name)
		}
		return nil, nil //nolint:nilnil // There is nothing to merge.
	case !own.Has("include"):
		c.loaded[name] = own.Copy()
		return c.loaded[name], nil
	case shared:
		own = py.DeepCopy(own) // templates may change their defaults
	}
	list, _ := own.Delete("include")
	includes, err := parseIncludes(list, defaults)
	if err != nil {
		return nil, c.failInclude(name, doc, err)
	}
	c.loaded[name] = own
	return c.withIncludes(env, name, isInit, includes)
}
