package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// WordFlags adds the flag --no-parse, for [Command.Words].
func (c *Command) WordFlags() {
	c.StringSliceVar(&c.noParse, "no-parse", nil, "the `names` of arguments whose values stay text, and are not read as YAML")
}

// Words is [job.ParseWords] that honours --no-parse.
func (c *Command) Words(words []string) (args []any, kwargs payload.Map) {
	args, kwargs = job.ParseWords(words)
	for _, word := range words {
		if name, _, ok := job.SplitKeyword(word); ok && slices.Contains(c.noParse, name) {
			kwargs.Set(name, strings.TrimSuffix(word[len(name)+1:], "\n"))
		}
	}
	return args, kwargs
}

// splitList reads a list of ids. Where there are commas, Salt drops the spaces.
func splitList(list string) []string {
	if !strings.Contains(list, ",") {
		return strings.Fields(list)
	}
	return strings.FieldsFunc(strings.ReplaceAll(list, " ", ""), func(r rune) bool { return r == ',' })
}

// parseCalls reads one function with its words, or several, as in "f1,f2 a , b".
func (c *Command) parseCalls(r *job.Request, funs, words []string, separator string) error {
	if len(funs) == 1 {
		r.Fun = funs[0]
		r.Args, r.Kwargs = c.Words(words)
		return nil
	}
	groups := group(words, separator, false)
	if len(groups) != len(funs) {
		groups = group(words, separator, true)
	}
	if len(groups) != len(funs) {
		return fmt.Errorf("%d functions need as many groups of arguments, with %q between them, and there are %d", len(funs), separator, len(groups))
	}
	for i, fun := range funs {
		args, kwargs := c.Words(groups[i])
		call, err := job.NewCall(fun, args, kwargs)
		if err != nil {
			return err
		}
		r.Calls = append(r.Calls, call)
	}
	return nil
}

// group cuts at the separators that stand alone. Unless those are just enough, Salt cuts within words too.
func group(words []string, separator string, within bool) [][]string {
	groups := [][]string{nil}
	for _, word := range words {
		parts := []string{word}
		if word == separator || within {
			parts = strings.Split(word, separator)
		}
		for i, part := range parts {
			if i > 0 {
				groups = append(groups, nil)
			}
			if last := len(groups) - 1; part != "" || len(parts) == 1 {
				groups[last] = append(groups[last], part)
			}
		}
	}
	return groups
}
