package saltworker

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

//go:embed worker.py
var prelude string

const (
	// maxReply is the largest message that a minion takes.
	maxReply = 100 << 20
	tailSize = 2048
)

// errGaveUp says that Python has ended by itself, as it does when it has no Salt.
var errGaveUp = errors.New("it reports an error")

// worker is a Python process. Each message to and from it is a 32-bit length and msgpack.
type worker struct {
	options   payload.Raw // those that it was started with
	cmd       *exec.Cmd
	in        io.WriteCloser
	out       *os.File
	stderr    tail
	scratch   string
	exited    chan struct{}
	idleSince time.Time
}

// findPython returns the interpreter that most likely has Salt.
func findPython() string {
	const packaged = "/opt/saltstack/salt/bin/python3"
	if _, err := os.Stat(packaged); err == nil {
		return packaged
	}
	program, _ := exec.LookPath("salt-call")
	if file, err := os.Open(program); err == nil {
		defer file.Close()
		line, _ := bufio.NewReader(io.LimitReader(file, 4096)).ReadString('\n')
		if python, ok := strings.CutPrefix(strings.TrimSpace(line), "#!"); ok && strings.HasPrefix(filepath.Base(python), "python") {
			return python
		}
	}
	return "python3"
}

func startWorker(ctx context.Context, python, script string, options payload.Raw) (_ *worker, err error) {
	w := &worker{cmd: exec.Command(python, "-c", prelude+script), exited: make(chan struct{})}
	out, childOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	w.out, w.cmd.Stdout, w.cmd.Stderr, w.cmd.WaitDelay = out, childOut, &w.stderr, time.Second
	isolate(w.cmd)
	if w.scratch, err = os.MkdirTemp("", "saltwire-worker-"); err == nil {
		if w.in, err = w.cmd.StdinPipe(); err == nil {
			err = w.cmd.Start()
		}
	}
	_ = childOut.Close()
	if err != nil {
		return nil, errors.Join(err, out.Close(), os.RemoveAll(w.scratch))
	}
	go func() {
		_ = w.cmd.Wait() // what went wrong is on stderr
		close(w.exited)
	}()
	if _, err := w.call(ctx, new(payload.Builder).Raw("options", options).Text("scratch", w.scratch).Build()); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *worker) alive() bool {
	select {
	case <-w.exited:
		return false
	default:
		return true
	}
}

// stop ends the worker and what it has started.
func (w *worker) stop() {
	if w.alive() {
		kill(w.cmd)
	}
	<-w.exited // its input is closed by now, which ends a child that waits for a request
	_ = w.out.Close()
	_ = os.RemoveAll(w.scratch)
}

// call exchanges one message. After an error the worker is stopped.
func (w *worker) call(ctx context.Context, request payload.Raw) (payload.Raw, error) {
	keep := context.AfterFunc(ctx, func() {
		_ = w.in.Close()
		_ = w.out.Close()
	})
	reply, err := w.exchange(request)
	if !keep() {
		w.stop()
		return nil, context.Cause(ctx)
	}
	if err != nil {
		select {
		case <-w.exited: // so its own exit code is known
		case <-time.After(time.Second):
		}
		if w.stop(); w.cmd.ProcessState.ExitCode() > 0 && retry.Classify(err) != retry.Permanent {
			err = errGaveUp
		}
		return nil, fmt.Errorf("the worker ended: %w: %s", err, w.stderr.lastLine())
	}
	return reply, nil
}

func (w *worker) exchange(request payload.Raw) (payload.Raw, error) {
	if _, err := w.in.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(w.out, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxReply {
		return nil, retry.Mark(fmt.Errorf("its reply is over the limit of %d MiB", maxReply>>20), retry.Permanent)
	}
	reply := make([]byte, size)
	if _, err := io.ReadFull(w.out, reply); err != nil {
		return nil, err
	}
	return payload.Parse(reply)
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-tailSize):]
	return len(p), nil
}

func (t *tail) lastLine() string {
	text := strings.TrimSpace(string(*t))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
