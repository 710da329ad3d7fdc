//go:build unix

package minion

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

func defaultShell() string { return cmp.Or(os.Getenv("SHELL"), "/bin/sh") }

func shellCommand(ctx context.Context, shell, command string) *exec.Cmd {
	return exec.CommandContext(ctx, cmp.Or(shell, defaultShell()), "-c", command)
}

// killWithChildren makes the end of the command's context end its whole process group.
func killWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

// exitCode is the negated signal for a program that one has ended, as in Python.
func exitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return -int(status.Signal())
	}
	return state.ExitCode()
}

func copyOwner(to *os.File, from fs.FileInfo) error {
	if stat, ok := from.Sys().(*syscall.Stat_t); ok {
		return to.Chown(int(stat.Uid), int(stat.Gid))
	}
	return nil
}

func kernelGrains() map[string]any {
	var name unix.Utsname
	if unix.Uname(&name) != nil {
		return map[string]any{}
	}
	text := unix.ByteSliceToString
	return map[string]any{
		"kernel": text(name.Sysname[:]), "kernelrelease": text(name.Release[:]), "kernelversion": text(name.Version[:]),
		"nodename": text(name.Nodename[:]), "cpuarch": text(name.Machine[:]), "uid": os.Geteuid(), "gid": os.Getegid(),
	}
}
