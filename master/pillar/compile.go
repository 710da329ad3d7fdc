package pillar

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// compilation is the making of one pillar from plain files.
type compilation struct {
	*Tree
	request  Request
	only     string // the pillarenv in force
	envs     map[string]*environment
	envNames []string
	optional map[[2]string]bool // environment and SLS name
	// loaded has each file's own data. Salt gives a file that is included again only that, without its includes.
	loaded map[string]*py.Dict
	// errors go to the minion, and causes to the log.
	errors []string
	causes []error
}

func (c *compilation) add(name string, dirs []string) {
	if c.envs[name] == nil {
		c.envNames = append(c.envNames, name)
	}
	c.envs[name] = &environment{name, dirs, sync.OnceValues(func() ([]string, error) { return c.files.names(dirs, c.ignore) })}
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

// failRender keeps the cause from the minion, as it may quote another minion's secrets.
func (c *compilation) failRender(what string, cause error) {
	if c.showCauses {
		c.fail(fmt.Sprintf("%s failed, render error:\n%v", what, cause), cause)
	} else {
		c.fail(what+" failed. Please see master log for details.", cause)
	}
}

func (c *compilation) failMissing(sls, env string) {
	c.failf("Specified SLS '%s' in environment '%s' is not available on the salt master", sls, env)
}

// compile returns needsSalt, or an error if the files cannot be read.
func (c *compilation) compile() (payload.Raw, error) {
	entries, err := c.readTops()
	if err != nil {
		return nil, err
	}
	c.optional = map[[2]string]bool{}
	override := py.DictFromRaw(c.request.Override)
	pillar := py.DeepCopy(override)
	for _, a := range c.assign(entries) {
		if err := c.apply(pillar, a); err != nil {
			return nil, err
		}
	}
	c.merge(pillar, override)
	if len(c.errors) > 0 {
		pillar.Set("_errors", py.Texts(c.errors))
	}
	return py.ToRaw(pillar), nil
}

// merge leaves into sharing nothing with from. So it can be changed in place, where Salt copies it for each file.
func (c *compilation) merge(into, from *py.Dict) {
	if c.strategy == "overwrite" {
		overwrite(into, from)
	}
	into.Merge(py.DeepCopy(from), c.joinLists)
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
	env := c.envs[a.env]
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
		for _, sls := range orElse(names, pattern) {
			state, err := c.render(env, sls)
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

// readSLS returns the file of a name, or nil, and whether it is a folder's init.sls.
func (c *compilation) readSLS(env *environment, sls string) (doc *document, isInit bool, err error) {
	name := strings.TrimLeft(strings.NewReplacer(".", "/", `\`, "/").Replace(sls), "/")
	if name == "" || name[0] == '|' || strings.Contains(name, "?saltenv=") || strings.Contains(name, "?env=") {
		return nil, false, needsSalt(fmt.Sprintf("the name %.200q is read as a URL", sls))
	}
	if doc, err = c.files.read(env.dirs, name+".sls", c.groups); doc != nil || err != nil {
		return doc, strings.HasSuffix(name, "/init"), err
	}
	doc, err = c.files.read(env.dirs, name+"/init.sls", c.groups)
	return doc, true, err
}

// render returns a file's data with that of its includes, or nil.
func (c *compilation) render(env *environment, sls string) (*py.Dict, error) {
	doc, isInit, err := c.readSLS(env, sls)
	switch {
	case err != nil:
		return nil, err
	case doc == nil:
		if !c.optional[[2]string{env.name, sls}] && len(env.dirs) > 0 {
			c.failMissing(sls, env.name)
		}
		return nil, nil //nolint:nilnil // There is nothing to merge.
	case doc.err != nil:
		c.failRender(fmt.Sprintf("Rendering SLS '%s'", sls), doc.err)
	case !doc.isMap():
		c.failf("SLS '%s' does not render to a dictionary", sls)
	default:
		own := doc.data.(*py.Dict).Copy()
		c.loaded[sls] = own
		list, ok := own.Delete("include")
		if !ok {
			return own, nil
		}
		if includes, ok := parseIncludes(py.ToRaw(list)); ok {
			return c.withIncludes(env, sls, isInit, includes)
		}
		c.failf("Include Declaration in SLS '%s' is not formed as a list", sls)
	}
	c.loaded[sls] = nil
	return nil, nil //nolint:nilnil // The fault is among the pillar's errors.
}
