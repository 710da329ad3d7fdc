package target

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/saltwire/saltwire/internal/match"
)

// Compile prepares a target for a master or a top file. Salt matches nobody
// with a target that Compile refuses.
func Compile(t Target, groups Nodegroups) (*Matcher, error) {
	return (&compiler{groups: groups}).compile(t)
}

// CompilePublished prepares the target of a job as a minion reads it. It refuses
// the nodegroup type, and ignores Delimiter for pillar_pcre and pillar_exact.
func CompilePublished(t Target, groups Nodegroups) (*Matcher, error) {
	if t.Type == TypeNodegroup {
		return nil, fmt.Errorf("nodegroup target %.200q must be expanded before it is published", t)
	}
	if t.Type == TypePillarPCRE || t.Type == TypePillarExact {
		t.Delimiter = ""
	}
	return Compile(t, groups)
}

// CompileExact prepares a target that a minion chose, as in a query of the
// mine. Pillar values must be given whole, so that patterns cannot be used to
// guess them, and a minion without cached data never matches an address.
func CompileExact(t Target, groups Nodegroups) (*Matcher, error) {
	return (&compiler{groups: groups, exact: true}).compile(t)
}

type compiler struct {
	groups    Nodegroups
	exact     bool
	listed    []string
	needsData bool
	guesses   bool
}

func (c *compiler) compile(t Target) (*Matcher, error) {
	root, err := c.term(t)
	if err != nil {
		return nil, fmt.Errorf("%.40s target %.200q: %w", cmp.Or(t.Type, TypeGlob), t, err)
	}
	return &Matcher{root: root, listed: c.listed, needsData: c.needsData, guesses: c.guesses}, nil
}

func (c *compiler) term(t Target) (term, error) {
	switch {
	case t.Type == TypeCompound, t.Type == TypeNodegroup:
		return c.compound(t)
	case t.Type == TypeList:
		list := t.Words
		if list == nil {
			list = splitIDs(t.Expr)
		}
		c.listed = append(c.listed, list...)
		return newIDs(list), nil
	case t.Words != nil:
		return nil, errors.New("this type takes one string, not a list")
	}
	switch t.Type {
	case "", TypeGlob:
		if match.IsLiteral(t.Expr) {
			return newIDs([]string{t.Expr}), nil
		}
		return idGlob(t.Expr), nil
	case TypePCRE:
		re, err := match.CompileRegexp(t.Expr)
		return idRegexp{re}, err
	case TypeIPCIDR:
		c.needsData = true
		network, err := parseNetwork(t.Expr)
		return address{network: network, expectUncached: !c.exact}, err
	case TypeGrain, TypeGrainPCRE, TypePillar, TypePillarPCRE, TypePillarExact:
		c.needsData = true
		c.guesses = c.guesses || t.Type == TypePillarPCRE || t.Type == TypePillar && !match.IsLiteral(t.Expr)
		return newDataTerm(t, c.exact)
	default:
		return nil, errors.New("unknown target type")
	}
}

func splitIDs(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}
