// Package command runs commands as Salt's module cmd does, and hands other functions to Salt's salt-call.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	textunicode "golang.org/x/text/encoding/unicode"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/pillar"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/payload"
)

var errTimeout = errors.New("the command's time is up")

// Runner runs commands for a minion.
type Runner struct {
	Pillars *pillar.Store
	// AlwaysShell is Salt's cmd_safe: false.
	AlwaysShell bool
}

// Where are the arguments that follow the command, in the same order, in all of Salt's functions.
type Where struct {
	Cwd   string
	Stdin payload.Raw
	Runas string
	Group function.Lacking
	Shell payload.Raw
}

// How are arguments that are taken only by their names.
type How struct {
	Rest           []function.None `salt:"args"`
	OutputLoglevel payload.Raw     // nothing of a command is logged
	Umask, Timeout payload.Raw
	PrependPath    string
	IgnoreRetcode  bool

	SuccessRetcodes payload.Raw
}

// Args are those of cmd.run_stdout, and most of those of its kin.
type Args struct {
	Cmd string `salt:"required"`
	Where
	PythonShell, Env payload.Raw
	CleanEnv         bool
	Template         function.Lacking
	Rstrip           bool `default:"true"`
	How
	HideOutput bool
}

// Command is all that is known of one.
type Command struct {
	Args
	// Words, if set, are the program and its arguments. Cmd is then only for the filters.
	Words []string
	// Joined sends the errors to the output. Background does not wait, and discards both.
	Joined, Background bool
}

// Result is the value of cmd.run_all. It has no Retcode for a command in the background.
type Result struct {
	PID     int    `json:"pid"`
	Retcode *int   `json:"retcode"`
	Stdout  string `json:"stdout"`
	Stderr  string `json:"stderr"`
}

// Functions belong to a [Runner].
var Functions = sync.OnceValue(func() function.Table {
	type runArgs struct {
		Args
		RedirectStderr payload.Raw
		Bg             bool
	}
	runner := func(doc string, joined bool, value func(Result) any) *function.Function {
		return function.OnHost(function.Define(doc, func(r *Runner, ctx context.Context, a runArgs) (function.Result, error) {
			return r.Call(ctx, Command{Args: a.Args, Joined: a.RedirectStderr.Truthy() || joined && a.RedirectStderr == nil, Background: a.Bg}, value)
		}))
	}
	return function.Table{
		"cmd.run":     runner("Runs a command in a shell, and returns its output and errors.", true, func(r Result) any { return r.Stdout }),
		"cmd.run_all": runner("Runs a command in a shell, and returns its pid, retcode, stdout and stderr.", false, func(r Result) any { return r }),
	}
})

// Call runs a command for a function, whose value is a part of the result.
func (r *Runner) Call(ctx context.Context, c Command, value func(Result) any) (function.Result, error) {
	successes, err := c.successes()
	if err != nil {
		return function.Result{}, err
	}
	done, err := r.run(ctx, c, successes)
	if c.HideOutput {
		done.Stdout, done.Stderr = "", ""
	}
	if c.IgnoreRetcode || done.Retcode == nil {
		return function.Result{Value: value(done)}, err
	}
	return function.Result{Value: value(done), Retcode: *done.Retcode}, err
}

func (r *Runner) run(ctx context.Context, c Command, successes []int) (Result, error) {
	if err := r.Pillars.CheckCommand(ctx, c.Cmd); err != nil {
		return Result{}, err
	}
	var limit function.Seconds
	if c.Timeout.Truthy() {
		var err error
		if limit, err = function.ToSeconds(c.Timeout); err != nil || c.Background {
			return Result{}, function.Decline("timeout", fmt.Sprint(cmp.Or(err, errors.New("a command in the background has none"))))
		}
	}
	// Salt uses a shell for a job, but not for a call from another function.
	cmd, shown, err := c.prepare(ctx, function.ScopeOf(ctx).OfJob() || r.AlwaysShell)
	if err != nil {
		return Result{}, err
	}
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit.Duration(), errTimeout)
		defer cancel()
	}
	var input, stdout, stderr []byte
	if !c.Stdin.IsNil() {
		input = []byte(strings.ReplaceAll(pytext.Str(c.Stdin), `\n`, "\n"))
	}
	if c.Background {
		err = system.Start(cmd)
	} else {
		stdout, stderr, err = system.Run(ctx, cmd, input, c.Joined)
	}
	switch {
	case errors.Is(err, errTimeout) && cmd.Process != nil:
		return Result{PID: cmd.Process.Pid, Retcode: new(1), Stdout: fmt.Sprintf("%s : Timed out after %s seconds", shown, pytext.Str(c.Timeout))}, nil
	case err != nil && cmd.Process == nil && ctx.Err() == nil:
		return Result{}, fmt.Errorf("cannot start this cmd with its cwd and env: %w", err)
	case err != nil:
		return Result{}, err
	case c.Background:
		return Result{PID: cmd.Process.Pid}, nil
	}
	code := system.ExitCode(cmd.ProcessState)
	if slices.Contains(successes, code) {
		code = 0
	}
	return Result{cmd.Process.Pid, &code, c.text(stdout), c.text(stderr)}, nil
}

// successes are given as a list, a number, or a text with commas.
func (h How) successes() (codes []int, _ error) {
	words := slices.Collect(h.SuccessRetcodes.Items())
	if h.SuccessRetcodes.Kind() != payload.KindList && !h.SuccessRetcodes.IsNil() {
		words = slices.Collect(payload.Texts(strings.Split(pytext.Str(h.SuccessRetcodes), ",")).Items())
	}
	for _, word := range words {
		code, err := strconv.Atoi(strings.TrimSpace(pytext.Str(word)))
		if err != nil {
			return nil, function.Decline("success_retcodes", "want whole numbers")
		}
		codes = append(codes, code)
	}
	return codes, nil
}

// text replaces bytes that are not UTF-8 and trims, both as Python does.
func (a Args) text(output []byte) string {
	output, _ = textunicode.UTF8.NewDecoder().Bytes(output) // it has no errors, only replacements
	if !a.Rstrip {
		return string(output)
	}
	return strings.TrimRightFunc(string(output), py.IsSpace)
}
