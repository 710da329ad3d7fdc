package target

import (
	"fmt"
	"slices"
	"strings"
)

// maxWords bounds a compound target once its nodegroups are written out.
const maxWords = 1 << 18

// Nodegroups maps the name of each group to its words: a compound target, or
// plain ids. Split a definition that is one string with strings.Fields.
type Nodegroups map[string][]string

// Expand replaces nodegroups by their words, as Salt's client does before it
// publishes: minions do not know the groups. Other targets stay as they are.
func (t Target) Expand(groups Nodegroups) (Target, error) {
	if t.Type != TypeCompound && t.Type != TypeNodegroup {
		return t, nil
	}
	x := expansion{groups: groups}
	words, err := x.target(t)
	if err == nil && x.unknown != "" {
		err = unknownGroup(x.unknown)
	}
	if err != nil {
		return Target{}, err
	}
	return Target{Type: TypeCompound, Expr: strings.Join(words, " "), Delimiter: t.Delimiter}, nil
}

func unknownGroup(name string) error {
	return fmt.Errorf("nodegroup %.200q is not defined in the master's nodegroups option", name)
}

// expansion writes out the nodegroups of one target.
type expansion struct {
	groups  Nodegroups
	open    []string // groups being written, outermost first
	unknown string   // a group that the target itself names and that does not exist
	count   int
}

func (x *expansion) target(t Target) ([]string, error) {
	words := t.Words
	switch {
	case t.Type == TypeNodegroup:
		words = []string{"N@" + t.String()}
	case words == nil:
		words = strings.Fields(t.Expr)
	}
	words, _, err := x.words(words)
	return words, err
}

func (x *expansion) words(in []string) (out []string, nested bool, err error) {
	if x.count += len(in); x.count > maxWords || len(x.open) > maxDepth {
		return nil, false, fmt.Errorf("target has more than %d words, or nodegroups nest deeper than %d", maxWords, maxDepth)
	}
	for _, word := range in {
		name, ok := strings.CutPrefix(word, "N@")
		if !ok || name == "" {
			out = append(out, word)
			continue
		}
		group, err := x.group(name)
		if err != nil {
			return nil, false, err
		}
		out, nested = append(out, group...), true
	}
	return out, nested, nil
}

// group follows Salt in giving no words for an unknown or circular name, and no
// parentheses to a group that the target itself names, unless it names another.
func (x *expansion) group(name string) ([]string, error) {
	definition, ok := x.groups[name]
	if !ok && len(x.open) == 0 {
		x.unknown = name
	}
	if !ok || slices.Contains(x.open, name) {
		return nil, nil
	}
	x.open = append(x.open, name)
	words, nested, err := x.words(definition)
	x.open = x.open[:len(x.open)-1]
	switch {
	case err != nil:
		return nil, err
	case !slices.ContainsFunc(definition, isCompoundWord):
		ids := strings.Join(definition, ",")
		if strings.ContainsAny(ids, `([{\?}])`) {
			return []string{"E@" + ids}, nil
		}
		return []string{"L@" + ids}, nil
	case len(words) > 0 && (nested || len(x.open) > 0):
		return slices.Concat([]string{"("}, words, []string{")"}), nil
	}
	return words, nil
}

func isCompoundWord(word string) bool {
	return isOperator(word) || strings.Contains(word, "*") ||
		len(word) > 1 && word[1] == '@' && 'A' <= word[0] && word[0] <= 'Z'
}
