package saltyaml

import (
	"net/url"
	"strings"
	"unicode/utf8"
)

// name passes letters, digits, "_", "-" and the signs in more.
func (s *scanner) name(more string) string {
	start := s.pos
	for c := s.at(0); c|0x20-'a' < 26 || c-'0' < 10 || c == '_' || c == '-' || strings.IndexByte(more, c) >= 0; c = s.at(0) {
		s.pos++
	}
	return s.src[start:s.pos]
}

func (s *scanner) anchor(kind tokenKind) {
	s.pos++
	name := s.name("")
	if name == "" || !s.gapAt(0) && strings.IndexByte("?:,]}%@`", s.at(0)) < 0 {
		panic(s.fault("a word that starts with * or & needs quotes, unless it names an anchor"))
	}
	s.queue = append(s.queue, token{kind: kind, line: s.line, text: name})
}

// handle reads "!", "!!" or "!name!".
func (s *scanner) handle() string {
	start := s.pos
	s.pos++
	if s.name(""); s.at(0) != '!' {
		s.pos = start
	}
	s.pos++
	return s.src[start:s.pos]
}

func (s *scanner) uri(brackets string) string {
	text, err := url.PathUnescape(s.name(";/?:@&=+$.%!~*'()" + brackets))
	if err != nil || !utf8.ValidString(text) {
		panic(s.fault("a tag has a bad %% escape"))
	}
	text, _, _ = strings.Cut(text, "\x00")
	return text
}

func (s *scanner) tag() {
	t, closed := token{kind: tTag, line: s.line}, true
	if s.at(1) == '<' {
		s.pos += 2
		t.text = s.uri(",[]")
		if closed = s.at(0) == '>'; closed {
			s.pos++
		}
	} else if t.handle, t.text = s.handle(), s.uri(""); t.handle == "!" && t.text == "" {
		t.handle, t.text = "", "!"
	}
	if !closed || t.text == "" || !s.gapAt(0) && (!s.inFlow() || s.at(0) != ',') {
		panic(s.fault("a word that starts with ! needs quotes, unless it is a tag"))
	}
	s.queue = append(s.queue, t)
}

func (s *scanner) directive() {
	t := token{line: s.line}
	s.pos++
	name := s.name("")
	separated := s.gapAt(0)
	switch s.skipBlanks(); {
	case name == "YAML" && separated:
		major, minor, _ := strings.Cut(s.name("."), ".")
		if minor = strings.TrimLeft(minor, "0"); strings.TrimLeft(major, "0") != "1" || minor != "1" && minor != "2" {
			panic(s.fault("%%YAML needs the version 1.1 or 1.2"))
		}
		t.kind = tVersion
	case name == "TAG" && s.at(0) == '!' && separated:
		t.kind, t.handle = tTagDirective, s.handle()
		separated = s.blankAt(0)
		s.skipBlanks()
		if t.text = s.uri(",[]"); !separated || t.text == "" || !s.gapAt(0) {
			panic(s.fault("%%TAG needs a handle and a prefix"))
		}
	default:
		panic(s.fault("found unknown directive %%%.40s", name))
	}
	s.endLine()
	s.queue = append(s.queue, t)
}
