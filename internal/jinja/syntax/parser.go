package syntax

import (
	"slices"
	"strconv"

	"github.com/saltwire/saltwire/internal/py"
)

// Beyond these Python may run out of stack, or its own compiler may refuse what Jinja makes of the template.
const (
	maxNesting  = 40
	maxDepth    = 80
	maxBranches = 1000
)

// Parse reads a template. It fails as the operations of package py do.
func Parse(src string, options Options) []*Stmt {
	p := parser{tokens: lex(src, options)}
	return p.body()
}

type parser struct {
	tokens  []token
	nesting int
	// loads counts the blocks of load_yaml and its kin.
	loads int
}

func (p *parser) peek() *token { return &p.tokens[0] }

func (p *parser) next() *token {
	t := p.peek()
	if t.kind != tEOF {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (t *token) is(word string) bool {
	return t.text == word && (t.kind == tName || t.kind == tOperator)
}

// at reports whether one of these names or operators comes next.
func (p *parser) at(words ...string) bool { return slices.ContainsFunc(words, p.peek().is) }

// take passes these words, if they all come next.
func (p *parser) take(words ...string) bool {
	for i, word := range words {
		if !p.tokens[i].is(word) {
			return false
		}
	}
	p.tokens = p.tokens[len(words):]
	return true
}

func (p *parser) unexpected(wanted string) *py.Error {
	t := p.peek()
	got := strconv.Quote(t.text)
	if t.kind < tName {
		got = [...]string{"the end of the template", "text", "a statement", "the end of the statement", "{{", "}}"}[t.kind]
	}
	return syntaxError(t.line, "expected %s, got %.60s", wanted, got)
}

func (p *parser) expect(word string) {
	if !p.take(word) {
		panic(p.unexpected(strconv.Quote(word)))
	}
}

func (p *parser) expectKind(kind tokenKind, wanted string) string {
	if p.peek().kind != kind {
		panic(p.unexpected(wanted))
	}
	return p.next().text
}

func (p *parser) name() string { return p.expectKind(tName, "a name") }

func (p *parser) descend() {
	if p.nesting++; p.nesting > maxNesting {
		panic(at(py.Decline("nesting deeper than %d", maxNesting), p.peek().line))
	}
}

// body reads statements up to a tag that is one of ends, or with none to the end.
func (p *parser) body(ends ...string) (body []*Stmt) {
	p.descend()
	defer func() { p.nesting-- }()
	for {
		switch t := p.next(); t.kind {
		case tData:
			body = append(body, &Stmt{Kind: Text, Line: t.line, Name: t.text})
		case tVariableBegin:
			body = append(body, &Stmt{Kind: Print, Line: t.line, Expr: p.tuple(p.expression, false)})
			p.expectKind(tVariableEnd, "the end of the expression")
		case tBlockBegin:
			if p.at(ends...) {
				return body
			}
			body = append(body, p.statement(ends)...)
			p.expectKind(tBlockEnd, "the end of the statement")
		default:
			if ends != nil {
				panic(p.unexpected(ends[len(ends)-1]))
			}
			return body
		}
	}
}

// inner reads the rest of a tag, what it encloses, and the word that ends that, which it returns.
func (p *parser) inner(ends ...string) ([]*Stmt, string) {
	p.take(":")
	p.expectKind(tBlockEnd, "the end of the statement")
	return p.body(ends...), p.next().text
}
