package syntax

import (
	"strings"
	"unicode/utf8"

	"github.com/saltwire/saltwire/internal/py"
)

type tokenKind uint8

const (
	tEOF tokenKind = iota
	tData
	tBlockBegin
	tBlockEnd
	tVariableBegin
	tVariableEnd
	tName
	tOperator
	tString
	tNumber
)

type token struct {
	kind  tokenKind
	line  int
	text  string
	value py.Value // of a number
}

type lexer struct {
	Options
	marks []mark
	// firsts has the first byte of each mark.
	firsts string
	src    string
	pos    int
	// line is that of the place counted.
	line, counted int
	tokens        []token
	brackets      []byte
}

func at(err *py.Error, line int) *py.Error {
	err.Line = line
	return err
}

func syntaxError(line int, format string, args ...any) *py.Error {
	return at(py.Raise("TemplateSyntaxError", format, args...), line)
}

func lex(src string, options Options) []token {
	l := lexer{Options: options, line: 1}
	l.marks = l.prepare()
	for _, m := range l.marks {
		l.firsts += m.text[:1]
	}
	if l.src = strings.ReplaceAll(strings.ReplaceAll(src, "\r\n", "\n"), "\r", "\n"); !l.KeepTrailingNewline {
		l.src = strings.TrimSuffix(l.src, "\n")
	}
	for l.pos < len(l.src) {
		l.text()
	}
	l.emit(tEOF, "")
	return l.tokens
}

func (l *lexer) here() int {
	l.line, l.counted = l.line+strings.Count(l.src[l.counted:l.pos], "\n"), l.pos
	return l.line
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind: kind, line: l.here(), text: text})
}

func (l *lexer) data(text string) {
	if text != "" {
		l.emit(tData, strings.ReplaceAll(text, "\n", l.Newline))
	}
}

func (l *lexer) startsLine(pos int) bool { return pos == 0 || l.src[pos-1] == '\n' }

// spaceEnd returns the end of the white space at pos.
func (l *lexer) spaceEnd(pos int) int {
	return len(l.src) - len(strings.TrimLeftFunc(l.src[pos:], py.IsSpace))
}

// tagStart is where a tag opens.
type tagStart struct {
	opener
	start, end int
	sign       byte
}

// signAt returns the "-" or "+" at pos, or 0, and the place after it.
func (l *lexer) signAt(pos int) (byte, int) {
	if pos < len(l.src) && (l.src[pos] == '-' || l.src[pos] == '+') {
		return l.src[pos], pos + 1
	}
	return 0, pos
}

// keywordTag matches a block that has only one word, up to its closing mark.
func (l *lexer) keywordTag(pos int, word string) (t tagStart, ok bool) {
	if !strings.HasPrefix(l.src[pos:], l.BlockStart) {
		return t, false
	}
	t = tagStart{opener: raw, start: pos}
	t.sign, pos = l.signAt(pos + len(l.BlockStart))
	if pos = l.spaceEnd(pos); !strings.HasPrefix(l.src[pos:], word) {
		return t, false
	}
	t.end = l.spaceEnd(pos + len(word))
	return t, true
}

// closer returns the end of a closing mark at pos, or -1. That of a statement may have a "+", and obeys trim_blocks.
func (l *lexer) closer(pos int, mark string, statement bool) int {
	switch sign, after := l.signAt(pos); {
	case sign == '-' && strings.HasPrefix(l.src[after:], mark):
		return l.spaceEnd(after + len(mark))
	case sign == '+' && statement && strings.HasPrefix(l.src[after:], mark):
		return after + len(mark)
	case !strings.HasPrefix(l.src[pos:], mark):
		return -1
	}
	if pos += len(mark); statement && l.TrimBlocks && strings.HasPrefix(l.src[pos:], "\n") {
		pos++
	}
	return pos
}

