package saltconfig

import (
	"strings"

	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// HashType returns hash_type, in lower case.
func (c *Config) HashType() string { return strings.ToLower(c.String("hash_type", "sha256")) }

// Nodegroups returns the groups, which may be written as a map or as a list of maps.
func (c *Config) Nodegroups() target.Nodegroups {
	var section *Config
	if list := c.Raw("nodegroups"); list.Kind() == payload.KindList {
		var joined payload.Builder
		for item := range list.Items() {
			if item.Kind() != payload.KindMap {
				c.wrong("nodegroups", "a map")
			}
			joined.Copy(item)
		}
		section = &Config{shared: c.shared, values: joined.Build(), path: []string{"nodegroups"}}
	} else {
		section = c.Sub("nodegroups")
	}
	groups := target.Nodegroups{}
	for _, name := range section.Names() {
		if text, ok := section.Raw(name).Text(); ok {
			groups[name] = strings.Fields(text)
		} else {
			groups[name] = section.Strings(name)
		}
	}
	return groups
}
