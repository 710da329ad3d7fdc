package target

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Gaps says what is not known of a minion.
type Gaps struct {
	// Grains names those that the minion may have, but has not looked for.
	Grains []string
	// Pillar says that any part of the pillar may be missing.
	Pillar bool
}

// Judge is [Matcher.Match] for a minion that is about to act on the answer. To Salt a term
// that cannot be judged is false, so that "not" before it selects the minion. Such terms are
// a bad network, a bad pattern for grains or pillar, and one that finds nothing in a gap.
// Judge reports a match only if it holds whatever they mean, and an error if they decide.
func (m *Matcher) Judge(minion Minion, gaps Gaps) (bool, error) {
	s := subject{Minion: minion, doubts: &doubts{Gaps: gaps}}
	switch matched := m.root.match(&s); {
	case s.gaveUp:
		return false, errors.New("the target takes too long to match")
	case matched || s.doubts.last == nil:
		return matched, nil
	}
	if s.doubts.assumed = true; m.root.match(&s) || s.gaveUp {
		return false, s.doubts.last
	}
	return false, nil
}

// doubts keeps track of the terms that cannot be judged.
type doubts struct {
	Gaps
	// assumed is what such a term counts as. Each "not" turns it round, so that all of them work for the same outcome.
	assumed bool
	last    error
}

// doubt returns the value of a term that cannot be judged.
func (s *subject) doubt(why error) bool {
	if s.doubts == nil {
		return false
	}
	s.doubts.last = why
	return s.doubts.assumed
}

// negate is called on the way into a "not", and on the way out.
func (s *subject) negate() {
	if s.doubts != nil {
		s.doubts.assumed = !s.doubts.assumed
	}
}

// unmatched returns the value of a term whose search has found nothing.
func (s *search) unmatched() bool {
	gaps := s.subject.doubts
	if gaps == nil {
		return false
	}
	switch name, _, hasValue := strings.Cut(s.expr, s.delimiter); {
	case !hasValue:
		return s.subject.doubt(fmt.Errorf("%.200q needs the delimiter %q between key and value", s.expr, s.delimiter))
	case s.badPattern:
		return s.subject.doubt(fmt.Errorf("%.200q has a bad regular expression", s.expr))
	case s.pillar && gaps.Pillar:
		return s.subject.doubt(fmt.Errorf("%.200q asks about a pillar that is incomplete", s.expr))
	case !s.pillar && slices.Contains(gaps.Grains, name) && s.subject.Grains.Get(name) == nil:
		return s.subject.doubt(fmt.Errorf("the grain %s is not known", name))
	}
	return false
}

// badTerm is one that cannot be read, and that does not fail its whole target in Salt.
type badTerm struct{ why error }

func (b badTerm) match(s *subject) bool { return s.doubt(b.why) }
