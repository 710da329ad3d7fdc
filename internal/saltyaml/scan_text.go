package saltyaml

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// gap is the white space between two words of a scalar.
type gap struct {
	blanks, first, rest string // first and rest are line breaks
	broken              bool
}

// folded returns what the gap stands for: one line break is a space, and of several the first is dropped.
func (g gap) folded() string {
	switch {
	case !g.broken:
		return g.blanks
	case g.first != "\n":
		return g.first + g.rest
	case g.rest == "":
		return " "
	}
	return g.rest
}

// gap passes white space. Before the column indent a line may have no tab.
func (s *scanner) gap(broken bool, indent int) gap {
	g, start := gap{broken: broken}, s.pos
	if !broken {
		s.skipBlanks()
		g.blanks = s.src[start:s.pos]
		if g.first = s.takeBreak(); g.first == "" {
			return g
		}
		g.broken = true
	}
	var rest strings.Builder
	for {
		for ; s.blankAt(0); s.pos++ {
			if s.at(0) == '\t' && s.column() < indent {
				panic(s.fault("found a tab character that violates indentation"))
			}
		}
		lineBreak := s.takeBreak()
		if lineBreak == "" {
			g.rest = rest.String()
			return g
		}
		rest.WriteString(lineBreak)
	}
}

// ordinary marks the bytes that never end a word.
var ordinary = func() (table [256]bool) {
	for c := range table {
		table[c] = strings.IndexByte("\x00 \t\r\n:,[]{}\xc2\xe2", byte(c)) < 0
	}
	return table
}()

func (s *scanner) plainWord() {
	for ; s.pos < len(s.src); s.pos++ {
		c := s.src[s.pos]
		if ordinary[c] {
			continue
		}
		if c == ':' && s.inFlow() && strings.IndexByte(",?[]{}", s.at(1)) >= 0 {
			panic(s.fault("found unexpected ':'"))
		}
		if s.gapAt(0) || c == ':' && s.gapAt(1) || s.inFlow() && strings.IndexByte(",[]{}", c) >= 0 {
			return
		}
	}
}

func (s *scanner) plain() {
	t, start, end := token{kind: tPlain, line: s.line}, s.pos, s.pos
	var earlier []byte // the lines before that which starts at start
	var g gap
	for s.at(0) != '#' && !s.atDocumentMark() {
		word := s.pos
		if s.plainWord(); s.pos == word {
			break
		}
		if g.broken {
			earlier, start = append(append(earlier, s.src[start:end]...), g.folded()...), word
		}
		end = s.pos
		if g = s.gap(false, s.indent+1); s.pos == end || !s.inFlow() && s.column() <= s.indent {
			break
		}
	}
	if t.text = s.src[start:end]; earlier != nil {
		t.text = string(earlier) + t.text
	}
	s.keyAllowed = g.broken
	s.queue = append(s.queue, t)
}

func (s *scanner) quoted(quote byte) {
	t := token{kind: tQuoted, line: s.line}
	s.pos++
	var earlier []byte
	start := s.pos
	replace := func(end int, with string) {
		earlier, start = append(append(earlier, s.src[start:end]...), with...), s.pos
	}
	for {
		switch c, here := s.at(0), s.pos; {
		case c == 0:
			panic(faultAt(t.line, "the quote that opens here is never closed"))
		case s.atDocumentMark():
			panic(s.fault("found unexpected document indicator"))
		case c == '\'' && quote == c && s.at(1) == c:
			s.pos += 2
			replace(here, "'")
		case c == quote:
			if t.text = s.src[start:s.pos]; earlier != nil {
				t.text = string(earlier) + t.text
			}
			s.pos++
			s.queue = append(s.queue, t)
			return
		case c == '\\' && quote == '"' && s.breakAt(1) > 0:
			s.pos++
			s.takeBreak()
			replace(here, s.gap(true, 0).folded())
		case c == '\\' && quote == '"':
			replace(here, s.escape())
		case !ordinary[c] && s.gapAt(0):
			if g := s.gap(false, 0); g.broken {
				replace(here, g.folded())
			}
		default:
			s.pos++
		}
	}
}

// The letters that may follow a backslash, and the characters that they stand for.
const escapeLetters = "0abtnvfre\"\\N_LP\t /"

var escaped = []rune("\x00\a\b\t\n\v\f\r\x1b\"\\\u0085\u00a0\u2028\u2029\t /")

func (s *scanner) escape() string {
	letter := s.at(1)
	if i := strings.IndexByte(escapeLetters, letter); i >= 0 {
		s.pos += 2
		return string(escaped[i])
	}
	size := strings.IndexByte("xuU", letter)
	if size < 0 {
		panic(s.fault("found unknown escape character"))
	}
	end := s.pos + 2 + 2<<size
	code, err := strconv.ParseUint(s.src[s.pos+2:min(end, len(s.src))], 16, 31)
	if err != nil || end > len(s.src) || !utf8.ValidRune(rune(code)) {
		panic(s.fault("an escape needs the hexadecimal code of a character"))
	}
	s.pos = end
	return string(rune(code))
}

// blockHeader reads what follows "|" or ">". An indent of 0 is to be found out.
func (s *scanner) blockHeader() (chomp byte, indent int) {
	for s.pos++; ; s.pos++ {
		if c := s.at(0); (c == '+' || c == '-') && chomp == 0 {
			chomp = c
		} else if c >= '1' && c <= '9' && indent == 0 {
			indent = max(s.indent, 0) + int(c-'0')
		} else {
			break
		}
	}
	s.endLine()
	return chomp, indent
}

func (s *scanner) endLine() {
	if s.skipBlanks(); s.at(0) == '#' {
		s.skipLine()
	}
	if !s.lineEndAt(0) {
		panic(s.fault("did not find expected comment or line break"))
	}
	s.takeBreak()
}

func (s *scanner) blockText(fold bool) {
	t := token{kind: tQuoted, line: s.line}
	chomp, indent := s.blockHeader()
	var text strings.Builder
	g, wasIndented := gap{broken: true, rest: s.emptyLines(&indent)}, false
	for s.column() == indent && s.at(0) != 0 {
		if indented := s.blankAt(0); fold && !wasIndented && !indented {
			text.WriteString(g.folded())
		} else {
			text.WriteString(g.first)
			text.WriteString(g.rest)
		}
		wasIndented = s.blankAt(0)
		start := s.pos
		s.skipLine()
		text.WriteString(s.src[start:s.pos])
		g.first = s.takeBreak()
		g.rest = s.emptyLines(&indent)
	}
	if chomp != '-' {
		text.WriteString(g.first)
	}
	if chomp == '+' {
		text.WriteString(g.rest)
	}
	t.text = text.String()
	s.queue = append(s.queue, t)
}

// emptyLines passes empty lines and the indentation of the next, and returns their breaks.
func (s *scanner) emptyLines(indent *int) string {
	var breaks strings.Builder
	deepest := 0
	for {
		for s.at(0) == ' ' && (*indent == 0 || s.column() < *indent) {
			s.pos++
		}
		deepest = max(deepest, s.column())
		if s.at(0) == '\t' && (*indent == 0 || s.column() < *indent) {
			panic(s.fault("found a tab character where an indentation space is expected"))
		}
		lineBreak := s.takeBreak()
		if lineBreak == "" {
			break
		}
		breaks.WriteString(lineBreak)
	}
	if *indent == 0 {
		*indent = max(deepest, s.indent+1, 1)
	}
	return breaks.String()
}
