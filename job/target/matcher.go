package target

import (
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/payload"
)

// Minion is what a target can see of a minion.
type Minion struct {
	ID             string
	Grains, Pillar payload.Raw
}

// Fleet is a master's view of its minions.
type Fleet interface {
	// IDs returns the ids with accepted keys, sorted. The caller does not change them.
	IDs() []string
	// Has reports whether id has an accepted key.
	Has(id string) bool
	// Grains and Pillar return what is cached of a minion, or nil.
	Grains(id string) payload.Raw
	Pillar(id string) payload.Raw
}

// Matcher is a compiled target. It is safe for concurrent use.
type Matcher struct {
	root      term
	listed    []string // ids that count as missing if they have no key
	needsData bool
	guesses   bool
}

// NeedsData reports whether the target looks at grains or pillar. A master that
// caches neither cannot tell which minions such a target selects.
func (m *Matcher) NeedsData() bool { return m.needsData }

// HasPillarPattern reports whether the target compares pillar with a glob or a regular
// expression. Whoever may send such targets can work out a secret letter by letter.
func (m *Matcher) HasPillarPattern() bool { return m.guesses }

// Match reports whether the target selects a minion.
func (m *Matcher) Match(minion Minion) bool {
	s := subject{Minion: minion}
	return m.root.match(&s) && !s.gaveUp
}

// Expect returns the minions that a master expects to answer, and the ids that
// the target lists but that have no accepted key, both sorted. A minion without
// cached data is not expected for a grain or pillar, but is for an address.
// Lists and single ids cost the same in a fleet of any size.
// If a match is given up, nobody is expected; [Matcher.Select] tells that from no match.
func (m *Matcher) Expect(fleet Fleet) (minions, missing []string) {
	minions, missing, _ = m.Select(fleet)
	return minions, missing
}

// Select is [Matcher.Expect] with an error for a target that takes too long to match.
func (m *Matcher) Select(fleet Fleet) (minions, missing []string, err error) {
	candidates, named := namedIDs(m.root)
	if named {
		candidates = sortedSet(candidates, fleet.Has)
	} else {
		candidates = fleet.IDs()
	}
	s := new(subject)
	for _, id := range candidates {
		*s = subject{Minion: Minion{ID: id}, fleet: fleet}
		if m.root.match(s) {
			minions = append(minions, id)
		}
		if s.gaveUp {
			return nil, nil, fmt.Errorf("%w against %q", match.ErrTooCostly, id)
		}
	}
	return minions, sortedSet(m.listed, func(id string) bool { return !fleet.Has(id) }), nil
}

func sortedSet(ids []string, keep func(string) bool) []string {
	var set []string
	for _, id := range ids {
		if keep(id) {
			set = append(set, id)
		}
	}
	slices.Sort(set)
	return slices.Compact(set)
}

// namedIDs returns the only ids that t can match, if it names them.
func namedIDs(t term) (list []string, ok bool) {
	switch t := t.(type) {
	case *ids:
		return t.list, true
	case badTerm:
		return nil, true
	case allOf:
		for _, part := range t {
			if list, ok := namedIDs(part); ok {
				return list, true
			}
		}
	case anyOf:
		for _, part := range t {
			more, ok := namedIDs(part)
			if !ok {
				return nil, false
			}
			list = append(list, more...)
		}
		return list, true
	}
	return nil, false
}

// subject is one minion while a target is evaluated for it.
type subject struct {
	Minion
	fleet                    Fleet // nil outside Expect
	askedGrains, askedPillar bool
	// gaveUp fails the whole target, so that "not" cannot turn a timeout into a match.
	gaveUp bool
	doubts *doubts // nil outside Judge
}

// data returns the grains or the pillar, which it fetches on first use.
func (s *subject) data(pillar bool) payload.Raw {
	if pillar {
		if s.fleet != nil && !s.askedPillar {
			s.Pillar, s.askedPillar = s.fleet.Pillar(s.ID), true
		}
		return s.Pillar
	}
	if s.fleet != nil && !s.askedGrains {
		s.Grains, s.askedGrains = s.fleet.Grains(s.ID), true
	}
	return s.Grains
}
