package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/output"
	"github.com/saltwire/saltwire/payload"
)

// look is how results are shown.
type look struct {
	file                                      string
	appends, noColor, forceColor, onlyChanges bool
	static, verbose, summary, showJID         bool
}

func (l *look) define(flags *pflag.FlagSet, p *output.Printer) {
	flags.Func("out", "the `format`: nested, highstate, json, yaml, txt, table, raw or quiet", p.Format.Set)
	flags.StringVar(&l.file, "out-file", "", "write the results to this `file`")
	flags.BoolVar(&l.appends, "out-file-append", false, "keep what that file has")
	flags.BoolVar(&l.noColor, "no-color", false, "use no colours, even on a terminal")
	flags.BoolVar(&l.forceColor, "force-color", false, "use colours, even without a terminal")
	flags.Func("state-output", "the `detail` of states: full, terse, mixed or changes", p.Detail.Set)
	flags.Func("state-verbose", "whether to show the states without a change: `True` or False", func(text string) error {
		shown, err := strconv.ParseBool(text)
		p.HideClean = !shown
		return err
	})
	flags.BoolVar(&l.onlyChanges, "output-diff", false, "the same as --state-verbose=False")
}

func (l *look) open(p *output.Printer) (closeFile func() error, _ error) {
	p.W, p.HideClean = os.Stdout, p.HideClean || l.onlyChanges
	p.Color = l.forceColor || !l.noColor && l.file == "" && os.Getenv("NO_COLOR") == "" && term.IsTerminal(int(os.Stdout.Fd()))
	if l.file == "" {
		return func() error { return nil }, nil
	}
	flag := os.O_TRUNC
	if l.appends {
		flag = os.O_APPEND
	}
	file, err := os.OpenFile(l.file, os.O_WRONLY|os.O_CREATE|flag, 0o600) // results may hold secrets
	if err != nil {
		return nil, err
	}
	p.W = file
	return file.Close, nil
}

// count has the minions of a run, by outcome.
type count struct {
	all                        int
	failed, silent, unfinished []string
}

// Show prints a run's results as they arrive, with a progress bar on a terminal. Its error lists the minions that did not succeed.
// If ctx ends, it says which minions are still at work, and how to look their job up.
func (c *Command) Show(ctx context.Context, run *client.Run) error {
	if heading := "Executing job with jid " + output.Escape(run.JID); c.look.verbose && run.JID != "" {
		fmt.Printf("%s\n%s\n\n", heading, strings.Repeat("-", len(heading)))
	} else if c.look.showJID && run.JID != "" {
		fmt.Println("jid:", output.Escape(run.JID))
	}
	c.Printer.JID = run.JID
	bar := progressbar.NewOptions(max(len(run.Minions)+len(run.Missing), 1), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd())) && len(run.Minions) > 1),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true))
	var held []client.Result[payload.Raw]
	var n count
	var problems error
	for r, err := range client.Results[payload.Raw](ctx, run) {
		_ = bar.Clear()
		switch {
		case err != nil:
			problems = err
			continue
		case r.Value == nil && ctx.Err() != nil && errors.Is(r.Err, context.Cause(ctx)):
			n.unfinished = append(n.unfinished, r.Minion)
			continue
		case r.Value == nil:
			n.silent = append(n.silent, r.Minion)
		case r.Err != nil:
			n.failed = append(n.failed, r.Minion)
		}
		if n.all++; c.look.static {
			held = append(held, r)
		} else if err := c.Printer.Print(r); err != nil {
			return err
		}
		_ = bar.Add(1) // syndics can bring more minions than it counts to
	}
	_ = bar.Clear()
	if ctx.Err() != nil && run.JID != "" && problems != nil {
		problems = fmt.Errorf("the job goes on; for its results, run the runner: jobs.lookup_jid %s", run.JID)
	}
	if c.look.static {
		slices.SortFunc(held, func(a, b client.Result[payload.Raw]) int { return cmp.Compare(a.Minion, b.Minion) })
		problems = errors.Join(problems, c.Printer.Print(held...))
	}
	if c.look.summary && !c.Changed("out") && ctx.Err() == nil { // it would spoil what a program reads
		n.print(c.look.verbose)
	}
	return errors.Join(list("failed", n.failed), list("did not return", n.silent), list("still at work", n.unfinished), problems)
}

func (n count) print(names bool) {
	rule := strings.Repeat("-", 43)
	fmt.Printf("\n\n%s\nSummary\n%[1]s\n# of minions targeted: %d\n# of minions returned: %d\n", rule, n.all, n.all-len(n.silent))
	fmt.Printf("# of minions that did not return: %d\n# of minions with errors: %d\n", len(n.silent), len(n.failed))
	if names && n.silent != nil {
		fmt.Println("Minions not responding:", output.Escape(strings.Join(n.silent, " ")))
	}
	if names && n.failed != nil {
		fmt.Println("Minions with failures:", output.Escape(strings.Join(n.failed, " ")))
	}
	fmt.Println(rule)
}

func list(what string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return fmt.Errorf("%d %s: %s", len(ids), what, output.Escape(strings.Join(ids, ", ")))
}
