package target

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/payload"
)

const (
	// maxParts bounds the keys and pattern pieces of one expression.
	maxParts = 100
	// maxSteps bounds the search in one minion's data, which "*:*:..." makes exponential.
	maxSteps = 1 << 20
)

// dataTerm matches "path:pattern" against grains or pillar.
type dataTerm struct {
	expr, delimiter       string
	pillar, regexp, exact bool
	regexps               sync.Map // pattern to *match.Regexp, which is nil if invalid
	keys                  sync.Map // part of a path to its reading as YAML
}

func newDataTerm(t Target, exactPillar bool) (*dataTerm, error) {
	d := &dataTerm{expr: t.Expr, delimiter: cmp.Or(t.Delimiter, DefaultDelimiter)}
	d.pillar = t.Type != TypeGrain && t.Type != TypeGrainPCRE
	d.exact = t.Type == TypePillarExact || d.pillar && exactPillar
	d.regexp = !d.exact && (t.Type == TypeGrainPCRE || t.Type == TypePillarPCRE)
	if max(strings.Count(d.expr, d.delimiter), strings.Count(d.expr, DefaultDelimiter)) >= maxParts {
		return nil, fmt.Errorf("more than %d parts", maxParts)
	}
	return d, nil
}

func (d *dataTerm) match(s *subject) bool {
	data := s.data(d.pillar)
	if data == nil && s.fleet != nil {
		return false
	}
	run := search{dataTerm: d, subject: s}
	return run.cuts(data, d.expr, d.delimiter) || run.unmatched()
}

// search is one evaluation of a dataTerm.
type search struct {
	*dataTerm
	subject    *subject
	steps      int
	badPattern bool
}

func (s *search) exhausted() bool {
	if s.steps++; s.steps > maxSteps {
		s.subject.gaveUp = true
	}
	return s.subject.gaveUp
}

// cuts tries each way to cut expr into a path and a pattern.
func (s *search) cuts(data payload.Raw, expr, delimiter string) bool {
	for at := 0; !s.exhausted(); {
		next := strings.Index(expr[at:], delimiter)
		if next < 0 {
			break
		}
		path := expr[:at+next]
		at += next + len(delimiter)
		found, pattern := data, expr
		if path != "*" {
			found, pattern = s.walk(data, path, delimiter), expr[at:]
		}
		if len(found) > 0 && s.value(found, pattern) {
			return true
		}
	}
	return false
}

func (s *search) value(v payload.Raw, pattern string) bool {
	if isMap(v) {
		return v.Len() > 0 && s.inMap(v, pattern)
	}
	if !isList(v) {
		return s.text(v, pattern)
	}
	for item := range v.Items() {
		if isMap(item) && s.inMap(item, pattern) || s.text(item, pattern) {
			return true
		}
	}
	return false
}

func (s *search) inMap(m payload.Raw, pattern string) bool {
	pattern, wildcard := strings.CutPrefix(pattern, "*:")
	if pattern == "*" || m.Get(pattern) != nil {
		return true
	}
	for key := range m.Fields() {
		if s.text(key, pattern) {
			return true
		}
	}
	return s.cuts(m, pattern, DefaultDelimiter) || wildcard && s.inValues(m, pattern)
}

func (s *search) inValues(m payload.Raw, pattern string) bool {
	for _, v := range m.Fields() {
		if s.exhausted() {
			break
		}
		if isMap(v) && s.inMap(v, pattern) || !isMap(v) && !isList(v) && s.text(v, pattern) {
			return true
		}
		for item := range v.Items() {
			if s.text(item, pattern) {
				return true
			}
		}
	}
	return false
}

// text compares in lower case, the pattern too: Salt thus reads \D as \d.
func (s *search) text(v payload.Raw, pattern string) bool {
	if s.exhausted() {
		return false
	}
	text := strings.ToLower(pytext.Str(v))
	switch {
	case s.exact:
		return text == strings.ToLower(pattern)
	case !s.regexp:
		return match.Glob(strings.ToLower(pattern), text)
	}
	re := remember(&s.regexps, pattern, func() *match.Regexp {
		re, _ := match.CompileRegexp(strings.ToLower(pattern))
		return re
	})
	s.badPattern = s.badPattern || re == nil
	return re != nil && s.subject.matchStart(re, text)
}

func remember[T any](cache *sync.Map, key string, compute func() T) T {
	v, ok := cache.Load(key)
	if !ok {
		v, _ = cache.LoadOrStore(key, compute())
	}
	value, _ := v.(T)
	return value
}

func isMap(v payload.Raw) bool  { return v.Kind() == payload.KindMap }
func isList(v payload.Raw) bool { return v.Kind() == payload.KindList }
