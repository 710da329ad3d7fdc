//go:build unix

package saltlab

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// guardScript leads a process group, and kills it once its input closes. The
// input closes however this process ends.
const guardScript = `trap '' HUP INT TERM; read -r line; kill -KILL 0`

// group is a command in a process group of its own, with all that it starts.
type group struct {
	cmd, guard *exec.Cmd
	leash      io.Closer
	exited     chan struct{}
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	g := &group{cmd: cmd, guard: exec.Command("/bin/sh", "-c", guardScript), exited: make(chan struct{})} //nolint:noctx // kill ends it.
	g.guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var err error
	if g.leash, err = g.guard.StdinPipe(); err != nil {
		return nil, err
	}
	if err := g.guard.Start(); err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id()}
	cmd.WaitDelay = time.Second
	cmd.Env = append(os.Environ(), "PYTHONWARNINGS=ignore", "PYTHONUTF8=1")
	if err := cmd.Start(); err != nil {
		close(g.exited)
		g.kill()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome.
		close(g.exited)
	}()
	return g, nil
}

func (g *group) id() int { return g.guard.Process.Pid }

func (g *group) exitsWithin(limit time.Duration) bool {
	select {
	case <-g.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// kill ends the group. It must be called once.
func (g *group) kill() {
	_ = syscall.Kill(-g.id(), syscall.SIGKILL)
	_ = g.leash.Close()
	_ = g.guard.Wait()
	<-g.exited
}
