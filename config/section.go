package config

import (
	"slices"
	"time"

	"github.com/saltwire/saltwire/internal/private"
	"github.com/saltwire/saltwire/internal/saltconfig"
	"github.com/saltwire/saltwire/payload"
)

// A Section is the options of a role, or a map among them. The zero value has no options,
// which is what a module gets if the role's Config was not read from files.
type Section struct {
	optionsDoor
}

type optionsDoor = private.Door[*saltconfig.Config]

func (s *Section) options() *saltconfig.Config {
	if private.Open(s) == nil {
		s.optionsDoor = private.Hide(saltconfig.Empty())
	}
	return private.Open(s)
}

// LoadMaster reads the file "master" in Salt's configuration folder, with the files that it includes.
func LoadMaster(dir string) (*Section, error) {
	return sectionOf(saltconfig.Load(dir, saltconfig.Master))
}

// LoadMinion is [LoadMaster] for the file "minion".
func LoadMinion(dir string) (*Section, error) {
	return sectionOf(saltconfig.Load(dir, saltconfig.Minion))
}

// FromMap returns a section with options that come from no file.
func FromMap(options payload.Map) (*Section, error) {
	raw, err := payload.Marshal(append(payload.Map{}, options...))
	return sectionOf(saltconfig.FromRaw(raw), err)
}

func sectionOf(c *saltconfig.Config, err error) (*Section, error) {
	if err != nil {
		return nil, err
	}
	return &Section{private.Hide(c)}, nil
}

// Sub returns the map under an option. It is empty if the option is absent or false.
func (s *Section) Sub(name string) *Section { return &Section{private.Hide(s.options().Sub(name))} }

// Names returns the keys in the order of the files.
func (s *Section) Names() []string { return s.options().Names() }

// Has reports whether an option is set, and not to null.
func (s *Section) Has(name string) bool { return s.options().Has(name) }

// Raw returns an option as it is written, or nil.
func (s *Section) Raw(name string) payload.Raw { return s.options().Raw(name) }

// Bool returns a boolean. Text is an error, since to Python "False" is true.
func (s *Section) Bool(name string, def bool) bool { return s.options().Bool(name, def) }

// Int returns a whole number.
func (s *Section) Int(name string, def int) int { return s.options().Int(name, def) }

// Float returns a number.
func (s *Section) Float(name string, def float64) float64 { return s.options().Float(name, def) }

// Seconds returns a time that is given as a number of seconds.
func (s *Section) Seconds(name string, def time.Duration) time.Duration {
	return s.options().Seconds(name, def)
}

// String returns a text. A whole number counts as its digits.
func (s *Section) String(name, def string) string { return s.options().String(name, def) }

// Strings returns a list of texts. A lone text is a list of one.
func (s *Section) Strings(name string, def ...string) []string {
	return s.options().Strings(name, def...)
}

// Path returns a path under Salt's root_dir. It is empty if the option and def are.
func (s *Section) Path(name, def string) string { return s.options().Path(name, def) }

// Decode stores an option in what v points to, as [payload.Raw.Decode] does. An absent or null one changes nothing.
func (s *Section) Decode(name string, v any) {
	if raw := s.Raw(name); !raw.IsNil() {
		if err := raw.Decode(v); err != nil {
			s.Errorf(name, "%w", err)
		}
	}
}

// Claim says that the module honours these options of the section, so that the role does not refuse them.
// An option that Salt does not have is never refused, and needs no claim.
func (s *Section) Claim(names ...string) { s.options().Claim(names...) }

// Claimed reports whether a module that came earlier has claimed an option of the role.
func (s *Section) Claimed(name string) bool { return slices.Contains(s.options().Claimed(), name) }

// All returns the whole section as a map.
func (s *Section) All() payload.Raw { return s.options().All() }

// Refuse records that an option cannot be honoured, and why, even if it has been claimed.
// An operator can accept losing it by listing its dotted name under saltwire: {ignore: [...]}.
func (s *Section) Refuse(name, why string) { s.options().Decline(name, why) }

// Ignored reports whether the operator has listed an option of the section under saltwire: {ignore: [...]}.
// A module should leave such an option without effect, even if it could honour it.
func (s *Section) Ignored(name string) bool { return s.options().Ignored(s.options().Dotted(name)) }

// Errorf records an error about an option's value.
func (s *Section) Errorf(name, format string, args ...any) { s.options().Errorf(name, format, args...) }

// Err returns all that has been recorded in any section of the same files.
func (s *Section) Err() error { return s.options().Err() }
