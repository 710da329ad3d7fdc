// Package match has Python's two kinds of pattern, as Salt applies them to
// ids, function names and values: fnmatch globs and regular expressions.
package match

import (
	"strings"
	"unicode/utf8"
)

// IsLiteral reports whether a glob can match only its own text.
func IsLiteral(pattern string) bool { return !strings.ContainsAny(pattern, "*?[") }

// Glob reports whether all of s matches a pattern as Python's fnmatchcase reads
// it. There are no escapes and no bad patterns, and "*" also crosses slashes.
func Glob(pattern, s string) bool {
	var afterStar, resume string
	starred := false
	for {
		if strings.HasPrefix(pattern, "*") {
			if pattern = strings.TrimLeft(pattern, "*"); pattern == "" {
				return true
			}
			afterStar, resume, starred = pattern, s, true
		}
		if s == "" {
			return pattern == ""
		}
		if rest, width, ok := matchOne(pattern, s); ok {
			pattern, s = rest, s[width:]
			continue
		}
		if !starred {
			return false
		}
		_, width := utf8.DecodeRuneInString(resume)
		resume = resume[width:]
		pattern, s = afterStar, resume
	}
}

// matchOne matches the first item of pattern against the first character of s.
func matchOne(pattern, s string) (rest string, width int, ok bool) {
	if pattern == "" {
		return "", 0, false
	}
	r, width := utf8.DecodeRuneInString(s)
	switch pattern[0] {
	case '?':
		return pattern[1:], width, true
	case '[':
		body, negated := strings.CutPrefix(pattern[1:], "!")
		if body == "" {
			break
		}
		// The first member of a set may be "]".
		if end := strings.IndexByte(body[1:], ']') + 1; end > 0 {
			return body[end+1:], width, inSet(body[:end], r) != negated
		}
	}
	rest, ok = strings.CutPrefix(pattern, s[:width])
	return rest, width, ok
}

func inSet(set string, r rune) bool {
	for set != "" {
		low, width := utf8.DecodeRuneInString(set)
		high := low
		if set = set[width:]; len(set) > 1 && set[0] == '-' {
			high, width = utf8.DecodeRuneInString(set[1:])
			set = set[1+width:]
		}
		if low <= r && r <= high {
			return true
		}
	}
	return false
}
