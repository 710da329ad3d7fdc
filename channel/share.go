package channel

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A request of up to smallRequest bytes does not count towards its kind's share.
	smallRequest = 8 << 10
	shareBytes   = 16 << 20
	// stalledAfter is how long a kind may finish no request before those that wait for it are
	// shed. It outlasts the event bus's wait for a reader that has stopped.
	stalledAfter = 6 * time.Second
)

var errShed = errors.New("shed, as requests of its kind are stalled and would take the memory of others")

// share bounds the bytes of one kind's requests that are being handled. The others wait in
// order, whether or not their senders do: a return may be on its last try.
type share struct {
	bytes *semaphore.Weighted

	mu       sync.Mutex
	present  int       // requests that are being handled or wait
	progress time.Time // when one last succeeded, or the kind began to be busy
}

func (s *share) note(present int, progress bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if progress || s.present == 0 {
		s.progress = time.Now()
	}
	s.present += present
}

func (s *share) patience() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return stalledAfter - time.Since(s.progress)
}

// enter waits for room, and returns the function to call with the request's outcome.
func (s *share) enter(size int) (leave func(error), err error) {
	if size <= smallRequest {
		return func(error) {}, nil
	}
	s.note(1, false)
	weight := int64(min(size, shareBytes))
	if !s.bytes.TryAcquire(weight) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		var watch func()
		watch = func() {
			if left := s.patience(); left <= 0 {
				cancel()
			} else if ctx.Err() == nil {
				time.AfterFunc(left, watch)
			}
		}
		if watch(); s.bytes.Acquire(ctx, weight) != nil {
			s.note(-1, false)
			return nil, errShed
		}
	}
	return func(err error) {
		s.note(-1, err == nil)
		s.bytes.Release(weight)
	}, nil
}
