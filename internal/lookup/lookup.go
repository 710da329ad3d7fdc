// Package lookup has the logic of those functions of Salt's that both templates and the minion offer.
// It fails as the operations of package py do.
package lookup

import (
	"strings"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/py"
)

// HasDefault reports whether Salt's module config may have a value of its own for a name.
func HasDefault(name string) bool {
	prefix, _, dotted := strings.Cut(name, ".")
	return name == "virt" || dotted && strings.Contains(" mongo redis test ca solr poudriere ldap hosts aliases docker ", " "+prefix+" ")
}

// FilterBy is grains.filter_by for a grain's value. It may change the table's values. Clone makes a deep copy.
func FilterBy(table *py.Dict, grain, merge, defaultKey, baseKey py.Value, clone func(*py.Dict) *py.Dict) (chosen py.Value) {
	values := []py.Value{grain}
	if list, ok := grain.(*py.List); ok {
		values = list.Items
	}
	for i := 0; i < len(values) && chosen == nil; i++ {
		for key, value := range table.All() {
			if pattern, text := py.Str(key), py.Str(values[i]); text == pattern || match.Glob(pattern, text) {
				chosen = value
				break
			}
		}
	}
	if chosen == nil {
		chosen = table.Get(defaultKey)
	}
	if py.Truthy(baseKey) && table.Has(baseKey) {
		if base, ok := table.Get(baseKey).(*py.Dict); chosen == nil {
			chosen = table.Get(baseKey)
		} else if ok {
			chosen = Merged(clone(base), py.NeedDict(chosen), false)
		}
	}
	if !py.Truthy(merge) {
		return chosen
	}
	return Merged(chosen, clone(py.NeedDict(merge)), false)
}

// Merged merges a dict into a value that has been chosen, which may be None.
func Merged(chosen py.Value, merge *py.Dict, joinLists bool) py.Value {
	if chosen == nil {
		return merge
	}
	py.NeedDict(chosen).Merge(merge, joinLists)
	return chosen
}
