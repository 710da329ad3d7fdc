// Client stands in for the salt command. It prints results as they arrive.
//
//	client -c /etc/salt 'web*' cmd.run uptime
//
// It exits with 0 only if every minion returned and succeeded, with 2 if nothing
// matches, with 64 after a bad command line, and otherwise with 1.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/output"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func main() {
	code := 64
	o, err := parse(os.Args[1:])
	if err == nil {
		if code, err = 1, run(o); errors.Is(err, job.ErrNoMatch) {
			code = 2
		}
	}
	if err != nil && !errors.Is(err, errDone) {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, "client:", output.Escape(line))
		}
		os.Exit(code)
	}
}

func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := client.LoadConfig(o.dir, nil)
	if err != nil {
		return err
	}
	c, err := client.Open(cfg)
	if err != nil {
		return err
	}
	defer c.Close()
	var r *client.Run
	switch {
	case o.async:
		receipt, err := c.Publish(ctx, o.request)
		if err == nil {
			_, err = fmt.Println("Executed command with job ID:", receipt.JID)
		}
		return err
	case o.batch != client.Batch{}:
		r, err = c.StartBatch(ctx, o.request, o.batch)
	case o.subset != 0:
		r, err = c.StartSubset(ctx, o.request, o.subset)
	default:
		r, err = c.Start(ctx, o.request)
	}
	if err != nil {
		return err
	}
	if o.showJID && r.JID != "" {
		fmt.Fprintln(os.Stderr, "jid:", r.JID)
	}
	return show(ctx, r, o)
}

// show prints a run, and returns an error that lists the minions that did not succeed.
func show(ctx context.Context, run *client.Run, o options) error {
	colorful := term.IsTerminal(int(os.Stdout.Fd())) && !o.noColor && os.Getenv("NO_COLOR") == ""
	printer := output.Printer{W: os.Stdout, Format: o.format, Color: colorful}
	bar := progressbar.NewOptions(max(len(run.Minions)+len(run.Missing), 1), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd())) && len(run.Minions) > 1),
		progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true))
	var held []client.Result[payload.Raw]
	var failed, silent []string
	var problems error
	for r, err := range client.Results[payload.Raw](ctx, run) {
		_ = bar.Clear()
		switch {
		case err != nil:
			problems = err
			continue
		case r.Value == nil:
			silent = append(silent, r.Minion)
		case r.Err != nil:
			failed = append(failed, r.Minion)
		}
		if o.static {
			held = append(held, r)
		} else if err := printer.Print(r); err != nil {
			return err
		}
		_ = bar.Add(1) // syndics can bring more minions than it counts to
	}
	_ = bar.Clear()
	if o.static {
		problems = errors.Join(problems, printer.Print(held...))
	}
	return errors.Join(list("failed", failed), list("did not return", silent), problems)
}

func list(what string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return fmt.Errorf("%d %s: %s", len(ids), what, output.Escape(strings.Join(ids, ", ")))
}
