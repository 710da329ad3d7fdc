package host

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/saltwire/saltwire/minion/internal/command"
	"github.com/saltwire/saltwire/minion/internal/function"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

type (
	commandArgs struct {
		Cmd string `salt:"required"`
	}
	// briefArgs take by position only what Salt's functions have in one order.
	briefArgs struct {
		commandArgs
		command.Where
		command.How
		PythonShell, Env payload.Raw
		CleanEnv         bool
	}
	scriptArgs struct {
		Source string `salt:"required"`
		Args   payload.Raw
		command.Where
		PythonShell, Env, Template payload.Raw
		command.How
		Saltenv function.EnvName
	}
)

func (a briefArgs) command() command.Command {
	return command.Command{Joined: true, Args: command.Args{Cmd: a.Cmd, Where: a.Where, How: a.How, PythonShell: a.PythonShell, Env: a.Env, CleanEnv: a.CleanEnv, Rstrip: true}}
}

// words reads the script's arguments, a list or a text.
func (a scriptArgs) words() (words []string, err error) {
	switch text, _ := a.Args.Text(); {
	case !a.Args.Truthy():
	case values.IsText(a.Args):
		words, err = command.SplitWords(text)
	case a.Args.Kind() != payload.KindList || len(a.Args.Strings()) != a.Args.Len():
		err = errors.New("want a text or a list of texts")
	default:
		words = a.Args.Strings()
	}
	if err != nil {
		return nil, function.Decline("args", err.Error())
	}
	return words, nil
}

// script runs a file of the master from a private copy.
func (h *host) script(ctx context.Context, a scriptArgs, value func(command.Result) any) (any, error) {
	words, err := a.words()
	user, userErr := a.User(ctx)
	if err = cmp.Or(err, userErr); err != nil {
		return nil, err
	} else if a.Cwd != "" && (!filepath.IsAbs(a.Cwd) || !system.IsDir(a.Cwd)) {
		return nil, function.Decline("cwd", "want the absolute path of a folder")
	}
	text, err := h.source(ctx, "source", a.Source, string(a.Saltenv), a.Template, nil)
	if errors.Is(err, fs.ErrNotExist) {
		missing := command.Result{Retcode: new(1)}
		if _, whole := value(missing).(command.Result); whole {
			return map[string]any{"pid": 0, "retcode": 1, "stdout": "", "stderr": "", "cache_error": true}, nil
		}
		return value(missing), nil
	} else if err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(a.Source, "?")
	script, err := system.WriteProgram(a.Cwd, "__salt.tmp.*"+strings.ReplaceAll(path.Ext(name), "*", ""), text)
	if err != nil {
		return nil, err
	}
	defer os.Remove(script)
	if a.Runas != "" {
		if err := os.Chown(script, user.ID, -1); err != nil {
			return nil, err
		}
	}
	c := command.Command{Words: append([]string{script}, words...), Args: command.Args{Where: a.Where, How: a.How, PythonShell: a.PythonShell, Env: a.Env, Rstrip: true}}
	if c.Cmd = strings.Join(c.Words, " "); a.Args.Truthy() || strings.Trim(script, plainSigns) != "" { // a shell would read the path as code
		c.PythonShell = payload.Bool(false)
	}
	return h.Commands.Call(ctx, c, value)
}

// plainSigns mean nothing to a shell.
const plainSigns = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"

func cmdFunctions() function.Table {
	type listArgs struct {
		Cmds payload.Raw `salt:"required"`
	}
	stdout, retcode := func(r command.Result) any { return r.Stdout }, func(r command.Result) any { return r.Retcode }
	stream := func(doc string, value func(command.Result) any) *function.Function {
		return function.Define(doc, func(h *host, ctx context.Context, a command.Args) (function.Result, error) {
			return h.Commands.Call(ctx, command.Command{Args: a}, value)
		})
	}
	table := function.Table{
		"cmd.run_stdout": stream("Runs a command, and returns its output.", stdout),
		"cmd.run_stderr": stream("Runs a command, and returns its errors.", func(r command.Result) any { return r.Stderr }),
		"cmd.retcode": function.Define("Runs a command, and returns its exit code.", func(h *host, ctx context.Context, a briefArgs) (function.Result, error) {
			return h.Commands.Call(ctx, a.command(), retcode)
		}),
		"cmd.shell": function.Define("Is cmd.run in a shell, whoever calls it.", func(h *host, ctx context.Context, a briefArgs) (function.Result, error) {
			if a.PythonShell.IsNil() {
				a.PythonShell = payload.Bool(true)
			}
			return h.Commands.Call(ctx, a.command(), stdout)
		}),
		"cmd.script": function.Define("Runs a file of the master, and returns what cmd.run_all does.", func(h *host, ctx context.Context, a scriptArgs) (any, error) {
			return h.script(ctx, a, func(r command.Result) any { return r })
		}),
		"cmd.script_retcode": function.Define("Runs a template of the master, and returns its exit code.", func(h *host, ctx context.Context, a scriptArgs) (any, error) {
			a.Template = values.OrText(a.Template, "jinja")
			return h.script(ctx, a, retcode)
		}),
	}
	for _, f := range table {
		function.OnHost(f)
	}
	return function.Join(table, function.Table{
		"cmd.which": fact("Returns the path of a program.", func(_ context.Context, a commandArgs) (payload.Raw, error) {
			return values.TextOrNil(system.Which(a.Cmd)), nil
		}),
		"cmd.has_exec": fact("Says whether the host has a program.", func(_ context.Context, a commandArgs) (bool, error) { return system.Which(a.Cmd) != "", nil }),
		"cmd.which_bin": fact("Returns the path of the first of some programs that the host has.", func(_ context.Context, a listArgs) (payload.Raw, error) {
			if a.Cmds.Kind() == payload.KindMap || a.Cmds.Kind() == payload.KindList && len(a.Cmds.Strings()) != a.Cmds.Len() {
				return nil, function.Decline("cmds", "want a list of texts")
			}
			for _, name := range a.Cmds.Strings() {
				if found := system.Which(name); found != "" {
					return payload.Text(found), nil
				}
			}
			return nil, nil
		}),
	})
}