// indented reports whether a mark that counts only after some white space may start at pos, and skips that.
func (l *lexer) indented(m mark, pos int) (int, bool) {
	rest := l.src[pos:]
	switch before, _ := utf8.DecodeLastRuneInString(l.src[:pos]); {
	case m.opener == lineStatement && l.startsLine(pos):
		rest = strings.TrimLeft(rest, " \t\v")
	case m.opener == lineComment && (l.startsLine(pos) || !py.IsSpace(before)):
		rest = strings.TrimLeftFunc(rest, func(r rune) bool { return r != '\n' && py.IsSpace(r) })
	case m.opener == lineStatement, m.opener == lineComment:
		return 0, false
	}
	return len(l.src) - len(rest), true
}

func (l *lexer) tagAt(pos int) (tagStart, bool) {
	if t, ok := l.keywordTag(pos, "raw"); ok {
		if t.end = l.closer(t.end, l.BlockEnd, false); t.end >= 0 {
			return t, true
		}
	}
	for _, m := range l.marks {
		if from, ok := l.indented(m, pos); ok && strings.HasPrefix(l.src[from:], m.text) {
			sign, end := l.signAt(from + len(m.text))
			return tagStart{m.opener, pos, end, sign}, true
		}
	}
	return tagStart{}, false
}

// text reads up to the next tag, and that tag.
func (l *lexer) text() {
	for pos := l.pos; pos < len(l.src); pos++ {
		if l.LineStatement == "" && l.LineComment == "" {
			skip := strings.IndexAny(l.src[pos:], l.firsts)
			if skip < 0 {
				break
			}
			pos += skip
		} else if !utf8.RuneStart(l.src[pos]) {
			continue
		}
		if t, ok := l.tagAt(pos); ok {
			l.textBefore(t)
			l.tag(t.opener)
			return
		}
	}
	l.data(l.src[l.pos:])
	l.pos = len(l.src)
}

func (l *lexer) textBefore(t tagStart) {
	text := l.src[l.pos:t.start]
	if t.sign == '-' {
		text = strings.TrimRightFunc(text, py.IsSpace)
	} else if t.sign == 0 && l.LstripBlocks && t.opener != variable {
		line := strings.LastIndexByte(text, '\n') + 1
		if l.startsLine(l.pos+line) && strings.TrimFunc(text[line:], py.IsSpace) == "" {
			text = text[:line]
		}
	}
	l.data(text)
	l.pos = t.end
}

func (l *lexer) tag(kind opener) {
	switch kind {
	case variable:
		l.code(tVariableBegin, tVariableEnd, func() int { return l.closer(l.pos, l.VariableEnd, false) })
	case block:
		l.code(tBlockBegin, tBlockEnd, func() int { return l.closer(l.pos, l.BlockEnd, true) })
	case lineStatement:
		l.code(tBlockBegin, tBlockEnd, l.lineEnd)
	case lineComment:
		line, _, _ := strings.Cut(l.src[l.pos:], "\n")
		l.pos += len(line)
	default:
		l.skipTo(kind)
	}
}

// lineEnd returns the end of a line statement, which takes the empty lines after it, or -1.
func (l *lexer) lineEnd() int {
	end := l.spaceEnd(l.pos)
	if end == len(l.src) {
		return end
	} else if i := strings.LastIndexByte(l.src[l.pos:end], '\n'); i >= 0 {
		return l.pos + i + 1
	}
	return -1
}

// skipTo reads a comment or a raw block. Jinja lets one open at the very end.
func (l *lexer) skipTo(kind opener) {
	for pos := l.pos; pos < len(l.src); pos++ {
		if kind == comment {
			if end := l.closer(pos, l.CommentEnd, true); end >= 0 {
				l.pos = end
				return
			}
		} else if t, ok := l.keywordTag(pos, "endraw"); ok {
			if t.end = l.closer(t.end, l.BlockEnd, true); t.end >= 0 {
				l.textBefore(t)
				return
			}
		}
	}
	if l.pos < len(l.src) {
		panic(syntaxError(l.here(), "a comment or raw block is never closed"))
	}
}

func (l *lexer) code(begin, end tokenKind, closer func() int) {
	l.emit(begin, "")
	for {
		if len(l.brackets) == 0 {
			if after := closer(); after >= 0 {
				l.emit(end, "")
				l.pos = after
				return
			}
		}
		if after := l.spaceEnd(l.pos); after > l.pos {
			l.pos = after
		} else if l.pos == len(l.src) {
			return
		} else {
			l.word()
		}
	}
}
