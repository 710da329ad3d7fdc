//go:build !unix

package minion

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

func defaultShell() string { return cmp.Or(os.Getenv("COMSPEC"), "cmd.exe") }

func shellCommand(ctx context.Context, shell, command string) *exec.Cmd {
	return exec.CommandContext(ctx, cmp.Or(shell, defaultShell()), "/c", command)
}

// killWithChildren does nothing where there are no process groups: only the program itself is ended.
func killWithChildren(*exec.Cmd) {}

func exitCode(state *os.ProcessState) int { return state.ExitCode() }

func copyOwner(*os.File, fs.FileInfo) error { return nil }

func kernelGrains() map[string]any {
	return map[string]any{"kernel": capitalize(runtime.GOOS), "cpuarch": strings.ToUpper(runtime.GOARCH)}
}
