package py

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsSpace reports whether Python takes a character for white space.
func IsSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

func isLower(r rune) bool {
	return unicode.IsLower(r) || r > 0x7f && unicode.Is(unicode.Other_Lowercase, r)
}

func isUpper(r rune) bool {
	return unicode.IsUpper(r) || r > 0x7f && unicode.Is(unicode.Other_Uppercase, r)
}

func isCased(r rune) bool { return isLower(r) || isUpper(r) || unicode.IsTitle(r) }

// isOnly reports whether s has letters of one case, and none of another.
func isOnly(s string, wanted func(rune) bool) bool {
	return strings.ContainsFunc(s, wanted) && !strings.ContainsFunc(s, func(r rune) bool { return isCased(r) && !wanted(r) })
}

// specialCasing has the characters whose other case may be several, or depends on their neighbours.
var specialCasing = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x130, Hi: 0x149, Stride: 0x19}, {Lo: 0x1f0, Hi: 0x390, Stride: 0x1a0}, {Lo: 0x3a3, Hi: 0x3b0, Stride: 0xd}, {Lo: 0x587, Hi: 0x587, Stride: 1},
	{Lo: 0x1e96, Hi: 0x1e9a, Stride: 1}, {Lo: 0x1f50, Hi: 0x1ffc, Stride: 1}, {Lo: 0xfb00, Hi: 0xfb17, Stride: 1},
}}

// recase gives each character the case that choose names for it and the one before, which is -1 at the start.
func recase(s string, choose func(before, r rune) int) string {
	out, before := make([]byte, 0, len(s)), rune(-1)
	for _, r := range s {
		switch to := choose(before, r); {
		case r >= 0x130 && unicode.Is(specialCasing, r):
			panic(Decline("changing the case of %q", r))
		case r == 'ß' && to == unicode.UpperCase:
			out = append(out, "SS"...)
		case r == 'ß' && to == unicode.TitleCase:
			out = append(out, "Ss"...)
		default:
			out = utf8.AppendRune(out, unicode.To(to, r))
		}
		before = r
	}
	return string(out)
}

// Lower is the method lower.
func Lower(s string) string { return recase(s, func(_, _ rune) int { return unicode.LowerCase }) }

// Upper is the method upper.
func Upper(s string) string { return recase(s, func(_, _ rune) int { return unicode.UpperCase }) }

// titled starts a word wherever starts says so of the character before.
func titled(s string, starts func(before rune) bool) string {
	return recase(s, func(before, _ rune) int {
		if starts(before) {
			return unicode.TitleCase
		}
		return unicode.LowerCase
	})
}

// Lines is the method splitlines.
func Lines(s string, keepEnds bool) (lines []string) {
	for s != "" {
		i := strings.IndexAny(s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if i < 0 {
			return append(lines, s)
		}
		_, width := utf8.DecodeRuneInString(s[i:])
		if strings.HasPrefix(s[i:], "\r\n") {
			width = 2
		}
		line := s[:i+width]
		if s = s[i+width:]; !keepEnds {
			line = line[:i]
		}
		lines = append(lines, line)
		CheckItems(len(lines))
	}
	return lines
}

func split(s string, separator Value, most int, fromRight bool) (parts []string) {
	find, findLast := strings.IndexFunc, strings.LastIndexFunc
	width, trim := 0, strings.TrimLeftFunc
	if separator != nil {
		sep := NeedText(separator)
		if width = len(sep); width == 0 {
			panic(Raise(ValueError, "empty separator"))
		}
		find = func(s string, _ func(rune) bool) int { return strings.Index(s, sep) }
		findLast = func(s string, _ func(rune) bool) int { return strings.LastIndex(s, sep) }
	}
	if fromRight {
		find, trim = findLast, strings.TrimRightFunc
		defer func() { slices.Reverse(parts) }()
	}
	for {
		if separator == nil {
			if s = trim(s, IsSpace); s == "" {
				return parts
			}
		}
		i := find(s, IsSpace)
		if i < 0 || len(parts) == most {
			return append(parts, s)
		}
		if separator == nil {
			_, width = utf8.DecodeRuneInString(s[i:])
		}
		if fromRight {
			parts, s = append(parts, s[i+width:]), s[:i]
		} else {
			parts, s = append(parts, s[:i]), s[i+width:]
		}
		CheckItems(len(parts))
	}
}

// Replace is the method replace. A negative count is no limit.
func Replace(s, old, with string, count int) string {
	if n := strings.Count(s, old); count < 0 || n < count {
		count = n
	}
	CheckSize(len(s) + Product(count, max(0, len(with)-len(old))))
	return strings.Replace(s, old, with, count)
}

// JoinText joins the texts that text makes of what v yields.
func JoinText(separator string, v Value, text func(Value) string) string {
	var out strings.Builder
	between := ""
	for item := range Each(v) {
		out.WriteString(between)
		out.WriteString(text(item))
		CheckSize(out.Len())
		between = separator
	}
	return out.String()
}
