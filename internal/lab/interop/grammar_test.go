//go:build salt

package interop

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
)

//go:embed testdata/templates.grammar
var templateGrammar string

// grammar has the choices of each rule. The file describes its own format.
type grammar map[string][]string

var (
	ruleName   = regexp.MustCompile(`@@|@([a-z]+);?`)
	signsShown = strings.NewReplacer("⏎", "\n", "␍", "\r", "⇥", "\t", "␣", " ", "∅", "")
)

func readGrammar(text string) grammar {
	g := grammar{}
	for _, section := range strings.Split(text, "\n== ")[1:] {
		name, body, _ := strings.Cut(strings.TrimSpace(section), "\n")
		for choice := range strings.SplitSeq(strings.ReplaceAll(body, "\n", " ¦ "), " ¦ ") {
			g[name] = append(g[name], signsShown.Replace(choice))
		}
	}
	return g
}

func (g grammar) expand(d dice, rule string, depth int) string {
	if len(rule) == 1 && d.oneIn(30) {
		rule = d.of("x", "u", "o", "m")
	}
	choices := g[rule]
	if choices == nil {
		panic("the grammar has no rule " + rule)
	}
	if depth <= 0 {
		if leaves := slices.DeleteFunc(slices.Clone(choices), ruleName.MatchString); len(leaves) > 0 {
			choices = leaves
		}
	}
	return ruleName.ReplaceAllStringFunc(d.of(choices...), func(name string) string {
		if name == "@@" {
			return "@"
		}
		return g.expand(d, strings.Trim(name, "@;"), depth-1-d.IntN(2))
	})
}
