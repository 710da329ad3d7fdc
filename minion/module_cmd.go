package minion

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
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/payload"
)

var errTimeout = errors.New("the command's time is up")

// cmdArgs takes by position those that Salt's two functions have in the same order.
type cmdArgs struct {
	Cmd                string `salt:"required"`
	Cwd                string
	Stdin              payload.Raw
	Runas, Group       lacking
	Shell              payload.Raw
	PythonShell, Env   payload.Raw
	CleanEnv, Template lacking
	Rstrip             bool        `default:"true"`
	Rest               []none      `salt:"args"`
	OutputLoglevel     payload.Raw // nothing of a command is logged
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

func cmdModule() map[string]*function {
	runner := func(doc string, joined bool, value func(cmdResult) any) *function {
		return onHost(define(doc, func(m *Minion, ctx context.Context, a cmdArgs) (Result, error) {
			done, err := m.runCommand(ctx, a, joined)
			if a.IgnoreRetcode {
				return Result{Value: value(done)}, err
			}
			return Result{Value: value(done), Retcode: done.Retcode}, err
		}))
	}
	return map[string]*function{
		"cmd.run":     runner("Runs a command in a shell, and returns its output and errors.", true, func(r cmdResult) any { return r.Stdout }),
		"cmd.run_all": runner("Runs a command in a shell, and returns its pid, retcode, stdout and stderr.", false, func(r cmdResult) any { return r }),
	}
}

func (m *Minion) runCommand(ctx context.Context, a cmdArgs, joined bool) (cmdResult, error) {
	if err := m.checkCommand(ctx, a.Cmd); err != nil {
		return cmdResult{}, err
	}
	// Salt uses a shell for a job, but not for the mine.
	cmd, shown, err := a.command(!scopeOf(ctx).mining || m.cfg.file.alwaysShell)
	if err != nil {
		return cmdResult{}, err
	}
	if a.Timeout.Truthy() {
		limit, err := toSeconds(a.Timeout)
		if err != nil {
			return cmdResult{}, decline("timeout", err.Error())
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit.duration(), errTimeout)
		defer cancel()
	}
	var input []byte
	if !a.Stdin.IsNil() {
		input = []byte(strings.ReplaceAll(pytext.Str(a.Stdin), `\n`, "\n"))
	}
	stdout, stderr, err := runProgram(ctx, cmd, input, joined)
	switch {
	case errors.Is(err, errTimeout) && cmd.Process != nil:
		return cmdResult{PID: cmd.Process.Pid, Retcode: 1, Stdout: fmt.Sprintf("%s : Timed out after %s seconds", shown, pytext.Str(a.Timeout))}, nil
	case err != nil && cmd.Process == nil && ctx.Err() == nil:
		return cmdResult{}, fmt.Errorf("cannot start this cmd with its cwd and env: %w", err)
	case err != nil:
		return cmdResult{}, err
	}
	return cmdResult{cmd.Process.Pid, exitCode(cmd.ProcessState), a.text(stdout), a.text(stderr)}, nil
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
		return nil, "", decline("cmd", "it is empty")
	case a.Shell != nil && !isShell(shell):
		return nil, "", decline("shell", "want the path of a program")
	case !a.PythonShell.IsNil() && a.PythonShell.Kind() != payload.KindBool:
		return nil, "", decline("python_shell", "want True or False, found "+describe(a.PythonShell))
	}
	env, err := a.environment()
	if err != nil {
		return nil, "", err
	}
	dir := a.Cwd
	if dir == "" {
		if dir, _ = os.UserHomeDir(); !isDir(dir) {
			dir = string(filepath.Separator)
		}
	} else if !filepath.IsAbs(dir) || !isDir(dir) {
		return nil, "", worded(fmt.Sprintf("ERROR: Specified cwd '%s' either not absolute or does not exist", dir))
	}
	if cmd, shown = shellCommand(cmp.Or(shell, defaultShell()), a.Cmd), a.Cmd; !inShell {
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
		return nil, decline("cmd", fmt.Sprint(cmp.Or(err, errors.New("it is empty"))))
	}
	// Salt looks for the program along the command's own PATH.
	if !strings.Contains(words[0], "/") && slices.ContainsFunc(env, func(e string) bool { return strings.HasPrefix(e, "PATH=") && e != "PATH="+os.Getenv("PATH") }) {
		return nil, decline("env", "without a shell, another PATH needs the program's full path")
	}
	return exec.Command(words[0], words[1:]...), nil
}

// environment sets the C locale, as Salt does so that output can be parsed. Env is a map, or a list of maps of one entry.
func (a cmdArgs) environment() ([]string, error) {
	maps := slices.Collect(a.Env.Items())
	if a.Env.Truthy() && a.Env.Kind() != payload.KindMap && a.Env.Kind() != payload.KindList ||
		slices.ContainsFunc(maps, func(item payload.Raw) bool { return item.Kind() != payload.KindMap || item.Len() != 1 }) {
		return nil, decline("env", "want a map, or a list of maps of one entry each")
	}
	// A command must not speak to systemd in the minion's name.
	env := slices.DeleteFunc(append(os.Environ(), "LANGUAGE=C"), func(e string) bool { return strings.HasPrefix(e, "NOTIFY_SOCKET=") })
	for category := range strings.FieldsSeq("CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE MEASUREMENT IDENTIFICATION") {
		env = append(env, "LC_"+category+"=C")
	}
	for key, value := range overlay(append(maps, a.Env)...).Fields() {
		name, _ := key.Text()
		if !isText(key) || strings.Contains(name, "=") {
			return nil, decline("env", "want names that are UTF-8 text without =")
		}
		if value.IsNil() {
			value = payload.Text("")
		}
		env = append(env, name+"="+pytext.Str(value))
	}
	return env, nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// splitWords reads quotes and backslashes as Python's shlex.split does.
func splitWords(command string) (words []string, _ error) {
	var word []byte
	var quote byte
	begun := false
	for i := 0; i < len(command); i++ {
		switch c := command[i]; {
		case c == '\\' && quote != '\'':
			if i++; i == len(command) {
				return nil, errors.New("it ends in a backslash")
			}
			if quote == '"' && command[i] != '"' && command[i] != '\\' {
				word = append(word, c)
			}
			word, begun = append(word, command[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, begun = c, true
		case quote != 0 || !strings.ContainsRune(" \t\r\n", rune(c)):
			word, begun = append(word, c), true
		case begun:
			words, word, begun = append(words, string(word)), nil, false
		}
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	if begun {
		words = append(words, string(word))
	}
	return words, nil
}
