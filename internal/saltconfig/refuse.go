package saltconfig

import (
	"errors"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/payload"
)

// ErrUnsupported is wrapped by the error of each refused option.
var ErrUnsupported = errors.New("not supported")

// lacking is a refusal that a later claim withdraws.
type lacking struct {
	error
	dotted string
}

func (l lacking) Unwrap() error { return l.error }

// Dotted returns an option's name with those of the maps around it.
func (c *Config) Dotted(name string) string {
	return strings.Join(append(slices.Clip(c.path), name), ".")
}

// Unsupported records that the role cannot honour an option, unless a module claims it or
// the operator has listed its dotted name, such as external_auth.pam, under ignore.
func (c *Config) Unsupported(name, why string) {
	c.refuse(name, why, lacking{ErrUnsupported, c.Dotted(name)})
}

// Decline is [Config.Unsupported] for a module, whose word stands whoever claims the option.
func (c *Config) Decline(name, why string) { c.refuse(name, why, ErrUnsupported) }

func (c *Config) refuse(name, why string, cause error) {
	if dotted := c.Dotted(name); !c.Ignored(dotted) {
		c.Errorf(name, "%w: %s (to run without it, add %s to saltwire: {ignore: [...]})", cause, why, dotted)
	}
}

// Claim takes options of this map out of the hands of [Config.Refuse], for a caller that honours them itself.
func (c *Config) Claim(names ...string) {
	for _, name := range names {
		c.claimed = append(c.claimed, c.Dotted(name))
	}
}

// Claimed returns the dotted names of all that has been claimed.
func (c *Config) Claimed() []string { return c.claimed }

// Refuse records each option that is in use, would change results or security, that the
// role lacks and that nobody has claimed. [Config.Err] returns them together. For a syndic,
// call it on both files: the engines and the reactor in them belong to the daemons beside it.
func (c *Config) Refuse(role Role) {
	for _, o := range Options(role) {
		// Reading those of the pillar here finds one in the wrong letter case.
		if (o.Class == Refused || o.Class == Passed) && !slices.Contains(c.claimed, o.Name) && o.InUse(c.Raw(o.Name)) {
			c.Unsupported(o.Name, o.Why)
		}
	}
}

// otherThan makes a test for a value, or an item of a list, that is none of these.
func otherThan(supported ...string) func(payload.Raw) bool {
	return func(value payload.Raw) bool {
		return slices.ContainsFunc(value.Strings(), func(s string) bool { return s != "" && !slices.Contains(supported, strings.ToLower(s)) })
	}
}

func enabled(value payload.Raw) bool { return value.Get("enabled").Truthy() }

// hasOwnEntries overlooks what Salt writes itself, such as __mine_interval and enabled.
func hasOwnEntries(value payload.Raw) bool {
	for key := range value.Fields() {
		if name := keyName(key); name != "enabled" && !strings.HasPrefix(name, "__") {
			return true
		}
	}
	return false
}

func hasGitPillar(value payload.Raw) bool {
	for item := range value.Items() {
		if item.Get("git") != nil {
			return true
		}
	}
	return false
}
