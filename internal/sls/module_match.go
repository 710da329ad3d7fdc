package sls

import (
	"strings"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/job/target"
)

// Match reports whether a target of a top file selects the minion. Its error is
// [Unsupported] if only Salt can tell, and otherwise says why the target cannot be judged.
func (s *Session) Match(t target.Target) (matched bool, err error) {
	if declined := py.Try(func() { matched, err = s.match(t, s.minion.ID) }); declined != nil {
		return false, declined
	}
	return matched, err
}

func (s *Session) match(t target.Target, id string) (bool, error) {
	if s.minion.Site != nil {
		for key, cause := range s.minion.Site.causes {
			if key[0] == "matchers" {
				panic(py.Decline("matching with %s", cause))
			}
		}
	}
	if _, defined := s.groups[t.Expr]; t.Type == target.TypeNodegroup && !defined {
		return false, nil // to Salt such a group has no members, though it is a fault within a compound target
	}
	matcher, err := s.matcher(t)
	if err != nil {
		panic(py.Decline("the target %.200q (%w)", t, err))
	}
	subject := target.Minion{ID: id, Grains: s.minion.Grains, Pillar: s.minion.Pillar}
	if matcher.NeedsData() {
		if s.grains.check(); readsPillar(t) {
			if s.pillar.check(); s.minion.MakingPillar && s.Pillar().Len() > 0 {
				panic(py.Decline("matching on a pillar that is still being made"))
			}
		}
	}
	return matcher.Judge(subject, target.Gaps{})
}

// readsPillar errs towards yes.
func readsPillar(t target.Target) bool {
	return strings.HasPrefix(string(t.Type), "pillar") || t.Type == target.TypeNodegroup ||
		t.Type == target.TypeCompound && strings.ContainsAny(t.String(), "IJN")
}

// matchAs is one of the functions of the module match. The option is its second argument.
func (s *Session) matchAs(kind string, expr, option py.Value) bool {
	t, id := target.Target{Type: target.Type(kind)}, s.minion.ID
	items, isList := py.AsItems(expr)
	if text, ok := expr.(string); ok && (kind != "list" || !strings.Contains(id, ",")) {
		t.Expr = text
	} else if !isList || kind != "list" {
		panic(py.Decline("match.%s of a %s", kind, py.TypeName(expr)))
	}
	switch text, ok := option.(string); {
	case option == nil:
	case !ok || text == "" || kind == "ipcidr" || strings.Contains(text, ","):
		panic(py.Decline("match.%s with %s", kind, py.Repr(option)))
	case strings.HasPrefix(kind, "grain") || strings.HasPrefix(kind, "pillar"):
		t.Delimiter = text
	default:
		id = text
	}
	if isList {
		return py.NewBag(items).Has(id)
	}
	matched, err := s.match(t, id)
	if err != nil {
		panic(py.Decline("the target %.200q (%w)", t, err)) // Salt logs it, and goes on with false
	}
	return matched
}

func matchFunction(name string) function {
	as := func(s *Session, p []py.Value) py.Value { return s.matchAs(name, p[0], append(p, nil)[1]) }
	switch name {
	case "glob", "list", "pcre", "compound":
		return taking(as, "tgt", py.Required, "minion_id", nil)
	case "grain", "grain_pcre", "pillar", "pillar_pcre":
		return taking(func(s *Session, p []py.Value) py.Value { return s.matchAs(name, p[0], orElse(p[1], false)) }, "tgt", py.Required, "delimiter", ":")
	case "ipcidr":
		return taking(as, "tgt", py.Required)
	case "filter_by":
		return taking(matchFilterBy, "lookup", py.Required, "tgt_type", "compound", "minion_id", nil, "merge", nil, "merge_lists", false, "default", "default")
	case "search_by":
		return taking(searchBy, "lookup", py.Required, "tgt_type", "compound", "minion_id", nil)
	}
	return nil
}

// matchBy is matchAs as filter_by and search_by call it, by the name of the function in Python.
func (s *Session) matchBy(kind, expr, id py.Value) bool {
	name := py.NeedText(kind)
	if name == "list" || strings.HasSuffix(name, "_by") || matchFunction(strings.Replace(name, "list_", "list", 1)) == nil {
		panic(py.Decline("matching by %q", name))
	} else if !py.Truthy(id) {
		id = nil
	}
	return s.matchAs(strings.TrimSuffix(name, "_"), expr, id)
}

func matchFilterBy(s *Session, p []py.Value) py.Value {
	table, merge := needTable(p[0]), p[3]
	for expr, value := range table.All() {
		switch {
		case !s.matchBy(p[1], expr, p[2]):
			continue
		case !py.Truthy(merge):
			return value
		case value == nil:
			return py.NeedDict(merge)
		}
		return update(value, deepCopy(s, py.NeedDict(merge)), lazyFlag(p[4]))
	}
	return table.Get(p[5])
}

func searchBy(s *Session, p []py.Value) py.Value {
	found := py.NewList()
	for key, targets := range needTable(p[0]).All() {
		for expr := range py.Each(targets) {
			if s.matchBy(p[1], expr, p[2]) {
				found.Items = append(found.Items, key)
			}
		}
	}
	if found.Items == nil {
		return nil
	}
	return found
}
