//go:build unix

package system

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// DefaultShell is the one in which commands run.
func DefaultShell() string { return cmp.Or(os.Getenv("SHELL"), "/bin/sh") }

// IsShell wants a path, as Salt does not look for a shell.
func IsShell(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil && strings.HasPrefix(path, "/")
}

// ShellCommand runs a command in a shell.
func ShellCommand(shell, command string) *exec.Cmd { return exec.Command(shell, "-c", command) }

func attributes(cmd *exec.Cmd) *syscall.SysProcAttr {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	return cmd.SysProcAttr
}

func inOwnGroup(cmd *exec.Cmd) { attributes(cmd).Setpgid = true }

// RunAs has a program run as a user, with all of that one's groups.
func RunAs(ctx context.Context, cmd *exec.Cmd, user Account) error {
	if user.ID == os.Geteuid() {
		return nil
	}
	groups, err := Ask(ctx, "id", "-G", "--", user.Name)
	if err != nil || groups.Code != 0 {
		return fmt.Errorf("the groups of %s: %w", user.Name, cmp.Or(err, errors.New(groups.Stderr)))
	}
	as := &syscall.Credential{Uid: uint32(user.ID), Gid: uint32(user.GID)}
	for group := range strings.FieldsSeq(groups.Stdout) {
		if gid, err := strconv.ParseUint(group, 10, 32); err == nil {
			as.Groups = append(as.Groups, uint32(gid))
		}
	}
	attributes(cmd).Credential = as
	return nil
}

// withoutForks keeps other programs from starting meanwhile. One that did would hold a file open, which then could not be run.
func withoutForks(f func()) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	f()
}

// signalAll reaches a program's group and, where /proc shows them, the descendants that have left it.
func signalAll(program *os.Process, signal syscall.Signal) {
	type process struct{ id, group int }
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// After the name in brackets come the state, the parent and the group.
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 2 {
			parent, _ := strconv.Atoi(fields[1])
			group, _ := strconv.Atoi(fields[2])
			children[parent] = append(children[parent], process{id, group})
		}
	}
	_ = syscall.Kill(-program.Pid, signal)
	for family := []process{{program.Pid, program.Pid}}; len(family) > 0; family = family[1:] {
		next := family[0]
		if next.group != program.Pid {
			_ = syscall.Kill(next.id, signal)
		}
		family = append(family, children[next.id]...)
		delete(children, next.id)
	}
}

// ExitCode is the negated signal for a program that one has ended, as in Python.
func ExitCode(state *os.ProcessState) int {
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

// KernelGrains returns what the kernel says of itself.
func KernelGrains() map[string]any {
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
