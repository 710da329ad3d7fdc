package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// plainWord is what a shell does not act on. It puts a completion into the line as it is, and minions choose their ids.
var plainWord = regexp.MustCompile(`^[\w.@+][\w.@+-]*$`)

func (c *Command) printCompletion(shell string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
	script := fmt.Sprintf("complete -o default -C %s %s\n", quote(quote(program)), quote(c.Name()))
	switch shell {
	case "bash":
	case "zsh":
		script = "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }\nautoload -Uz bashcompinit && bashcompinit\n" + script
	default:
		return Usagef("--completion takes bash or zsh")
	}
	_, err = fmt.Print(script)
	return err
}

// shellWords splits a line at spaces outside quotes. The last word is the one that is being typed, and may be empty.
func shellWords(line string) []string {
	var words []string
	var word strings.Builder
	var quote rune
	escaped := false
	for _, r := range line {
		switch {
		case escaped:
			escaped = false
			word.WriteRune(r)
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			quote = r
		case quote == 0 && r == '\\':
			escaped = true
		case quote != 0 || r != ' ':
			word.WriteRune(r)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	return append(words, word.String())
}

// complete prints what may come at the cursor. It says nothing of errors, which would garble the line.
func (c *Command) complete(ctx context.Context, line string) {
	if point, err := strconv.Atoi(os.Getenv("COMP_POINT")); err == nil && point >= 0 && point < len([]rune(line)) {
		line = string([]rune(line)[:point])
	}
	words := shellWords(line)
	if len(words) < 2 {
		return
	}
	typed, before, waiting := words[len(words)-1], words[1:len(words)-1], ""
	if name, value, ok := strings.Cut(typed, "="); ok && strings.HasPrefix(name, "--") {
		typed, before = value, append(before, name)
	}
	var missing *pflag.ValueRequiredError
	if err := c.Parse(before); errors.As(err, &missing) {
		waiting = missing.GetFlag().Name
	} else if err != nil {
		return
	}
	offers, known := map[string][]string{
		"out": strings.Fields("nested highstate json yaml txt table raw quiet"), "state-output": strings.Fields("full terse mixed changes"),
		"state-verbose": {"True", "False"}, "completion": {"bash", "zsh"},
	}[waiting]
	if waiting == "" && strings.HasPrefix(typed, "-") {
		c.VisitAll(func(f *pflag.Flag) { offers = append(offers, "--"+f.Name) })
	} else if !known && c.Complete != nil {
		offers = c.askMaster(ctx, waiting)
	}
	slices.Sort(offers)
	for _, offer := range slices.Compact(offers) {
		if strings.HasPrefix(offer, typed) {
			fmt.Println(offer)
		}
	}
}

func (c *Command) askMaster(ctx context.Context, waiting string) []string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	c.reach.settle(c.FlagSet)
	options, err := c.reach.options()
	if err != nil {
		return nil
	}
	disconnect, err := c.connect(ctx, options, false)
	if err != nil {
		return nil
	}
	defer disconnect()
	return slices.DeleteFunc(c.Complete(ctx, waiting), func(word string) bool { return !plainWord.MatchString(word) })
}
