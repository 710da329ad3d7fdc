package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/output"
	"github.com/saltwire/saltwire/config"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
)

// ErrUsage reports a bad command line.
var ErrUsage = errors.New("bad command line")

// Usagef returns an [ErrUsage] with a message of its own.
func Usagef(format string, args ...any) error {
	return refusal.Reword(ErrUsage, fmt.Sprintf(format, args...))
}

// Command is a program with Salt's flags. Add your own to it, and then call [Command.Main].
type Command struct {
	*pflag.FlagSet
	// Complete, if set, returns what a shell may offer as the next word. The flags and Args so far have been read, and
	// flag is the name of the one that waits for its value, if any. Words that a shell would act on are left out.
	Complete func(ctx context.Context, flag string) []string

	// Client and Printer are set when Main calls its function. The client connects when it is first used.
	Client  *client.Client
	Printer output.Printer

	usage   string
	reach   reach
	look    look
	noParse []string
}

// New returns a command. The usage is the line that --help prints after the program's name.
func New(usage string) *Command {
	c := &Command{FlagSet: pflag.NewFlagSet(filepath.Base(os.Args[0]), pflag.ContinueOnError), usage: usage}
	c.SortFlags, c.Usage = false, func() {}
	c.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		name = strings.NewReplacer("colour", "color", "_", "-").Replace(name)
		return pflag.NormalizedName(cmp.Or(map[string]string{
			"output": "out", "output-file": "out-file", "output-file-append": "out-file-append", "eauth": "auth", "external-auth": "auth", "batch": "batch-size",
		}[name], name))
	})
	return c
}

// Main reads the command line, calls run, and exits: with 0 if that returns nil, with 2 after [job.ErrNoMatch],
// with 64 after [ErrUsage], and otherwise with 1. SIGTERM and an interrupt end the context.
func (c *Command) Main(run func(context.Context) error) {
	err := c.main(run)
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintf(os.Stderr, "%s: %s\n", c.Name(), output.Escape(line))
	}
	switch {
	case errors.Is(err, ErrUsage):
		os.Exit(64)
	case errors.Is(err, job.ErrNoMatch):
		os.Exit(2)
	}
	os.Exit(1)
}

func (c *Command) main(run func(context.Context) error) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c.reach.define(c.FlagSet)
	c.look.define(c.FlagSet, &c.Printer)
	shell := c.String("completion", "", "print the lines that make the `shell`, bash or zsh, complete this command's words")
	version := c.Bool("version", false, "print the version")
	if line, asked := os.LookupEnv("COMP_LINE"); asked {
		c.complete(ctx, line)
		return nil
	}
	err = c.Parse(os.Args[1:])
	switch info, known := debug.ReadBuildInfo(); {
	case errors.Is(err, pflag.ErrHelp):
		_, err = fmt.Printf("Usage: %s %s\n\n%s", c.Name(), c.usage, c.FlagUsages())
		return err
	case err != nil:
		return Usagef("%v", err)
	case *version && known:
		_, err = fmt.Println("saltwire", c.Name(), info.Main.Version)
		return err
	case *shell != "":
		return c.printCompletion(*shell)
	}
	c.reach.settle(c.FlagSet)
	options, err := c.reach.options()
	if err != nil {
		return err
	}
	if err := c.takeDefaults(options); err != nil {
		return err
	}
	disconnect, err := c.connect(ctx, options, true)
	if err != nil {
		return err
	}
	defer disconnect()
	closeFile, err := c.look.open(&c.Printer)
	if err != nil {
		return err
	}
	return errors.Join(run(ctx), closeFile())
}

// takeDefaults gives the flags that the command line has left alone the values of Salt's options.
func (c *Command) takeDefaults(options *config.Section) error {
	for option, name := range map[string]string{
		"output": "out", "output_file": "out-file", "output_file_append": "out-file-append", "state_output": "state-output", "state_verbose": "state-verbose",
		"state_output_diff": "output-diff", "cli_summary": "summary", "show_jid": "show-jid", "verbose": "verbose", "force_color": "force-color", "no_color": "no-color",
	} {
		if flag, value := c.Lookup(name), options.Raw(option); flag != nil && !flag.Changed && !value.IsNil() {
			if err := flag.Value.Set(pytext.Str(value)); err != nil {
				options.Errorf(option, "%v", err)
			}
		}
	}
	c.look.noColor = c.look.noColor || !options.Bool("color", true)
	c.Printer.HideTimes = !options.Bool("state_output_profile", true)
	return options.Err()
}

// Confirm asks a question on the terminal. An empty line gives usual, and the end of the input or of ctx gives false.
func Confirm(ctx context.Context, question string, usual bool) bool {
	answer, err := ask(ctx, os.Stdout, question, readLine)
	answer = strings.ToLower(strings.TrimSpace(answer))
	return strings.HasPrefix(answer, "y") || answer == "" && usual && err == nil
}

var stdin = bufio.NewReader(os.Stdin)

func readLine() (string, error) { return stdin.ReadString('\n') }

// ask leaves the read behind if ctx ends, since a terminal cannot be interrupted and the program is about to exit.
func ask(ctx context.Context, w io.Writer, question string, read func() (string, error)) (string, error) {
	_, _ = io.WriteString(w, question)
	var answer string
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return strings.TrimRight(answer, "\r\n"), err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
