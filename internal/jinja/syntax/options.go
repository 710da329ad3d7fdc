package syntax

import (
	"cmp"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

// Options are the settings of Jinja's environment that bear on reading. An empty text is Jinja's default.
type Options struct {
	BlockStart, BlockEnd, VariableStart, VariableEnd, CommentStart, CommentEnd string
	// LineStatement and LineComment are prefixes. By default there are none.
	LineStatement, LineComment string
	Newline                    string

	TrimBlocks, LstripBlocks, KeepTrailingNewline bool
}

type opener uint8

// Of two marks of one length, Jinja tries the later one here first.
const (
	block opener = iota
	comment
	lineComment
	lineStatement
	variable
	raw
)

type mark struct {
	opener
	text string
}

// prepare fills in the defaults, and returns the marks that open a tag in the order in which they are tried.
func (o *Options) prepare() (marks []mark) {
	o.BlockStart, o.BlockEnd = cmp.Or(o.BlockStart, "{%"), cmp.Or(o.BlockEnd, "%}")
	o.VariableStart, o.VariableEnd = cmp.Or(o.VariableStart, "{{"), cmp.Or(o.VariableEnd, "}}")
	o.CommentStart, o.CommentEnd = cmp.Or(o.CommentStart, "{#"), cmp.Or(o.CommentEnd, "#}")
	o.Newline = cmp.Or(o.Newline, "\n")
	starts := []string{o.BlockStart, o.CommentStart, o.LineComment, o.LineStatement, o.VariableStart}
	for _, text := range append(starts, o.BlockEnd, o.VariableEnd, o.CommentEnd) {
		if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
			panic(py.Decline("the delimiter %q", text))
		}
	}
	if o.BlockStart == o.VariableStart || o.VariableStart == o.CommentStart || !slices.Contains([]string{"\n", "\r\n", "\r"}, o.Newline) {
		panic(py.Raise("AssertionError", "the start strings must differ, and newline_sequence must be a line end"))
	}
	for i, text := range slices.Backward(starts) {
		if text != "" {
			marks = append(marks, mark{opener(i), text})
		}
	}
	slices.SortStableFunc(marks, func(a, b mark) int { return len(b.text) - len(a.text) })
	return marks
}
