package target

import "slices"

// Reach returns every minion with an accepted key that might run a job with
// this target, sorted. Unlike [Matcher.Expect] it includes those of which the
// master lacks the data to tell. Closed reports that the target can select no
// others, not even behind a syndic, because it names only ids that have keys.
func (m *Matcher) Reach(fleet Fleet) (minions []string, closed bool) {
	candidates, named := namedIDs(m.root)
	if named {
		closed = !slices.ContainsFunc(candidates, func(id string) bool { return !fleet.Has(id) })
		candidates = sortedSet(candidates, fleet.Has)
	} else {
		candidates = fleet.IDs()
	}
	for _, id := range candidates {
		if m.judge(fleet, id) != no {
			minions = append(minions, id)
		}
	}
	return minions, closed
}

// Covers reports whether the master's data shows that the target selects each of the minions.
func (m *Matcher) Covers(fleet Fleet, minions []string) bool {
	return !slices.ContainsFunc(minions, func(id string) bool { return m.judge(fleet, id) != yes })
}

// verdict is ordered so that "and" is the minimum and "or" the maximum.
type verdict int

const (
	no verdict = iota
	unknown
	yes
)

func (m *Matcher) judge(fleet Fleet, id string) verdict {
	return judge(m.root, &subject{Minion: Minion{ID: id}, fleet: fleet})
}

func judge(t term, s *subject) verdict {
	switch t := t.(type) {
	case anyOf:
		v := no
		for i := 0; i < len(t) && v != yes; i++ {
			v = max(v, judge(t[i], s))
		}
		return v
	case allOf:
		v := yes
		for i := 0; i < len(t) && v != no; i++ {
			v = min(v, judge(t[i], s))
		}
		return v
	case not:
		return yes - judge(t.term, s)
	case badTerm:
		return unknown
	case idGlob, idRegexp, *ids:
	default:
		if d, isData := t.(*dataTerm); s.data(isData && d.pillar) == nil {
			return unknown
		}
	}
	switch matched := t.match(s); {
	case s.gaveUp:
		return unknown
	case matched:
		return yes
	}
	return no
}
