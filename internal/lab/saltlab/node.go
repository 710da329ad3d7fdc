//go:build unix

package saltlab

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Options are settings in Salt's configuration. They replace the lab's own, and nil removes one.
type Options map[string]any

// Node is a daemon with its configuration and folders. It does not run until it is started.
type Node struct {
	// Release is used by the next Start, Run or Python. Change it to upgrade in place.
	Release string
	// Program, if set, is started as "Program -c Dir" in place of Salt's daemon.
	Program string
	// Dir holds the configuration file and the other folders.
	Dir, PKIDir, CacheDir, SockDir string

	t       TB
	role    string // the daemon is salt-<role>
	file    string // name of the configuration file
	options Options
	ports   []int
	ready   func() bool
	group   *group
	args    []string
	logFrom int // where the log of the latest start begins
}

func newNode(t TB, release, role, file, dir string) *Node {
	t.Helper()
	me, err := user.Current()
	check(t, err)
	n := &Node{
		Release: release, Dir: dir, args: []string{"-c", dir}, t: t, role: role, file: file,
		PKIDir: filepath.Join(dir, "pki"), CacheDir: filepath.Join(dir, "cache"), SockDir: filepath.Join(dir, "sock"),
	}
	n.options = Options{
		"root_dir": dir, "pki_dir": n.PKIDir, "cachedir": n.CacheDir, "sock_dir": n.SockDir,
		"user": me.Username, "log_level": "warning", "log_level_logfile": "quiet",
		"enable_fqdns_grains": false, "enable_gpu_grains": false,
	}
	t.Cleanup(func() {
		n.Kill()
		if log := n.Log(); t.Failed() && log != "" {
			t.Logf("end of the log of %s %s in %s:\n%s", role, n.Release, dir, tail(log))
		}
	})
	return n
}

// Configure changes options and writes the configuration file, for the next start.
func (n *Node) Configure(options Options) {
	n.t.Helper()
	maps.Copy(n.options, options)
	maps.DeleteFunc(n.options, func(_ string, v any) bool { return v == nil })
	text, err := json.MarshalIndent(n.options, "", " ") // JSON is YAML.
	check(n.t, err)
	WriteFiles(n.t, n.Dir, map[string]string{n.file: string(text)})
}

// Start starts the daemon and waits until it is ready.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.AwaitReady()
}

// Launch starts the daemon without waiting, so that several can start side by side.
func (n *Node) Launch() {
	n.t.Helper()
	if n.group != nil {
		n.t.Fatalf("saltlab: the %s in %s is already started", n.role, n.Dir)
	}
	program := n.Program
	if program == "" {
		program = filepath.Join(Bin(n.t, n.Release), "salt-"+n.role)
	}
	// Salt's minion does not start while the process that this file names is there, even as a killed one that nobody has reaped.
	check(n.t, os.RemoveAll(filepath.Join(n.Dir, "var", "run", "process_responsibility_salt-minion.pid")))
	n.logFrom = len(n.Log())
	log, err := os.OpenFile(n.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(n.t, err)
	defer log.Close()
	cmd := exec.Command(program, n.args...) //nolint:noctx // Kill ends it.
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.Dir, log, log
	n.group, err = startGroup(cmd)
	check(n.t, err)
}

// AwaitReady waits until a master or an API listens, a real minion has signed in
// and takes jobs, or a syndic's key is accepted. For a minion that is another
// Program, use Master.AwaitMinions.
func (n *Node) AwaitReady() {
	n.t.Helper()
	n.await("be ready", func() bool {
		for _, port := range n.ports {
			if !listening(port) {
				return false
			}
		}
		return n.ready == nil || n.ready()
	})
}

// AwaitLog waits until the daemon has logged text since its latest start.
func (n *Node) AwaitLog(text string) {
	n.t.Helper()
	n.await("log "+text, func() bool { return n.logged(text) })
}

func (n *Node) logged(text string) bool { return strings.Contains(n.Log()[n.logFrom:], text) }

func (n *Node) await(what string, done func() bool) {
	n.t.Helper()
	Await(n.t, "the "+n.role+" to "+what, func() bool {
		running := n.Running()
		if done() {
			return true
		}
		if !running {
			n.t.Fatalf("saltlab: the %s in %s ended before it could %s", n.role, n.Dir, what)
		}
		return false
	})
}

// Running reports whether the daemon's first process is alive.
func (n *Node) Running() bool { return n.group != nil && !n.group.exitsWithin(time.Millisecond) }

// Signal sends a signal, such as SIGSTOP, to all of the daemon's processes.
func (n *Node) Signal(signal syscall.Signal) {
	n.t.Helper()
	if n.group == nil {
		n.t.Fatalf("saltlab: the %s in %s is not started", n.role, n.Dir)
	}
	check(n.t, syscall.Kill(-n.group.id(), signal))
}

// Stop asks the daemon to end, and kills what is left after ten seconds. It
// returns the exit code, which is -1 after a kill.
func (n *Node) Stop() int {
	g := n.group
	if g == nil {
		return -1
	}
	_ = g.cmd.Process.Signal(syscall.SIGTERM)
	g.exitsWithin(10 * time.Second)
	n.Kill()
	return g.cmd.ProcessState.ExitCode()
}

// Kill ends all of the daemon's processes at once, and waits until they are gone.
func (n *Node) Kill() {
	if g := n.group; g != nil {
		n.group = nil
		g.kill()
		Await(n.t, "killed processes to end", func() bool { return len(groupMembers(g.id())) == 0 })
	}
}

// Restart kills the daemon and starts it again.
func (n *Node) Restart() {
	n.t.Helper()
	n.Kill()
	n.Start()
}

// Log returns all that the daemon has printed.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.logPath())
	return string(text)
}

func (n *Node) logPath() string { return filepath.Join(n.Dir, n.role+".log") }
