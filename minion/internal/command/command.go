// Package command has the functions of the module cmd, and hands other functions to Salt's salt-call.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/pillar"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

var errTimeout = errors.New("the command's time is up")

// cmdArgs takes by position those that Salt's two functions have in the same order.
type cmdArgs struct {
	Cmd                string `salt:"required"`
	Cwd                string
	Stdin              payload.Raw
	Runas, Group       function.Lacking
	Shell              payload.Raw
	PythonShell, Env   payload.Raw
	CleanEnv, Template function.Lacking
	Rstrip             bool            `default:"true"`
	Rest               []function.None `salt:"args"`
	OutputLoglevel     payload.Raw     // nothing of a command is logged
	Timeout            payload.Raw
	IgnoreRetcode      bool
}

// cmdResult is the value of cmd.run_all.
type cmdResult struct {
	PID     int    `json:"pid"`
	Retcode int    `json:"retcode"`
	Stdout  string `json:"stdout"`
	Stderr  string `json:"stderr"`
}

// Runner runs commands for a minion.
type Runner struct {
	Pillars *pillar.Store
	// AlwaysShell is Salt's cmd_safe: false.
	AlwaysShell bool
}

// Functions belong to a [Runner].
var Functions = sync.OnceValue(functions)

func functions() function.Table {
	runner := func(doc string, joined bool, value func(cmdResult) any) *function.Function {
		return function.OnHost(function.Define(doc, func(r *Runner, ctx context.Context, a cmdArgs) (function.Result, error) {
			done, err := r.runCommand(ctx, a, joined)
			if a.IgnoreRetcode {
				return function.Result{Value: value(done)}, err
			}
			return function.Result{Value: value(done), Retcode: done.Retcode}, err
		}))
	}
	return function.Table{
		"cmd.run":     runner("Runs a command in a shell, and returns its output and errors.", true, func(r cmdResult) any { return r.Stdout }),
		"cmd.run_all": runner("Runs a command in a shell, and returns its pid, retcode, stdout and stderr.", false, func(r cmdResult) any { return r }),
	}
}

func (r *Runner) runCommand(ctx context.Context, a cmdArgs, joined bool) (cmdResult, error) {
	if err := r.Pillars.CheckCommand(ctx, a.Cmd); err != nil {
		return cmdResult{}, err
	}
	// Salt uses a shell for a job, but not for a call from another function.
	cmd, shown, err := a.command(function.ScopeOf(ctx).OfJob() || r.AlwaysShell)
	if err != nil {
		return cmdResult{}, err
	}
	if a.Timeout.Truthy() {
		limit, err := function.ToSeconds(a.Timeout)
		if err != nil {
			return cmdResult{}, function.Decline("timeout", err.Error())
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit.Duration(), errTimeout)
		defer cancel()
	}
	var input []byte
	if !a.Stdin.IsNil() {
		input = []byte(strings.ReplaceAll(pytext.Str(a.Stdin), `\n`, "\n"))
	}
	stdout, stderr, err := system.Run(ctx, cmd, input, joined)
	switch {
	case errors.Is(err, errTimeout) && cmd.Process != nil:
		return cmdResult{PID: cmd.Process.Pid, Retcode: 1, Stdout: fmt.Sprintf("%s : Timed out after %s seconds", shown, pytext.Str(a.Timeout))}, nil
	case err != nil && cmd.Process == nil && ctx.Err() == nil:
		return cmdResult{}, fmt.Errorf("cannot start this cmd with its cwd and env: %w", err)
	case err != nil:
		return cmdResult{}, err
	}
	return cmdResult{cmd.Process.Pid, system.ExitCode(cmd.ProcessState), a.text(stdout), a.text(stderr)}, nil
}

// text replaces bytes that are not UTF-8 and trims, both as Python does.
func (a cmdArgs) text(output []byte) string {
	output, _ = textunicode.UTF8.NewDecoder().Bytes(output) // it has no errors, only replacements
	if !a.Rstrip {
		return string(output)
	}
	return strings.TrimRightFunc(string(output), isSpace)
}

