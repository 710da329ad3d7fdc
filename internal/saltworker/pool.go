// Package saltworker runs Salt's own code in Python processes, for the pillar and for a site's plug-ins.
package saltworker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"sync"
	"time"

	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// startPause is how long the failure to start a worker answers for later requests.
const startPause = 5 * time.Second

// ErrNoSalt is wrapped by the error of a worker that cannot start, and never will as things are.
var ErrNoSalt = errors.New("start Salt")

// Pool starts a worker for each call that finds none idle. Its caller bounds the calls at once.
type Pool struct {
	// Python is the interpreter. If it is empty, the one that most likely has Salt is taken.
	Python string
	// Script follows worker.py, and Options are those of Salt's master. After the first call only [Pool.Change] may set those.
	Script  string
	Options payload.Raw

	mu       sync.Mutex
	idle     []*worker
	failure  error
	failedAt time.Time
}

// Call sends a request to a worker and returns its reply. A reply with the field "call" is a question
// of the worker's, which serve answers. When ctx ends, the worker is killed with all that it has started.
func (p *Pool) Call(ctx context.Context, request payload.Raw, serve func(context.Context, payload.Raw) payload.Raw) (payload.Raw, error) {
	w, err := p.take(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := w.call(ctx, request)
	for err == nil && serve != nil && reply.Get("call") != nil {
		reply, err = w.call(ctx, serve(ctx, reply))
	}
	if err == nil {
		p.mu.Lock()
		w.idleSince, p.idle = time.Now(), append(p.idle, w)
		p.mu.Unlock()
	}
	return reply, err
}

// Change gives later calls the options that edit makes of the present ones. Calls that are under way keep theirs.
func (p *Pool) Change(edit func(payload.Raw) payload.Raw) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Options = edit(p.Options)
}

// Trim ends the workers that have been idle for some time, but for the latest few.
func (p *Pool) Trim(idle time.Duration, keep int) {
	p.mu.Lock()
	n := 0
	for n < len(p.idle)-keep && time.Since(p.idle[n].idleSince) >= idle {
		n++
	}
	old := p.idle[:n:n]
	p.idle = p.idle[n:]
	p.mu.Unlock()
	for _, w := range old {
		w.stop()
	}
}

func (p *Pool) takeIdle() (w *worker, options payload.Raw) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		w, p.idle = p.idle[last], p.idle[:last]
	}
	return w, p.Options
}

func (p *Pool) take(ctx context.Context) (*worker, error) {
	w, options := p.takeIdle()
	for ; w != nil; w, options = p.takeIdle() {
		if w.alive() && bytes.Equal(w.options, options) {
			return w, nil
		}
		w.stop()
	}
	p.mu.Lock()
	failure, at := p.failure, p.failedAt
	p.mu.Unlock()
	if failure != nil && time.Since(at) < startPause {
		return nil, failure
	}
	python := p.Python
	if python == "" {
		python = findPython()
	}
	w, err := startWorker(ctx, python, p.Script, options)
	if err == nil {
		w.options = options
		return w, nil
	} else if errors.Is(ctx.Err(), context.Canceled) {
		return nil, err
	}
	const hint = "(saltwire: {salt_python: PATH} names another interpreter)"
	if _, missing := errors.AsType[*exec.Error](err); missing || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, errGaveUp) {
		err = retry.Mark(fmt.Errorf("%w with %s %s: %w", ErrNoSalt, python, hint, err), retry.Permanent)
	} else {
		err = fmt.Errorf("start Salt with %s %s: %w", python, hint, err)
	}
	p.mu.Lock()
	p.failure, p.failedAt = err, time.Now()
	p.mu.Unlock()
	return nil, err
}
