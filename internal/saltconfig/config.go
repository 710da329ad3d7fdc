package saltconfig

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/payload"
)

// Config is the options of a role, or a map among them. It is not safe for concurrent use.
type Config struct {
	*shared
	values payload.Raw
	path   []string // of this map among the options
	under  *Config  // has the options that values lacks
}

// shared is what a Config has in common with the maps inside it.
type shared struct {
	role    Role
	file    string
	sources map[string][]string
	top     *Config
	id      string
	claimed []string
	errs    []error
}

// Err returns all the errors met so far, in this Config and the maps inside it.
func (c *Config) Err() error {
	return errors.Join(slices.DeleteFunc(slices.Clone(c.errs), func(err error) bool {
		lack, ok := errors.AsType[lacking](err)
		return ok && slices.Contains(c.claimed, lack.dotted)
	})...)
}

// Empty returns a Config without options or a file.
func Empty() *Config { return FromRaw(nil) }

// FromRaw returns a Config without a file.
func FromRaw(options payload.Raw) *Config {
	c := &Config{values: options, shared: &shared{file: "the configuration"}}
	c.top = c
	return c
}

// Errorf records an error about an option, naming it and its file.
func (c *Config) Errorf(name, format string, args ...any) {
	if c.under != nil && c.values.Get(name) == nil {
		c.under.Errorf(name, format, args...)
		return
	}
	path := append(slices.Clip(c.path), name)
	file := cmp.Or(strings.Join(c.sources[path[0]], ", "), c.file)
	err := fmt.Errorf("%s: %s: %w", file, strings.Join(path, "."), fmt.Errorf(format, args...))
	if !slices.ContainsFunc(c.errs, func(e error) bool { return e.Error() == err.Error() }) {
		c.errs = append(c.errs, err)
	}
}

// wrong leaves the value out of its message, as it may be a secret.
func (c *Config) wrong(name, want string) {
	c.Errorf(name, "want %s, found %s", want, c.Raw(name).Kind())
}

// keyName returns a key as text. YAML makes numbers and booleans of some names.
func keyName(key payload.Raw) string {
	if text, ok := key.Text(); ok {
		return text
	}
	return key.String()
}

// All returns the whole map as the files give it.
func (c *Config) All() payload.Raw { return c.values }

// Names returns the keys in the order of the files.
func (c *Config) Names() []string {
	var names []string
	for key := range c.values.Fields() {
		names = append(names, keyName(key))
	}
	return names
}

// Raw returns an option as it is written, or nil.
func (c *Config) Raw(name string) payload.Raw {
	miscased := ""
	for key, value := range c.values.Fields() {
		if written := keyName(key); written == name {
			return value
		} else if len(c.path) == 0 && strings.EqualFold(written, name) {
			miscased = written
		}
	}
	if miscased != "" && (name == "saltwire" || !c.Ignored(miscased)) {
		c.Errorf(miscased, "the option is spelled %s; in another letter case it has no effect", name)
	}
	if c.under != nil {
		return c.under.Raw(name)
	}
	return nil
}

// Has reports whether an option is set, and not to null.
func (c *Config) Has(name string) bool { return !c.Raw(name).IsNil() }

// Sub returns the map under an option. It is empty if the option is absent or false.
func (c *Config) Sub(name string) *Config {
	if c.under != nil && c.values.Get(name) == nil {
		return c.under.Sub(name)
	}
	raw := c.Raw(name)
	if raw.Kind() != payload.KindMap && raw.Truthy() {
		c.wrong(name, "a map")
	}
	return &Config{shared: c.shared, values: raw, path: append(slices.Clip(c.path), name)}
}

// Over returns a view in which c's options replace those of base, as an entry
// of transport_opts does for its transport.
func (c *Config) Over(base *Config) *Config {
	view := *c
	view.under = base
	return &view
}

// Saltwire returns the section of our own options.
func (c *Config) Saltwire() *Config { return c.top.Sub("saltwire") }

// Ignored reports whether the operator has accepted losing an option.
func (c *Config) Ignored(name string) bool {
	return slices.Contains(c.Saltwire().Strings("ignore"), name)
}

// Bool returns a boolean. Text is refused: to Python, "False" is true.
func (c *Config) Bool(name string, def bool) bool {
	raw := c.Raw(name)
	switch raw.Kind() {
	case payload.KindBool, payload.KindInt:
		return raw.Truthy()
	case payload.KindInvalid, payload.KindNil:
	default:
		c.wrong(name, "True or False without quotes")
	}
	return def
}

// Float returns a number, which may be quoted. False counts as zero.
func (c *Config) Float(name string, def float64) float64 {
	raw := c.Raw(name)
	if raw.IsNil() {
		return def
	}
	if value, ok := raw.Bool(); ok && !value {
		return 0
	}
	f, err := strconv.ParseFloat(keyName(raw), 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		c.wrong(name, "a number")
		return def
	}
	return f
}

// Int returns a whole number.
func (c *Config) Int(name string, def int) int {
	if !c.Has(name) {
		return def
	}
	f := c.Float(name, float64(def))
	if f != math.Trunc(f) || math.Abs(f) > min(1<<53, math.MaxInt) {
		c.Errorf(name, "want a whole number, found %v", f)
		return def
	}
	return int(f)
}

// Seconds returns a number of seconds.
func (c *Config) Seconds(name string, def time.Duration) time.Duration {
	return c.Duration(name, time.Second, def)
}

// Duration returns an option that counts some other unit.
func (c *Config) Duration(name string, unit, def time.Duration) time.Duration {
	if !c.Has(name) {
		return def
	}
	d := math.Round(c.Float(name, float64(def)/float64(unit)) * float64(unit))
	if math.Abs(d) >= math.MaxInt64 {
		c.Errorf(name, "the time is over 290 years")
		return def
	}
	return time.Duration(d)
}

// String returns a text. A whole number counts as its digits.
func (c *Config) String(name, def string) string {
	if text, ok := c.text(name, c.Raw(name)); ok {
		return text
	}
	return def
}

func (c *Config) text(name string, raw payload.Raw) (string, bool) {
	switch text := keyName(raw); {
	case raw.IsNil():
	case raw.Kind() != payload.KindText && raw.Kind() != payload.KindInt:
		c.Errorf(name, "want text, found %s", raw.Kind())
	case strings.HasPrefix(text, "sdb://"):
		c.Errorf(name, "sdb:// look-ups are not supported; write the value itself")
	default:
		return text, true
	}
	return "", false
}

// Strings returns a list of texts. A lone text is a list of one.
func (c *Config) Strings(name string, def ...string) []string {
	raw := c.Raw(name)
	if raw.IsNil() {
		return def
	}
	if raw.Kind() != payload.KindList && raw.Truthy() {
		raw = payload.List(raw)
	}
	var list []string
	for item := range raw.Items() {
		if text, ok := c.text(name, item); ok {
			list = append(list, text)
		}
	}
	return list
}
