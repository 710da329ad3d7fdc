//go:build unix

package saltlab

import (
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// Result is the outcome of a command that ran to its end.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Exec runs a program with stdin as its input. Only a program that does not
// start, or outlasts Patience, fails the test.
func Exec(t TB, stdin, program string, args ...string) Result {
	t.Helper()
	return execWithin(t, Patience, stdin, program, args...)
}

func execWithin(t TB, patience time.Duration, stdin, program string, args ...string) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.Command(program, args...) //nolint:noctx // The group is killed below.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	g, err := startGroup(cmd)
	check(t, err)
	ended := g.exitsWithin(patience)
	g.kill()
	if !ended {
		t.Fatalf("%s %.200q ran for over %v:\n%s\n%s", program, args, patience, tail(stdout.String()), tail(stderr.String()))
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (r Result) succeeded(t TB, what string) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("%s exited with %d:\n%s\n%s", what, r.Code, tail(r.Stdout), tail(r.Stderr))
	}
	return r.Stdout
}

// Python runs a script in a release's interpreter, and returns what it prints.
// It has five times Patience, since one script may answer thousands of generated cases.
func Python(t TB, release, script, stdin string, args ...string) string {
	t.Helper()
	python := filepath.Join(Bin(t, release), "python")
	return execWithin(t, 5*Patience, stdin, python, append([]string{"-c", script}, args...)...).succeeded(t, "python of Salt "+release)
}

// Python runs a script with the node's Dir as sys.argv[1], and returns what it prints.
func (n *Node) Python(script string, args ...string) string {
	n.t.Helper()
	return Python(n.t, n.Release, script, "", append([]string{n.Dir}, args...)...)
}

// Try runs one of Salt's commands, such as salt, salt-key, salt-run or
// salt-call, with this node's configuration.
func (n *Node) Try(command string, args ...string) Result {
	n.t.Helper()
	return Exec(n.t, "", filepath.Join(Bin(n.t, n.Release), command), append([]string{"-c", n.Dir}, args...)...)
}

// Run is Try for a command that must succeed. It returns the standard output.
func (n *Node) Run(command string, args ...string) string {
	n.t.Helper()
	return n.Try(command, args...).succeeded(n.t, command+" "+strings.Join(args, " "))
}

// RunJSON is Run with JSON output, which it decodes into v.
func (n *Node) RunJSON(v any, command string, args ...string) {
	n.t.Helper()
	flags := []string{"--out=json"}
	if command == "salt" {
		flags = append(flags, "--static")
	}
	out := n.Run(command, append(flags, args...)...)
	if err := json.Unmarshal([]byte(out), v); err != nil {
		n.t.Fatalf("%s %q: %v in:\n%s", command, args, err, tail(out))
	}
}

// For returns a view of the node that reports to t, for a subtest that shares a
// daemon. Use it to run commands; start and stop the daemon through the original.
func (n *Node) For(t TB) *Node {
	view := *n
	view.t = t
	return &view
}

// Build compiles a main package, named by its import path, and returns the program.
func Build(t TB, pkg string) string {
	t.Helper()
	program := filepath.Join(TempDir(t), filepath.Base(pkg))
	check(t, runSteps(context.Background(), []string{"CGO_ENABLED=0"}, []string{"go", "build", "-o", program, pkg}))
	return program
}
