//go:build !unix

package system

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/saltwire/saltwire/minion/internal/function"
)

// DefaultShell is the one in which commands run.
func DefaultShell() string { return cmp.Or(os.Getenv("COMSPEC"), "cmd.exe") }

// IsShell looks for it along the PATH.
func IsShell(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// ShellCommand runs a command in a shell.
func ShellCommand(shell, command string) *exec.Cmd { return exec.Command(shell, "/c", command) }

func inOwnGroup(*exec.Cmd) {}

// RunAs needs Unix.
func RunAs(context.Context, *exec.Cmd, Account) error {
	return function.Decline("runas", "it needs Unix")
}

func withoutForks(f func()) { f() }

// signalAll kills the program alone, where there are neither signals nor process groups.
func signalAll(program *os.Process, _ syscall.Signal) { _ = program.Kill() }

// ExitCode is that of a program that has ended.
func ExitCode(state *os.ProcessState) int { return state.ExitCode() }

func copyOwner(*os.File, fs.FileInfo) error { return nil }

// KernelGrains returns what the kernel says of itself.
func KernelGrains() map[string]any {
	return map[string]any{"kernel": strings.ToUpper(runtime.GOOS[:1]) + runtime.GOOS[1:], "cpuarch": strings.ToUpper(runtime.GOARCH)}
}
