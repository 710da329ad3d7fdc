//go:build unix

package saltworker

import (
	"os/exec"
	"syscall"
)

// isolate gives the worker a process group of its own, so that kill also reaches the commands of templates.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func kill(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
