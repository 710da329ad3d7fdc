package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

// RequestFlags adds the salt command's flags for a target, for arguments, and for [Command.Show]. The function that it returns reads
// the Args, which are a target, a function and its arguments. With a target alone it returns that beside an [ErrUsage].
func (c *Command) RequestFlags() func() (job.Request, error) {
	var tgt target.Target
	for _, kind := range [][2]string{{"list", "L"}, {"pcre", "E"}, {"grain", "G"}, {"grain-pcre", "P"}, {"pillar", "I"},
		{"pillar-pcre", "J"}, {"ipcidr", "S"}, {"compound", "C"}, {"nodegroup", "N"}} {
		c.BoolFuncP(kind[0], kind[1], "read the target as "+kind[0]+", not as a glob", func(string) error {
			if tgt.Type != "" {
				return errors.New("the target has a type already")
			}
			tgt.Type = target.Type(strings.ReplaceAll(kind[0], "-", "_"))
			return nil
		})
	}
	c.StringVar(&tgt.Delimiter, "delimiter", "", "separates the keys of a grain or pillar target")
	separator := c.String("args-separator", ",", "separates the arguments of several functions")
	timeout := c.Float64P("timeout", "t", 0, "`seconds` until a quiet minion is asked whether it still works")
	c.WordFlags()
	c.BoolVarP(&c.look.static, "static", "s", false, "print all results at the end; as JSON, in one object")
	c.BoolVarP(&c.look.verbose, "verbose", "v", false, "print the jid, and name the minions in the summary")
	c.BoolVar(&c.look.showJID, "show-jid", false, "print the jid")
	c.BoolVar(&c.look.summary, "summary", false, "print how many minions have returned")
	return func() (job.Request, error) {
		r := job.Request{Target: tgt, Timeout: time.Duration(*timeout * float64(time.Second))}
		if r.Target.Expr = c.Arg(0); tgt.Type == target.TypeList {
			r.Target = target.List(splitList(c.Arg(0))...)
		}
		switch {
		case c.NArg() < 2:
			return r, Usagef("give a target and a function, such as '*' test.ping (see --help)")
		case *separator == "":
			return r, Usagef("--args-separator is empty")
		case *timeout < 0:
			return r, Usagef("--timeout is negative")
		}
		if err := c.parseCalls(&r, strings.Split(c.Arg(1), ","), c.Args()[2:], *separator); err != nil {
			return r, Usagef("%v", err)
		}
		return r, nil
	}
}

// Preview returns the minions that the master expects to match a target, sorted, and sends them nothing. For a target
// of ids alone it lists the keys; any other needs the runner cache.grains.
func (c *Command) Preview(ctx context.Context, t target.Target) ([]string, error) {
	if t.Type == "" || t.Type == target.TypeGlob || t.Type == target.TypeList || t.Type == target.TypePCRE {
		matcher, err := target.Compile(t, nil)
		if err != nil {
			return nil, Usagef("%v", err)
		}
		keys, err := c.Client.ListKeys(ctx)
		slices.Sort(keys.Accepted)
		return slices.DeleteFunc(keys.Accepted, func(id string) bool { return !matcher.Match(target.Minion{ID: id}) }), err
	} else if t.Delimiter != "" && t.Delimiter != target.DefaultDelimiter {
		return nil, Usagef("a preview takes no --delimiter")
	}
	r, err := c.Client.Runner(ctx, job.Command{Fun: "cache.grains", Kwargs: map[string]any{"tgt": t.Expr, "tgt_type": string(t.Type)}})
	if err != nil {
		return nil, err
	}
	var grains map[string]payload.Raw
	err = r.Value.Decode(&grains)
	return slices.Sorted(maps.Keys(grains)), err
}
