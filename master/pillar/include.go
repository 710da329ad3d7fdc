package pillar

import (
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// include is an item of a file's include list.
type include struct {
	pattern string
	// key is where to nest the data, as in "a:b".
	key string
}

func parseIncludes(list payload.Raw) (includes []include, ok bool) {
	for item := range list.Items() {
		var key payload.Raw
		for name, options := range item.Fields() {
			if options.Kind() != payload.KindMap {
				return nil, false
			}
			item, key = name, options.Get("key")
			break
		}
		var inc include
		if inc.pattern, ok = item.Text(); !ok {
			return nil, false
		}
		if inc.key, ok = key.Text(); !ok && key.Truthy() {
			return nil, false
		}
		includes = append(includes, inc)
	}
	return includes, list.Kind() == payload.KindList
}

// names resolves the pattern as Salt does: first without its leading dots, then
// as it is meant. So most files come twice, and ".a" also finds the "a" at the root.
func (inc include) names(env *environment, sls string, isInit bool) ([]string, error) {
	pattern := inc.pattern
	if strings.HasPrefix(pattern, ".") {
		parts := strings.Split(sls, ".")
		if !isInit {
			parts = parts[:len(parts)-1]
		}
		pattern = strings.Join(append(parts, pattern[1:]), ".")
	}
	first, err := env.matching(strings.ReplaceAll(strings.TrimLeft(inc.pattern, "."), "/", "."))
	if err != nil {
		return nil, err
	}
	second, err := env.matching(pattern)
	return orElse(append(first, second...), pattern), err
}

func (inc include) nest(data *py.Dict) *py.Dict {
	if inc.key == "" {
		return data
	}
	for _, key := range slices.Backward(strings.Split(inc.key, ":")) {
		data = py.NewDict(key, data)
	}
	return data
}

func (c *compilation) withIncludes(env *environment, sls string, isInit bool, includes []include) (*py.Dict, error) {
	own := c.loaded[sls]
	sum := folding{compilation: c}
	if c.includesWin {
		sum.add(own)
	}
	var parts []*py.Dict
	for _, inc := range includes {
		names, err := inc.names(env, sls, isInit)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			data, again := c.loaded[name]
			if !again {
				if data, err = c.render(env, name); err != nil {
					return nil, err
				}
			}
			if data != nil && data.Len() > 0 && c.includesWin {
				sum.add(inc.nest(data))
			} else if data != nil && data.Len() > 0 {
				parts = append(parts, inc.nest(data))
			}
		}
	}
	if !c.includesWin {
		for _, part := range append(parts, own) {
			sum.add(part)
		}
	}
	return sum.result, nil
}

// folding merges maps one after another, and copies the first only when a second comes.
type folding struct {
	*compilation
	result *py.Dict
	copied bool
}

func (f *folding) add(data *py.Dict) {
	if f.result == nil {
		f.result = data
		return
	}
	if !f.copied {
		if f.strategy == "overwrite" {
			overwrite(f.result, data) // Salt changes the first in place, which shows if it is included again
		}
		f.result, f.copied = py.DeepCopy(f.result), true
	}
	f.merge(f.result, data)
}
