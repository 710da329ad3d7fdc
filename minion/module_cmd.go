package minion

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/pytext"
	"github.com/saltwire/saltwire/payload"
)

// maxOutput bounds what is kept of one stream of a program.
const maxOutput = 64 << 20

var errOutput = fmt.Errorf("the program wrote more than %d MiB", maxOutput>>20)

// cmdArgs takes only its first three by position, where Salt's order is the same.
type cmdArgs struct {
	Cmd           string `salt:"required"`
	Cwd           string
	Stdin         string
	Rest          []none `salt:"args"`
	Shell         string
	Env           payload.Raw
	Rstrip        bool `default:"true"`
	Timeout       seconds
	IgnoreRetcode bool
	// PythonShell must be true, which is Salt's default for a job.
	PythonShell bool `default:"true"`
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
		return onHost(define(doc, func(_ *Minion, ctx context.Context, a cmdArgs) (Result, error) {
			done, err := a.run(ctx, joined)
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

func (a cmdArgs) run(ctx context.Context, joined bool) (cmdResult, error) {
	if !a.PythonShell || len(a.Rest) > 0 {
		return cmdResult{}, errors.New("a command always runs in a shell, and only cmd, cwd and stdin are taken by position")
	}
	limited := ctx
	if a.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, a.Timeout.duration())
		defer cancel()
	}
	cmd := shellCommand(limited, a.Shell, a.Cmd)
	if cmd.Dir = a.Cwd; a.Cwd == "" {
		if home, _ := os.UserHomeDir(); isDir(home) {
			cmd.Dir = home
		}
	}
	cmd.Env, cmd.Stdin = a.environment(), strings.NewReader(strings.ReplaceAll(a.Stdin, `\n`, "\n"))
	stdout, stderr, err := runProgram(cmd, joined)
	switch {
	case ctx.Err() != nil:
		return cmdResult{}, context.Cause(ctx)
	case limited.Err() != nil && cmd.Process != nil:
		return cmdResult{PID: cmd.Process.Pid, Retcode: 1, Stdout: fmt.Sprintf("%s : Timed out after %v seconds", a.Cmd, a.Timeout)}, nil
	case err != nil:
		return cmdResult{}, err
	case a.Rstrip:
		stdout, stderr = bytes.TrimRight(stdout, " \t\n\r\v\f"), bytes.TrimRight(stderr, " \t\n\r\v\f")
	}
	return cmdResult{cmd.Process.Pid, exitCode(cmd.ProcessState), string(stdout), string(stderr)}, nil
}

// environment sets the C locale, as Salt does so that output can be parsed. Env is a map or a list of maps.
func (a cmdArgs) environment() []string {
	env := append(os.Environ(), "LANGUAGE=C")
	for category := range strings.FieldsSeq("CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE MEASUREMENT IDENTIFICATION") {
		env = append(env, "LC_"+category+"=C")
	}
	for name, value := range overlay(append(slices.Collect(a.Env.Items()), a.Env)...).Fields() {
		env = append(env, pytext.Str(name)+"="+pytext.Str(value))
	}
	return env
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// runProgram returns no error for a program that ran and failed.
func runProgram(cmd *exec.Cmd, joined bool) (stdout, stderr []byte, err error) {
	var out, errs output
	if cmd.Stdout, cmd.Stderr = &out, &errs; joined {
		cmd.Stderr = &out
	}
	// A daemon that the program has left behind may keep the pipes open.
	cmd.WaitDelay = time.Second
	killWithChildren(cmd)
	err = cmd.Run()
	if _, failed := errors.AsType[*exec.ExitError](err); failed || errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return out.kept, errs.kept, cmp.Or(out.err, errs.err, err)
}

// output fails once it is full, which closes the program's pipe.
type output struct {
	kept []byte
	err  error
}

func (o *output) Write(p []byte) (int, error) {
	if len(o.kept)+len(p) > maxOutput {
		o.err = errOutput
		return 0, o.err
	}
	o.kept = append(o.kept, p...)
	return len(p), nil
}
