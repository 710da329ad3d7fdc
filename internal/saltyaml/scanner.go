package saltyaml

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxKey is how many characters may lie between the start of a key and its colon.
const maxKey = 1024

type tokenKind uint8

const (
	tEnd tokenKind = iota
	tVersion
	tTagDirective
	tDocumentStart
	tDocumentEnd
	tBlockList
	tBlockMap
	tBlockEnd
	tFlowList
	tFlowListEnd
	tFlowMap
	tFlowMapEnd
	tItem
	tComma
	tKey
	tValue
	tAlias
	tAnchor
	tTag
	tPlain
	tQuoted // or a block of text
)

type token struct {
	kind tokenKind
	line int
	// text is a scalar or a name. A tag, and its directive, have a handle and then a text.
	text, handle string
}

// candidate is a token that becomes a key if a colon follows on its line.
type candidate struct {
	possible, required   bool
	number, line, column int
}

// scanner cuts YAML into the tokens that libyaml, which Salt uses, finds in it.
type scanner struct {
	src       string
	pos, line int
	// counted is a place on the current line, and countedColumn its column.
	counted, countedColumn int
	ascii                  bool

	queue       []token
	head, taken int
	indent      int
	indents     []int
	// keys has an element for the block context, and one for each open bracket.
	keys       []candidate
	keyAllowed bool
}

// fault ends the reading, by a panic.
type fault struct{ error }

func faultAt(line int, format string, args ...any) fault {
	return fault{fmt.Errorf("yaml: line %d: %w", line, fmt.Errorf(format, args...))}
}

func (s *scanner) fault(format string, args ...any) fault { return faultAt(s.line, format, args...) }

func (s *scanner) start(src string) {
	*s = scanner{src: src, line: 1, indent: -1, keys: make([]candidate, 1, 4), keyAllowed: true, ascii: true}
	for i := 0; i < len(s.src); i++ {
		c := s.src[i]
		if c-' ' < 0x7f-' ' || c == '\n' || c == '\t' || c == '\r' {
			continue
		}
		r, width := utf8.DecodeRuneInString(s.src[i:])
		if line := 1; r < 0xa0 && r != 0x85 || r == 0xfffe || r == 0xffff || width == 1 {
			if line += strings.Count(s.src[:i], "\n"); r == utf8.RuneError {
				panic(faultAt(line, "the text is not UTF-8"))
			}
			panic(faultAt(line, "the control character %U is not allowed", r))
		}
		s.ascii = false
		i += width - 1
	}
}

// at returns the byte n ahead, or 0 at the end.
func (s *scanner) at(n int) byte {
	if s.pos+n < len(s.src) {
		return s.src[s.pos+n]
	}
	return 0
}

func (s *scanner) column() int {
	if s.ascii {
		return s.countedColumn + s.pos - s.counted
	}
	s.countedColumn += utf8.RuneCountInString(s.src[s.counted:s.pos])
	s.counted = s.pos
	return s.countedColumn
}

// breakAt returns the bytes of the line break n ahead, or 0.
func (s *scanner) breakAt(n int) int {
	switch c := s.at(n); {
	case c == '\r' && s.at(n+1) == '\n', c == 0xc2 && s.at(n+1) == 0x85:
		return 2
	case c == '\n', c == '\r':
		return 1
	case c == 0xe2 && s.at(n+1) == 0x80 && s.at(n+2)|1 == 0xa9:
		return 3
	}
	return 0
}

func (s *scanner) blankAt(n int) bool { return s.at(n) == ' ' || s.at(n) == '\t' }

func (s *scanner) lineEndAt(n int) bool { return s.at(n) == 0 || s.breakAt(n) > 0 }

func (s *scanner) gapAt(n int) bool { return s.blankAt(n) || s.lineEndAt(n) }

// takeBreak passes a line break, if there is one, and returns what it stands for.
func (s *scanner) takeBreak() string {
	n := s.breakAt(0)
	if n == 0 {
		return ""
	}
	s.pos += n
	s.line, s.counted, s.countedColumn = s.line+1, s.pos, 0
	if n == 3 {
		return s.src[s.pos-n : s.pos]
	}
	return "\n"
}

func (s *scanner) skipBlanks() {
	for s.blankAt(0) {
		s.pos++
	}
}

func (s *scanner) skipLine() {
	for s.pos < len(s.src) {
		if c := s.src[s.pos]; (c < ' ' || c > '~') && s.breakAt(0) > 0 {
			return
		}
		s.pos++
	}
}

func (s *scanner) inFlow() bool { return len(s.keys) > 1 }

func (s *scanner) atDocumentMark() bool {
	c := s.at(0)
	return (c == '-' || c == '.') && s.at(1) == c && s.at(2) == c && s.gapAt(3) && s.column() == 0
}

// peek returns the next token, once it is settled that no key starts before it.
func (s *scanner) peek() *token {
	for s.head == len(s.queue) || s.unsettled() {
		s.fetch()
	}
	return &s.queue[s.head]
}

func (s *scanner) unsettled() bool {
	for i := range s.keys {
		if k := &s.keys[i]; k.possible && k.number == s.taken {
			s.dropStaleKeys()
			return k.possible
		}
	}
	return false
}

func (s *scanner) next() token {
	t := *s.peek()
	s.taken++
	if s.head++; s.head == len(s.queue) {
		s.head, s.queue = 0, s.queue[:0]
	}
	return t
}

