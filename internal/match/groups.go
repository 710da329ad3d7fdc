package match

import (
	"time"

	"github.com/dlclark/regexp2/v2"
)

// Span is where a group has matched, in bytes. Start is -1 if it has taken no part.
type Span struct{ Start, End int }

// Group returns the number of a named group, or 0.
func (r *Regexp) Group(name string) int { return r.names[name] }

// Groups returns the number of groups.
func (r *Regexp) Groups() int { return r.groups }

// Find calls yield for one match after another, until that returns false. It passes the
// whole match and then each group. Its error is ErrTooCostly.
func (r *Regexp) Find(s string, yield func([]Span) bool) error {
	re, err := r.start.backtracker(s)
	var m *regexp2.Match
	if err == nil {
		m, err = re.FindStringMatch(s)
	}
	spans, start := make([]Span, r.groups+1), time.Now()
	for ; m != nil && err == nil; m, err = re.FindNextMatch(m) {
		for i := range spans {
			spans[i] = Span{-1, -1}
			if g := m.GroupByNumber(i); len(g.Captures) > 0 {
				at, length := g.ByteRange()
				spans[i] = Span{at, at + length}
			}
		}
		if !yield(spans) {
			return nil
		} else if time.Since(start) > 10*TimeLimit {
			return ErrTooCostly
		}
	}
	if err != nil {
		return ErrTooCostly
	}
	return nil
}
