package syntax

import (
	"slices"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

func node(kind ExprKind, line int, name string, parts ...*Expr) *Expr {
	e := &Expr{Kind: kind, Line: line, Name: name, Parts: parts}
	for _, part := range parts {
		if part != nil {
			e.depth = max(e.depth, part.depth+1)
		}
	}
	if e.depth > maxDepth {
		panic(at(py.Decline("an expression that nests deeper than %d", maxDepth), line))
	}
	return e
}

func constant(line int, value py.Value) *Expr { return &Expr{Kind: Const, Line: line, Value: value} }

// tuple reads items that commas separate. One without a comma is itself.
func (p *parser) tuple(item func() *Expr, mayBeEmpty bool, ends ...string) *Expr {
	var items []*Expr
	line := p.peek().line
	for kind := p.peek().kind; kind != tBlockEnd && kind != tVariableEnd && !p.at(")") && !p.at(ends...); kind = p.peek().kind {
		if items = append(items, item()); p.take(",") {
			continue
		} else if len(items) == 1 {
			return items[0]
		}
		break
	}
	if items == nil && !mayBeEmpty {
		panic(p.unexpected("an expression"))
	}
	return node(Tuple, line, "", items...)
}

func (p *parser) expression() *Expr {
	p.descend()
	defer func() { p.nesting-- }()
	e := p.or()
	for p.take("if") {
		var other *Expr
		condition := p.or()
		if p.take("else") {
			other = p.expression()
		}
		e = node(Cond, e.Line, "", condition, e, other)
	}
	return e
}

// chain reads operands with these operators between them, which bind to the left.
func (p *parser) chain(operand func() *Expr, operators ...string) *Expr {
	e := operand()
	for p.at(operators...) {
		t := p.next()
		e = node(Binary, t.line, t.text, e, operand())
	}
	return e
}

func (p *parser) or() *Expr { return p.chain(func() *Expr { return p.chain(p.not, "and") }, "or") }

func (p *parser) not() *Expr {
	if line := p.peek().line; p.take("not") {
		p.descend()
		defer func() { p.nesting-- }()
		return node(Unary, line, "not", p.not())
	}
	parts := []*Expr{p.sum()}
	var operators []string
	for {
		switch {
		case p.at("==", "!=", "<", "<=", ">", ">=", "in"):
			operators = append(operators, p.next().text)
		case p.take("not", "in"):
			operators = append(operators, "not in")
		case operators == nil:
			return parts[0]
		default:
			e := node(Compare, parts[0].Line, "", parts...)
			e.Names = operators
			return e
		}
		parts = append(parts, p.sum())
	}
}

func (p *parser) sum() *Expr { return p.chain(p.concat, "+", "-") }

func (p *parser) concat() *Expr {
	parts := []*Expr{p.product()}
	for p.take("~") {
		parts = append(parts, p.product())
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return node(Concat, parts[0].Line, "", parts...)
}

func (p *parser) product() *Expr {
	return p.chain(func() *Expr { return p.chain(p.filtered, "**") }, "*", "/", "//", "%")
}

func (p *parser) filtered() *Expr {
	for e := p.unary(); ; {
		switch {
		case p.take("|"):
			e = p.filter(e)
		case p.take("is"):
			e = p.test(e)
		case p.at("("):
			e = p.call(Call, "", e)
		default:
			return e
		}
	}
}

func (p *parser) unary() *Expr {
	if !p.at("-", "+") {
		return p.postfix(p.primary())
	}
	p.descend()
	defer func() { p.nesting-- }()
	t := p.next()
	return node(Unary, t.line, t.text, p.unary())
}

var keywordValues = map[string]py.Value{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) primary() *Expr {
	t := p.peek()
	switch {
	case t.kind == tName:
		if value, ok := keywordValues[p.next().text]; ok {
			return constant(t.line, value)
		}
		return node(Load, t.line, t.text)
	case t.kind == tString:
		var text []byte
		for p.peek().kind == tString {
			text = append(text, p.next().text...)
		}
		return constant(t.line, string(text))
	case t.kind == tNumber:
		return constant(t.line, p.next().value)
	case p.take("("):
		e := p.tuple(p.expression, true)
		p.expect(")")
		return e
	}
	var parts []*Expr
	switch {
	case p.take("["):
		p.list("]", func() { parts = append(parts, p.expression()) })
		return node(List, t.line, "", parts...)
	case p.take("{"):
		p.list("}", func() {
			key := p.expression()
			p.expect(":")
			parts = append(parts, key, p.expression())
		})
		return node(Dict, t.line, "", parts...)
	}
	panic(p.unexpected("an expression"))
}

// list reads items up to a closing bracket, before which a comma may stand.
func (p *parser) list(end string, item func()) {
	for !p.take(end) {
		if item(); !p.at(end) {
			p.expect(",")
		}
	}
}

func (p *parser) postfix(e *Expr) *Expr {
	for {
		switch line := p.peek().line; {
		case p.at("("):
			e = p.call(Call, "", e)
		case p.take("["):
			e = p.subscript(e, line)
		case !p.take("."):
			return e
		case p.peek().kind == tNumber && py.TypeName(p.peek().value) == "int":
			e = node(Item, line, "", e, constant(line, p.next().value))
		default:
			e = node(Attr, line, p.name(), e)
		}
	}
}

func (p *parser) subscript(e *Expr, line int) *Expr {
	bound := func() *Expr {
		if p.at(":", "]", ",") {
			return nil
		}
		return p.expression()
	}
	var keys []*Expr
	for !p.take("]") {
		if keys != nil {
			p.expect(",")
		}
		key := bound()
		if p.take(":") {
			var step *Expr
			stop := bound()
			if p.take(":") {
				step = bound()
			}
			if keys != nil || p.at(",") {
				panic(at(py.Decline("a slice within a tuple"), line))
			}
			p.expect("]")
			return node(Slice, line, "", e, key, stop, step)
		} else if key == nil {
			panic(p.unexpected("an expression"))
		}
		keys = append(keys, key)
	}
	if len(keys) == 1 {
		return node(Item, line, "", e, keys[0])
	}
	return node(Item, line, "", e, node(Tuple, line, "", keys...))
}

// call reads the arguments in brackets, if there are any.
func (p *parser) call(kind ExprKind, name string, subject *Expr) *Expr {
	line, parts := p.peek().line, []*Expr{subject}
	var names []string
	var star, stars *Expr
	if p.take("(") {
		p.list(")", func() {
			switch t := p.peek(); {
			case stars == nil && p.take("**"):
				stars = p.expression()
			case stars == nil && star == nil && p.take("*"):
				star = p.expression()
			case stars == nil && t.kind == tName && p.tokens[1].is("="):
				if p.tokens = p.tokens[2:]; slices.Contains(names, t.text) || len(names) > maxBranches {
					panic(at(py.Decline("the keyword %s, given twice or after too many others,", t.text), t.line))
				}
				names, parts = append(names, t.text), append(parts, p.expression())
			case stars == nil && star == nil && names == nil:
				parts = append(parts, p.expression())
			default:
				panic(syntaxError(t.line, "invalid syntax for function call expression"))
			}
		})
	}
	e := node(kind, line, name, append(parts, star, stars)...)
	e.Names = names
	return e
}

func (p *parser) dottedName() string {
	names := []string{p.name()}
	for p.take(".") {
		names = append(names, p.name())
	}
	return strings.Join(names, ".")
}

// filter reads filters that "|" separates.
func (p *parser) filter(e *Expr) *Expr {
	for more := true; more; more = p.take("|") {
		e = p.call(Filter, p.dottedName(), e)
	}
	return e
}

func (p *parser) test(e *Expr) *Expr {
	line := p.peek().line
	negated := p.take("not")
	name := p.dottedName()
	switch kind := p.peek().kind; {
	case p.at("is"):
		panic(syntaxError(line, "you cannot chain multiple tests with is"))
	case kind == tName && !p.at("else", "or", "and"), kind == tString, kind == tNumber, p.at("[", "{"):
		e = node(Test, line, name, e, p.postfix(p.primary()), nil, nil)
	default:
		e = p.call(Test, name, e)
	}
	if negated {
		return node(Unary, line, "not", e)
	}
	return e
}