func (s *scanner) push(kind tokenKind) { s.queue = append(s.queue, token{kind: kind, line: s.line}) }

func (s *scanner) dropStaleKeys() {
	for i := range s.keys {
		if k := &s.keys[i]; k.possible && (k.line < s.line || k.column+maxKey < s.column()) {
			k.drop()
		}
	}
}

func (k *candidate) drop() {
	if k.possible && k.required {
		panic(faultAt(k.line, "could not find expected ':'"))
	}
	k.possible = false
}

func (s *scanner) key() *candidate { return &s.keys[len(s.keys)-1] }

// noteKey says that the token that starts here may be a key.
func (s *scanner) noteKey() {
	if s.keyAllowed {
		s.key().drop()
		column := s.column()
		*s.key() = candidate{true, !s.inFlow() && s.indent == column, s.taken + len(s.queue) - s.head, s.line, column}
	}
	s.keyAllowed = false
}

// open starts a block at a column, before the token at a place in the queue, if that is further in.
func (s *scanner) open(kind tokenKind, column, at int) {
	if !s.inFlow() && s.indent < column {
		s.indents, s.indent = append(s.indents, s.indent), column
		s.queue = slices.Insert(s.queue, at, token{kind: kind, line: s.line})
	}
}

func (s *scanner) closeTo(column int) {
	for !s.inFlow() && s.indent > column {
		s.push(tBlockEnd)
		last := len(s.indents) - 1
		s.indent, s.indents = s.indents[last], s.indents[:last]
	}
}

func (s *scanner) skipToToken() {
	for {
		if !s.ascii && strings.HasPrefix(s.src[s.pos:], "\ufeff") && s.column() == 0 {
			s.pos += len("\ufeff")
		}
		for s.at(0) == ' ' || s.at(0) == '\t' && (s.inFlow() || !s.keyAllowed) {
			s.pos++
		}
		if s.at(0) == '#' {
			s.skipLine()
		}
		if s.takeBreak() == "" {
			return
		}
		s.keyAllowed = s.keyAllowed || !s.inFlow()
	}
}

// boundary is what comes before the end of a document.
func (s *scanner) boundary() {
	s.closeTo(-1)
	s.key().drop()
	s.keyAllowed = false
}

func (s *scanner) fetch() {
	s.skipToToken()
	s.dropStaleKeys()
	s.closeTo(s.column())
	switch c := s.at(0); {
	case c == 0:
		s.boundary()
		for i := range s.keys {
			s.keys[i].drop()
		}
		s.push(tEnd)
	case c == '%' && s.column() == 0:
		s.boundary()
		s.directive()
	case s.atDocumentMark():
		s.boundary()
		if s.pos += 3; c == '-' {
			s.push(tDocumentStart)
		} else {
			s.push(tDocumentEnd)
		}
	case c == '[', c == '{', c == ']', c == '}', c == ',':
		s.flowMark(c)
	case c == '-' && s.gapAt(1):
		s.indicator(tItem, tBlockList, "block sequence entries")
		s.keyAllowed = true
	case c == '?' && (s.inFlow() || s.gapAt(1)):
		s.indicator(tKey, tBlockMap, "mapping keys")
	case c == ':' && (s.inFlow() || s.gapAt(1)):
		s.colon()
	case (c == '|' || c == '>') && !s.inFlow():
		s.key().drop()
		s.keyAllowed = true
		s.blockText(c == '>')
	case c == '\t', c == '|', c == '>', c == '%', c == '@', c == '`':
		panic(s.fault("found character %q that cannot start any token", c))
	default:
		s.noteKey()
		s.word(c)
	}
}

func (s *scanner) word(c byte) {
	switch c {
	case '*':
		s.anchor(tAlias)
	case '&':
		s.anchor(tAnchor)
	case '!':
		s.tag()
	case '\'', '"':
		s.quoted(c)
	default:
		s.plain()
	}
}

func (s *scanner) flowMark(c byte) {
	kind := [...]tokenKind{tFlowList, tFlowMap, tFlowListEnd, tFlowMapEnd, tComma}[strings.IndexByte("[{]},", c)]
	switch kind {
	case tFlowList, tFlowMap:
		s.noteKey()
		if s.keys = append(s.keys, candidate{}); len(s.keys) > maxDepth+2 {
			panic(tooDeep(s.line))
		}
	case tComma:
		s.key().drop()
	default:
		if s.key().drop(); s.inFlow() {
			s.keys = s.keys[:len(s.keys)-1]
		}
	}
	s.keyAllowed = kind != tFlowListEnd && kind != tFlowMapEnd
	s.pos++
	s.push(kind)
}

// indicator takes a sign that opens a block, unless it continues one.
func (s *scanner) indicator(kind, block tokenKind, what string) {
	if !s.inFlow() && !s.keyAllowed {
		panic(s.fault("%s are not allowed in this context", what))
	}
	s.open(block, s.column(), len(s.queue))
	s.key().drop()
	s.keyAllowed = !s.inFlow()
	s.pos++
	s.push(kind)
}

func (s *scanner) colon() {
	k := s.key()
	if !k.possible {
		s.indicator(tValue, tBlockMap, "mapping values")
		return
	}
	at := s.head + k.number - s.taken
	s.queue = slices.Insert(s.queue, at, token{kind: tKey, line: k.line})
	s.open(tBlockMap, k.column, at)
	k.possible, s.keyAllowed = false, false
	s.pos++
	s.push(tValue)
}