func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= '\x1c' && r <= '\x1f' }

// command also returns how Salt shows the command in a message.
func (a cmdArgs) command(inShell bool) (cmd *exec.Cmd, shown string, err error) {
	shell, _ := a.Shell.Text()
	if a.PythonShell.Kind() == payload.KindBool {
		inShell = a.PythonShell.Truthy()
	}
	switch {
	case strings.TrimFunc(a.Cmd, isSpace) == "":
		return nil, "", function.Decline("cmd", "it is empty")
	case a.Shell != nil && !system.IsShell(shell):
		return nil, "", function.Decline("shell", "want the path of a program")
	case !a.PythonShell.IsNil() && a.PythonShell.Kind() != payload.KindBool:
		return nil, "", function.Decline("python_shell", "want True or False, found "+values.Describe(a.PythonShell))
	}
	env, err := a.environment()
	if err != nil {
		return nil, "", err
	}
	dir := a.Cwd
	if dir == "" {
		if dir, _ = os.UserHomeDir(); !system.IsDir(dir) {
			dir = string(filepath.Separator)
		}
	} else if !filepath.IsAbs(dir) || !system.IsDir(dir) {
		return nil, "", function.Worded(fmt.Sprintf("ERROR: Specified cwd '%s' either not absolute or does not exist", dir))
	}
	if cmd, shown = system.ShellCommand(cmp.Or(shell, system.DefaultShell()), a.Cmd), a.Cmd; !inShell {
		if cmd, err = plainCommand(a.Cmd, env); err != nil {
			return nil, "", err
		}
		shown = pytext.Str(payload.Texts(cmd.Args))
	}
	cmd.Dir, cmd.Env = dir, env
	return cmd, shown, nil
}

// plainCommand splits a command into a program and its arguments.
func plainCommand(command string, env []string) (*exec.Cmd, error) {
	words, err := splitWords(command)
	if err != nil || len(words) == 0 {
		return nil, function.Decline("cmd", fmt.Sprint(cmp.Or(err, errors.New("it is empty"))))
	}
	// Salt looks for the program along the command's own PATH.
	if !strings.Contains(words[0], "/") && slices.ContainsFunc(env, func(e string) bool { return strings.HasPrefix(e, "PATH=") && e != "PATH="+os.Getenv("PATH") }) {
		return nil, function.Decline("env", "without a shell, another PATH needs the program's full path")
	}
	return exec.Command(words[0], words[1:]...), nil
}

// environment sets the C locale, as Salt does so that output can be parsed. Env is a map, or a list of maps of one entry.
func (a cmdArgs) environment() ([]string, error) {
	maps := slices.Collect(a.Env.Items())
	if a.Env.Truthy() && a.Env.Kind() != payload.KindMap && a.Env.Kind() != payload.KindList ||
		slices.ContainsFunc(maps, func(item payload.Raw) bool { return item.Kind() != payload.KindMap || item.Len() != 1 }) {
		return nil, function.Decline("env", "want a map, or a list of maps of one entry each")
	}
	// A command must not speak to systemd in the minion's name.
	env := slices.DeleteFunc(append(os.Environ(), "LANGUAGE=C"), func(e string) bool { return strings.HasPrefix(e, "NOTIFY_SOCKET=") })
	for category := range strings.FieldsSeq("CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE MEASUREMENT IDENTIFICATION") {
		env = append(env, "LC_"+category+"=C")
	}
	for key, value := range values.Overlay(append(maps, a.Env)...).Fields() {
		name, _ := key.Text()
		if !values.IsText(key) || strings.Contains(name, "=") {
			return nil, function.Decline("env", "want names that are UTF-8 text without =")
		}
		if value.IsNil() {
			value = payload.Text("")
		}
		env = append(env, name+"="+pytext.Str(value))
	}
	return env, nil
}
