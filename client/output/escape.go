package output

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/saltwire/saltwire/payload"
)

// unsafe reports what a terminal would act on, or what reorders a line.
func unsafe(r rune) bool {
	return unicode.IsControl(r) && r != '\t' || r >= utf8.RuneSelf && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Escape returns text as one line that is safe for a terminal.
func Escape(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unsafe(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// JSONLine returns a value as one line of JSON that is safe for a terminal, with its line break.
func JSONLine(value payload.Raw) []byte {
	var line []byte
	for _, r := range value.String() {
		if unsafe(r) {
			line = fmt.Appendf(line, `\u%04x`, r)
		} else {
			line = utf8.AppendRune(line, r)
		}
	}
	return append(line, '\n')
}

// block escapes a text whose later lines Salt does not indent. One that could pass for a minion's heading is moved in.
func block(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if lines[i] = Escape(line); i > 0 && strings.HasSuffix(strings.TrimSpace(line), ":") && line[0] != ' ' {
			lines[i] = "    " + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

// hang escapes a text, and indents its later lines.
func hang(text string, indent int) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Escape(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n"+strings.Repeat(" ", indent))
}
