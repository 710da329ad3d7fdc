package target

import (
	"errors"
	"fmt"
	"slices"

	"github.com/saltwire/saltwire/internal/lazy"
)

// maxDepth bounds nested parentheses and nodegroups.
const maxDepth = 100

// typedWord is a letter, a delimiter where that type has one, "@" and an expression.
var typedWord = lazy.Regexp(`^(?:([GPIJ])(.)?|([LSERTM]))@(.+)$`)

var typeOfLetter = map[string]Type{
	"G": TypeGrain, "P": TypeGrainPCRE, "I": TypePillar, "J": TypePillarPCRE,
	"L": TypeList, "S": TypeIPCIDR, "E": TypePCRE,
}

func isOperator(word string) bool {
	return word == "and" || word == "or" || word == "not" || word == "(" || word == ")"
}

// parser reads the words of a compound target by recursive descent.
type parser struct {
	*compiler
	words []string
	depth int
}

func (c *compiler) compound(t Target) (term, error) {
	x := expansion{groups: c.groups}
	words, err := x.target(t)
	if err != nil {
		return nil, err
	}
	p := parser{compiler: c, words: words}
	root, err := p.or()
	if err == nil && len(p.words) > 0 {
		err = fmt.Errorf(`expected "and" or "or" before %.200q`, p.words[0])
	}
	if err != nil && x.unknown != "" {
		err = unknownGroup(x.unknown)
	}
	return root, err
}

func (p *parser) at(word string) bool { return len(p.words) > 0 && p.words[0] == word }

func (p *parser) take(word string) bool {
	if !p.at(word) {
		return false
	}
	p.words = p.words[1:]
	return true
}

func (p *parser) or() (term, error) {
	var terms anyOf
	for more := true; more; more = p.take("or") {
		t, err := p.and()
		if err != nil {
			return nil, err
		}
		terms = append(terms, t)
	}
	if terms = joinIDs(terms, false); len(terms) == 1 {
		return terms[0], nil
	}
	return terms, nil
}

// joinIDs makes one list of the ids among terms, or of the negated ones. A target that names
// thousands of ids then costs each minion one look-up, not a comparison with each of them.
func joinIDs(terms []term, negated bool) []term {
	joined := new(ids)
	terms = slices.DeleteFunc(terms, func(t term) bool {
		n, isNot := t.(not)
		if isNot {
			t = n.term
		}
		list, isList := t.(*ids)
		if isList = isList && isNot == negated; isList {
			joined.list = append(joined.list, list.list...)
		}
		return isList
	})
	switch {
	case len(joined.list) == 0 && len(terms) > 0:
		return terms
	case negated:
		return slices.Insert(terms, 0, term(not{joined}))
	}
	return slices.Insert(terms, 0, term(joined))
}

func (p *parser) and() (term, error) {
	var terms allOf
	// "a not b" means "a and not b".
	for more := true; more; more = p.take("and") || p.at("not") {
		negated := p.take("not")
		t, err := p.operand(negated)
		if err != nil {
			return nil, err
		}
		if negated {
			t = not{t}
		}
		terms = append(terms, t)
	}
	if terms = joinIDs(terms, true); len(terms) == 1 {
		return terms[0], nil
	}
	return terms, nil
}

func (p *parser) operand(negated bool) (term, error) {
	if p.take("(") {
		if p.depth++; p.depth > maxDepth {
			return nil, fmt.Errorf("parentheses nest deeper than %d", maxDepth)
		}
		t, err := p.or()
		if p.depth--; err == nil && !p.take(")") {
			err = errors.New(`expected "and", "or" or ")", each as a word of its own`)
		}
		return t, err
	}
	if len(p.words) == 0 {
		return nil, errors.New("expected a term at the end")
	}
	word := p.words[0]
	if isOperator(word) {
		return nil, fmt.Errorf("expected a term before %q", word)
	}
	p.words = p.words[1:]
	return p.word(word, negated)
}

func (p *parser) word(word string, negated bool) (term, error) {
	m := typedWord().FindStringSubmatch(word)
	if m == nil {
		return p.term(Glob(word))
	}
	letter, delimiter, expr := m[1]+m[3], m[2], m[4]
	switch {
	case letter == "R":
		return nil, errors.New("range targets (R@) are not supported")
	case letter == "T": // A resource, of which there are none here.
		return newIDs(nil), nil
	case letter == "M": // The minion that manages resources.
		return newIDs([]string{expr}), nil
	case letter == "L" && negated: // Ids that are left out are not missing.
		return newIDs(splitIDs(expr)), nil
	case letter == "S": // A bad network fails only its own term.
		if _, err := parseNetwork(expr); err != nil {
			return badTerm{fmt.Errorf("%.200q: %w", word, err)}, nil
		}
	}
	return p.term(Target{Type: typeOfLetter[letter], Expr: expr, Delimiter: delimiter})
}
