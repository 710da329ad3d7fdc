package pillar

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/sls"
)

// include is an item of a file's include list.
type include struct {
	pattern string
	// key is where to nest the data, as in "a:b".
	key string
	// defaults are variables for the file.
	defaults *py.Dict
}

var errNotAList = errors.New("include is not a list of names, or of names with options")

// ownParameters are those of the functions through which Salt passes the defaults.
const ownParameters = `template renderers default blacklist whitelist saltenv sls input_data context env argline tmplpath template_file
	salt grains opts pillar proxy from_str to_str tmplsrc yaml_data json_data gpg_data encoding translate_newlines fileclient _pillar_rend`

// parseIncludes follows Salt in giving a bare name the defaults of the item before it, or else those of the file itself.
func parseIncludes(value py.Value, defaults *py.Dict) (includes []include, err error) {
	list, ok := value.(*py.List)
	if !ok {
		return nil, errNotAList
	}
	for _, item := range list.Items {
		var key py.Value
		if d, isMap := item.(*py.Dict); isMap && d.Len() > 0 {
			item = d.Keys()[0]
			options, ok := d.Get(item).(*py.Dict)
			if !ok {
				return nil, errNotAList
			}
			if defaults, err = readDefaults(options.Get("defaults")); err != nil {
				return nil, err
			}
			key = options.Get("key")
		}
		inc := include{defaults: defaults}
		if inc.pattern, ok = item.(string); !ok {
			return nil, errNotAList
		}
		if inc.key, ok = key.(string); !ok && py.Truthy(key) {
			return nil, errNotAList
		}
		includes = append(includes, inc)
	}
	return includes, nil
}

func readDefaults(value py.Value) (*py.Dict, error) {
	defaults, ok := value.(*py.Dict)
	if value == nil {
		return new(py.Dict), nil
	} else if !ok {
		return nil, py.Decline("an include whose defaults are not a map")
	}
	for key := range defaults.All() {
		if name, ok := key.(string); !ok || slices.Contains(strings.Fields(ownParameters), name) {
			return nil, py.Decline("an include with the default %s", py.Repr(key))
		}
	}
	return defaults, nil
}

func (c *compilation) failInclude(name string, doc *document, err error) error {
	if sls.Unsupported(err) {
		return fmt.Errorf("%s: %w", doc.Path(), err)
	}
	c.fail(fmt.Sprintf("Include Declaration in SLS '%s' is not formed as a list", name), fmt.Errorf("%s: %w", doc.Path(), err))
	return nil
}

// names resolves the pattern as Salt does: first without its leading dots, then
// as it is meant. So most files come twice, and ".a" also finds the "a" at the root.
func (inc include) names(env *environment, from string, isInit bool) ([]string, error) {
	pattern := inc.pattern
	if strings.HasPrefix(pattern, ".") {
		parts := strings.Split(from, ".")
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

func (c *compilation) withIncludes(env *environment, from string, isInit bool, includes []include) (*py.Dict, error) {
	own := c.loaded[from]
	sum := folding{compilation: c}
	if c.includesWin {
		sum.add(own)
	}
	var parts []*py.Dict
	for _, inc := range includes {
		names, err := inc.names(env, from, isInit)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			data, again := c.loaded[name]
			if !again {
				if data, err = c.render(env, name, inc.defaults); err != nil {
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
