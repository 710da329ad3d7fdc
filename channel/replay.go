package channel

import (
	"context"
	"sync"
	"time"

	"github.com/saltwire/saltwire/payload"
)

const (
	replayWindow = 5 * time.Minute
	replayBytes  = 8 << 20
	// answerOverhead is about what an answer costs besides its result.
	answerOverhead = 200
)

// replayKey names a request by the end of its ciphertext. Under GCM a key's holder
// can choose those bytes, so without the sender it could claim another's answer.
type replayKey struct {
	sender string
	tag    [16]byte
}

type answer struct {
	done   chan struct{}
	result payload.Raw
	err    error
}

// replays remembers answers in two halves. When the young half is old or full
// enough it becomes the old one, whose content is dropped.
type replays struct {
	window time.Duration

	mu         sync.Mutex
	young, old map[replayKey]*answer
	since      time.Time
	size       int
}

// once runs handle, unless the same ciphertext has been or is being answered.
func (r *replays) once(ctx context.Context, sender string, sealed payload.Raw, handle func() (payload.Raw, error)) (payload.Raw, error) {
	key := replayKey{sender: sender}
	copy(key.tag[:], sealed[len(sealed)-len(key.tag):])
	a, first := r.claim(key)
	if !first {
		select {
		case <-a.done:
			return a.result, a.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	a.err = context.Canceled // stands if handle panics
	defer r.finish(key, a)
	a.result, a.err = handle()
	return a.result, a.err
}

func (r *replays) claim(key replayKey) (a *answer, first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.young == nil || r.size > replayBytes || time.Since(r.since) > r.window {
		r.young, r.old, r.since, r.size = map[replayKey]*answer{}, r.young, time.Now(), 0
	}
	if a = r.young[key]; a == nil {
		a = r.old[key]
	}
	if first = a == nil; first {
		a = &answer{done: make(chan struct{})}
		r.young[key] = a
		r.size += answerOverhead + len(key.sender)
	}
	return a, first
}

func (r *replays) finish(key replayKey, a *answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size += cap(a.result); a.err != nil {
		delete(r.young, key)
		delete(r.old, key)
	}
	close(a.done)
}
