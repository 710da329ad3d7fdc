package syntax

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/py"
)

var (
	floatLiteral = regexp.MustCompile(`^(?:\d+_)*\d+(?:(?:\.(?:\d+_)*\d+)?[eE][-+]?(?:\d+_)*\d+|\.(?:\d+_)*\d+)`)
	intLiteral   = regexp.MustCompile(`^(?:0[bB](?:_?[01])+|0[oO](?:_?[0-7])+|0[xX](?:_?[[:xdigit:]])+|[1-9](?:_?\d)*|0(?:_?0)*)`)
)

// isNameRune takes, of other letters than ASCII's, only common ones that Python does not rewrite in a name.
func isNameRune(r rune) bool {
	if r > unicode.MaxASCII {
		return unicode.IsLetter(r) && (r >= 0xc0 && r <= 0x131 || r >= 0x400 && r <= 0x481 || r >= 0x3041 && r <= 0x3096 || r >= 0x4e00 && r <= 0x9fa5)
	}
	return r == '_' || r|0x20 >= 'a' && r|0x20 <= 'z' || r >= '0' && r <= '9'
}

// word reads one token within a tag.
func (l *lexer) word() {
	rest := l.src[l.pos:]
	switch c, _ := utf8.DecodeRuneInString(rest); {
	case c >= '0' && c <= '9':
		l.number(rest)
	case isNameRune(c):
		name := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isNameRune))]
		l.emit(tName, name)
		l.pos += len(name)
	case c == '\'' || c == '"':
		l.quoted(rest)
	default:
		l.operator(rest)
	}
}

func (l *lexer) number(rest string) {
	text := floatLiteral.FindString(rest)
	var value py.Value
	if text != "" && l.src[l.pos-1] != '.' {
		value = py.ToFloat(text)
	} else {
		text = intLiteral.FindString(rest)
		value = py.ParseInt(text, 0)
	}
	l.tokens = append(l.tokens, token{tNumber, l.here(), text, value})
	l.pos += len(text)
}

func (l *lexer) operator(rest string) {
	text := rest[:1]
	switch two := rest[:min(2, len(rest))]; two {
	case "//", "**", "==", "!=", ">=", "<=":
		text = two
	}
	switch r, _ := utf8.DecodeRuneInString(rest); {
	case strings.Contains("([{", text):
		l.brackets = append(l.brackets, ")]}"[strings.Index("([{", text)])
	case strings.Contains(")]}", text):
		last := len(l.brackets) - 1
		if last < 0 || l.brackets[last] != text[0] {
			panic(syntaxError(l.here(), "unexpected '%s'", text))
		}
		l.brackets = l.brackets[:last]
	case r > unicode.MaxASCII && !unicode.In(r, unicode.Pi, unicode.Pf, unicode.Pd) && (r <= 0xffff || !unicode.IsSymbol(r)):
		panic(at(py.Decline("the character %q in a name", r), l.here()))
	case len(text) == 1 && !strings.Contains("+-/*%~><=.:|,;", text):
		panic(syntaxError(l.here(), "unexpected char %q", r))
	}
	l.emit(tOperator, text)
	l.pos += len(text)
}

func (l *lexer) quoted(rest string) {
	for i := 1; i < len(rest); i++ {
		switch rest[i] {
		case '\\':
			i++
		case rest[0]:
			l.emit(tString, l.unescape(strings.ReplaceAll(rest[1:i], "\n", l.Newline)))
			l.pos += i + 1
			return
		}
	}
	panic(syntaxError(l.here(), "a quote is never closed"))
}

func (l *lexer) unescape(s string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(s, `\`)
		if out.WriteString(text); !found {
			return out.String()
		}
		c := rest[0]
		s = rest[1:]
		switch named, size := strings.IndexByte(`\'"abfnrtv`, c), strings.IndexByte("xuU", c); {
		case c == '\n':
		case named >= 0:
			out.WriteByte("\\'\"\a\b\f\n\r\t\v"[named])
		case c >= '0' && c <= '7':
			digits := min(3, len(rest)-len(strings.TrimLeft(rest, "01234567")))
			out.WriteRune(l.character(rest, digits, 8))
			s = rest[digits:]
		case size >= 0:
			out.WriteRune(l.character(s, 2<<size, 16))
			s = s[2<<size:]
		case c == 'N' || c >= utf8.RuneSelf:
			panic(at(py.Decline(`the escape \%.1s`, rest), l.here()))
		default:
			out.WriteByte('\\')
			s = rest
		}
	}
}

func (l *lexer) character(s string, digits, base int) rune {
	code, err := strconv.ParseUint(s[:min(digits, len(s))], base, 32)
	if err != nil || len(s) < digits || code > unicode.MaxRune {
		panic(syntaxError(l.here(), "an escape needs the code of a character"))
	} else if !utf8.ValidRune(rune(code)) {
		panic(at(py.Decline("half of a surrogate pair"), l.here()))
	}
	return rune(code)
}
