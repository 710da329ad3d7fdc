package syntax

import (
	"slices"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

// statement reads what is within a tag, and all that belongs to it. It is one of those that a tag among ends would close.
func (p *parser) statement(ends []string) []*Stmt {
	s := &Stmt{Line: p.peek().line}
	switch tag := p.expectKind(tName, "the name of a tag"); tag {
	case "if":
		p.ifStatement(s)
	case "for":
		p.forStatement(s)
	case "set":
		p.setStatement(s)
	case "with":
		p.withStatement(s)
	case "do":
		s.Kind, s.Expr = Do, p.tuple(p.expression, false)
	case "break":
		s.Kind = Break
	case "continue":
		s.Kind = Continue
	case "macro", "call":
		p.macroStatement(s, tag)
	case "filter":
		s.Kind, s.Expr = FilterBlock, p.filter(nil)
		s.Body, _ = p.inner("endfilter")
	case "autoescape":
		s.Kind, s.Expr = Autoescape, p.expression()
		s.Body, _ = p.inner("endautoescape")
	case "block":
		p.blockStatement(s)
	case "extends":
		s.Kind, s.Expr = Extends, p.expression()
	case "include":
		s.Kind, s.Expr, s.IgnoreMissing, s.WithContext = Include, p.expression(), p.take("ignore", "missing"), true
		p.context(s)
	case "import":
		p.importStatement(s)
	case "from":
		p.fromStatement(s)
	case "print":
		var prints []*Stmt
		p.separated(func() { prints = append(prints, &Stmt{Kind: Print, Line: s.Line, Expr: p.expression()}) })
		return prints
	case "import_yaml", "import_json", "import_text", "load_yaml", "load_json", "load_text", "profile":
		return p.saltStatement(s, tag)
	default:
		if ends != nil {
			panic(syntaxError(s.Line, "unknown tag %q, where %q is expected", tag, ends[len(ends)-1]))
		}
		panic(syntaxError(s.Line, "unknown tag %q", tag))
	}
	return []*Stmt{s}
}

// separated reads items, with commas between them, to the end of the tag.
func (p *parser) separated(item func()) {
	for first := true; p.peek().kind != tBlockEnd; first = false {
		if !first {
			p.expect(",")
		}
		item()
	}
}

// target reads what is assigned to. Only with attrs may that be an attribute of a namespace.
func (p *parser) target(kind ExprKind, attrs bool, ends ...string) *Expr {
	e := p.tuple(func() *Expr {
		isName := p.peek().kind == tName
		e := p.primary()
		if attrs && isName && e.Kind == Load && p.take(".") {
			return node(StoreAttr, e.Line, p.name(), e)
		}
		return e
	}, false, ends...)
	makeTarget(e, kind)
	return e
}

func makeTarget(e *Expr, kind ExprKind) {
	switch e.Kind {
	case Load:
		e.Kind = kind
	case Tuple:
		for _, part := range e.Parts {
			makeTarget(part, kind)
		}
	case StoreAttr:
	default:
		panic(syntaxError(e.Line, "cannot assign to this expression"))
	}
}

func (p *parser) variable() string {
	if _, ok := keywordValues[p.peek().text]; ok {
		panic(p.unexpected("a name"))
	}
	return p.name()
}

func (p *parser) ifStatement(s *Stmt) {
	s.Kind = If
	end := "elif"
	for end == "elif" {
		branch := &Stmt{Kind: Branch, Line: p.peek().line, Expr: p.tuple(p.or, false)}
		branch.Body, end = p.inner("elif", "else", "endif")
		if s.Body = append(s.Body, branch); len(s.Body) > maxBranches {
			panic(at(py.Decline("an if with more than %d branches", maxBranches), s.Line))
		}
	}
	if end == "else" {
		s.Else, _ = p.inner("endif")
	}
}

func (p *parser) forStatement(s *Stmt) {
	s.Kind, s.Targets = For, []*Expr{p.target(Store, false, "in")}
	p.expect("in")
	if s.Expr = p.tuple(p.or, false, "recursive"); p.take("if") {
		s.Test = p.expression()
	}
	s.Recursive = p.take("recursive")
	var end string
	if s.Body, end = p.inner("else", "endfor"); end == "else" {
		s.Else, _ = p.inner("endfor")
	}
}

func (p *parser) setStatement(s *Stmt) {
	if s.Targets = []*Expr{p.target(Store, true)}; p.take("=") {
		s.Kind, s.Values = Set, []*Expr{p.tuple(p.expression, false)}
		return
	}
	if s.Kind = SetBlock; p.take("|") {
		s.Expr = p.filter(nil)
	}
	s.Body, _ = p.inner("endset")
}

func (p *parser) withStatement(s *Stmt) {
	s.Kind = With
	p.separated(func() {
		s.Targets = append(s.Targets, p.target(Param, false))
		p.expect("=")
		s.Values = append(s.Values, p.expression())
	})
	s.Body, _ = p.inner("endwith")
}

func (p *parser) macroStatement(s *Stmt, tag string) {
	if s.Kind = CallBlock; tag == "macro" {
		s.Kind, s.Name = Macro, p.variable()
	}
	if s.Kind == Macro || p.at("(") {
		p.parameters(s)
	}
	if s.Kind == CallBlock {
		if s.Expr = p.expression(); s.Expr.Kind != Call {
			panic(syntaxError(s.Line, "expected a call"))
		}
	}
	s.Body, _ = p.inner("end" + tag)
}

func (p *parser) parameters(s *Stmt) {
	seen := map[string]bool{}
	for p.expect("("); !p.take(")"); {
		if s.Targets != nil {
			p.expect(",")
		}
		name := p.variable()
		if s.Targets = append(s.Targets, node(Param, s.Line, name)); seen[name] {
			panic(syntaxError(s.Line, "duplicate argument %q", name))
		}
		if seen[name] = true; p.take("=") {
			s.Values = append(s.Values, p.expression())
		} else if s.Values != nil {
			panic(syntaxError(s.Line, "non-default argument follows default argument"))
		}
	}
}

func (p *parser) blockStatement(s *Stmt) {
	s.Kind, s.Name, s.Scoped, s.Required = Block, p.name(), p.take("scoped"), p.take("required")
	s.Body, _ = p.inner("endblock")
	if s.Required && slices.ContainsFunc(s.Body, func(s *Stmt) bool { return s.Kind != Text || strings.TrimFunc(s.Name, py.IsSpace) != "" }) {
		panic(syntaxError(s.Line, "required blocks can only contain comments or whitespace"))
	}
	p.take(s.Name)
}

func (p *parser) context(s *Stmt) bool {
	with := p.take("with", "context")
	if !with && !p.take("without", "context") {
		return false
	}
	s.WithContext = with
	return true
}

func (p *parser) importStatement(s *Stmt) {
	s.Kind, s.Expr = Import, p.expression()
	p.expect("as")
	s.Name = p.variable()
	p.context(s)
}

func (p *parser) fromStatement(s *Stmt) {
	s.Kind, s.Expr = From, p.expression()
	p.expect("import")
	for more := true; more && !p.context(s); more = !p.context(s) && p.take(",") {
		name := p.variable()
		if name[0] == '_' {
			panic(syntaxError(s.Line, "names starting with an underline can not be imported"))
		}
		alias := name
		if p.take("as") {
			alias = p.variable()
		}
		s.Imports = append(s.Imports, name, alias)
	}
}

// saltStatement writes one of Salt's tags in terms of Jinja's own, as Salt does.
func (p *parser) saltStatement(s *Stmt, tag string) []*Stmt {
	verb, format, _ := strings.Cut(tag, "_")
	assign := func(target, source *Expr) *Stmt {
		return &Stmt{Kind: Set, Line: s.Line, Targets: []*Expr{target}, Values: []*Expr{node(Filter, s.Line, "load_"+format, source, nil, nil)}}
	}
	if verb == "import" {
		p.importStatement(s)
		// Salt evaluates the name once more, for its log.
		return []*Stmt{{Kind: Do, Line: s.Line, Expr: s.Expr}, s, assign(node(Store, s.Line, s.Name), node(Load, s.Line, s.Name))}
	}
	if p.expect("as"); verb == "profile" {
		s.Kind, s.Expr = Do, p.expression()
		body, _ := p.inner("endprofile")
		return append([]*Stmt{s}, body...)
	}
	p.loads++
	target := p.target(Store, false)
	s.Kind, s.Name = Macro, "_load "+strconv.Itoa(p.loads)
	s.Body, _ = p.inner("endload")
	return []*Stmt{s, assign(target, node(Call, s.Line, "", node(Load, s.Line, s.Name), nil, nil))}
}
