//go:build !unix

package minion

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

func defaultShell() string { return cmp.Or(os.Getenv("COMSPEC"), "cmd.exe") }

func isShell(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

func shellCommand(shell, command string) *exec.Cmd { return exec.Command(shell, "/c", command) }

func inOwnGroup(*exec.Cmd) {}

// signalAll kills the program alone, where there are neither signals nor process groups.
func signalAll(program *os.Process, _ syscall.Signal) { _ = program.Kill() }

func exitCode(state *os.ProcessState) int { return state.ExitCode() }

func copyOwner(*os.File, fs.FileInfo) error { return nil }

func kernelGrains() map[string]any {
	return map[string]any{"kernel": strings.ToUpper(runtime.GOOS[:1]) + runtime.GOOS[1:], "cpuarch": strings.ToUpper(runtime.GOARCH)}
}
