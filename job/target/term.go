package target

import (
	"slices"
	"sync"

	"github.com/saltwire/saltwire/internal/match"
)

// term is a node of a compiled target.
type term interface {
	match(s *subject) bool
}

type anyOf []term

func (terms anyOf) match(s *subject) bool {
	return slices.ContainsFunc(terms, func(t term) bool { return t.match(s) })
}

type allOf []term

func (terms allOf) match(s *subject) bool {
	return !slices.ContainsFunc(terms, func(t term) bool { return !t.match(s) })
}

type not struct{ term term }

func (n not) match(s *subject) bool {
	s.negate()
	defer s.negate()
	return !n.term.match(s)
}

type idGlob string

func (g idGlob) match(s *subject) bool { return match.Glob(string(g), s.ID) }

type idRegexp struct{ re *match.Regexp }

func (r idRegexp) match(s *subject) bool { return s.matchStart(r.re, s.ID) }

func (s *subject) matchStart(re *match.Regexp, text string) bool {
	if s.gaveUp {
		return false
	}
	ok, err := re.TryStart(text)
	s.gaveUp = err != nil
	return ok
}

// ids is a list of ids. One minion scans it; for a fleet it is indexed first.
type ids struct {
	list  []string
	once  sync.Once
	index map[string]struct{}
}

func newIDs(list []string) *ids { return &ids{list: list} }

func (l *ids) match(s *subject) bool {
	if s.fleet == nil || len(l.list) < 8 {
		return slices.Contains(l.list, s.ID)
	}
	l.once.Do(func() {
		l.index = make(map[string]struct{}, len(l.list))
		for _, id := range l.list {
			l.index[id] = struct{}{}
		}
	})
	_, ok := l.index[s.ID]
	return ok
}
