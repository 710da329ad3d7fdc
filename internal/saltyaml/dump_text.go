package saltyaml

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

func isBreak(r rune) bool { return r == '\n' || r == '\r' || r == 0x85 || r == 0x2028 || r == 0x2029 }

// needsEscape reports whether only double quotes can hold a character.
func (e *emitter) needsEscape(r rune) bool {
	if r < utf8.RuneSelf || e.ASCII {
		return r != '\n' && (r < ' ' || r > '~')
	}
	return r < 0xa0 || r == 0xfeff || r >= 0xfffe
}

// quoteFor returns the least quote that a text needs here, or 0.
func (e *emitter) quoteFor(s string) (quote byte) {
	if s == "" {
		return '\''
	}
	marks := ":"
	if e.flowLevel > 0 {
		marks = ",?[]{}:"
	}
	before := ' '
	for i, r := range s {
		_, width := utf8.DecodeRuneInString(s[i:])
		last := i+width == len(s)
		beforeGap := last || s[i+width] == ' '
		switch {
		case e.needsEscape(r), r == ' ' && isBreak(before), i > 0 && isBreak(r) && before == ' ':
			return '"'
		case isBreak(r), r == ' ' && (i == 0 || last), r == '#' && before == ' ',
			strings.ContainsRune(marks, r) && (beforeGap || e.flowLevel > 0),
			i == 0 && (strings.ContainsRune(",[]{}&*!|>'\"%@`", r) || (r == '-' || r == '?') && beforeGap):
			quote = '\''
		}
		before = r
	}
	if strings.HasPrefix(s, "---") || strings.HasPrefix(s, "...") {
		return '\''
	}
	return quote
}

func (e *emitter) scalar(v any, simpleKey bool) {
	s, bare := scalarText(v)
	if simpleKey {
		defer func(width int) { e.width = width }(e.width)
		e.width = math.MaxInt
	}
	switch quote := e.quoteFor(s); {
	case quote == '"':
		e.doubleQuoted(s)
	case quote != 0 || !bare:
		e.word("'")
		e.folded(s, true)
		e.attach("'")
	default:
		e.word("")
		e.folded(s, false)
		e.attach("")
	}
}

// folded writes a plain or a single-quoted text.
func (e *emitter) folded(s string, quoted bool) {
	before := rune(0)
	for i, r := range s {
		switch {
		case r == ' ' && before != ' ' && e.column > e.width && i > 0 && i < len(s)-1 && s[i+1] != ' ':
			e.newLine()
		case isBreak(r):
			if r == '\n' && !isBreak(before) {
				e.lineBreak("\n")
			}
			e.lineBreak(string(r))
			e.inIndent = true
		default:
			if isBreak(before) {
				e.newLine()
			}
			if quoted && r == '\'' {
				e.put("'")
			}
			e.put(string(r))
			e.inIndent = false
		}
		before = r
	}
	if isBreak(before) {
		e.newLine()
	}
}

func (e *emitter) doubleQuoted(s string) {
	e.word(`"`)
	for i, r := range s {
		switch named := slices.Index(escaped, r); {
		case r == ' ' && i > 0 && s[i-1] != ' ' && e.column > e.width && i < len(s)-1:
			if e.newLine(); s[i+1] == ' ' {
				e.put(`\`)
			}
			e.inIndent = false
		case !e.needsEscape(r) && !isBreak(r) && r != '"' && r != '\\':
			e.put(string(r))
		case named >= 0:
			e.put(`\` + escapeLetters[named:named+1])
		case r <= 0xff:
			e.put(fmt.Sprintf(`\x%02X`, r))
		case r <= 0xffff:
			e.put(fmt.Sprintf(`\u%04X`, r))
		default:
			e.put(fmt.Sprintf(`\U%08X`, r))
		}
	}
	e.attach(`"`)
}

// DoubleQuoted returns a text in double quotes, on one line. With ascii it escapes all other characters.
func DoubleQuoted(s string, ascii bool) string {
	e := emitter{Style: Style{ASCII: ascii}, width: math.MaxInt, afterSpace: true}
	e.doubleQuoted(s)
	return string(e.out)
}
