// Package system runs programs and writes files on the minion's host.
package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/saltwire/saltwire/minion/internal/function"
)

// maxOutput bounds what is kept of one stream of a program.
const maxOutput = 64 << 20

var errOutput = fmt.Errorf("the program wrote more than %d MiB", maxOutput>>20)

// Run waits, as Salt does, until the program has ended and its children have closed its
// output too. It returns no error for a program that ran and failed. When ctx ends they are
// all killed, but after saltutil.term_job they are asked to end, and are waited for.
func Run(ctx context.Context, cmd *exec.Cmd, input []byte, joined bool) (stdout, stderr []byte, err error) {
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	feed, streams, err := startProgram(cmd, joined)
	if err != nil {
		return nil, nil, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var all sync.WaitGroup
	all.Go(func() {
		_, _ = feed.Write(input) // a program need not read it all
		_ = feed.Close()
	})
	var outputs [2][]byte
	for i, stream := range streams {
		all.Go(func() {
			var err error
			if outputs[i], err = io.ReadAll(io.LimitReader(stream, maxOutput+1)); err != nil || len(outputs[i]) > maxOutput {
				abort(cmp.Or(err, errOutput))
			}
		})
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		all.Wait()
		err = cmd.Wait() // last, so that its id is not given to another process while we may signal it
	}()
	select {
	case <-ended:
	case <-ctx.Done():
		endProgram(ctx, cmd, ended)
		// A daemon that has got away may still hold the pipes.
		_ = feed.Close()
		for _, stream := range streams {
			_ = stream.Close()
		}
		<-ended
	}
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		err = nil
	}
	return outputs[0], outputs[1], cmp.Or(context.Cause(ctx), err)
}

func startProgram(cmd *exec.Cmd, joined bool) (feed io.WriteCloser, streams []io.ReadCloser, err error) {
	inOwnGroup(cmd)
	feed, feedErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	streams = append(streams, stdout)
	if joined {
		cmd.Stderr = cmd.Stdout
	} else {
		var stderr io.ReadCloser
		stderr, err = cmd.StderrPipe()
		streams = append(streams, stderr)
	}
	// With an error in Err, Start only closes the pipes.
	cmd.Err = cmp.Or(cmd.Err, feedErr, outErr, err)
	return feed, streams, cmd.Start()
}

func endProgram(ctx context.Context, cmd *exec.Cmd, ended <-chan struct{}) {
	if alive := function.ScopeOf(ctx).Alive; alive != nil && alive.Err() == nil && errors.Is(context.Cause(ctx), function.ErrKilled) {
		signalAll(cmd.Process, syscall.SIGTERM)
		select {
		case <-ended:
			return
		case <-alive.Done():
		}
	}
	signalAll(cmd.Process, syscall.SIGKILL)
}

// Start starts a program that nobody waits for, and whose output is discarded.
func Start(cmd *exec.Cmd) error {
	inOwnGroup(cmd)
	err := cmd.Start()
	if err == nil {
		go func() { _ = cmd.Wait() }()
	}
	return err
}

// WriteProgram makes a temporary file, as os.CreateTemp does, that its owner may read and run.
func WriteProgram(dir, pattern string, content []byte) (name string, err error) {
	withoutForks(func() {
		var file *os.File
		if file, err = os.CreateTemp(dir, pattern); err != nil {
			return
		}
		name = file.Name()
		_, err = file.Write(content)
		if err = cmp.Or(err, file.Chmod(0o500), file.Close()); err != nil {
			_ = os.Remove(name)
		}
	})
	return name, err
}
