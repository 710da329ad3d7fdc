// Package reply is what the layers of a master agree on about a reply that is not yet made. A handler can put it off,
// and can keep something until its result has been sealed: a buffer, or a place that bounds how many results exist at once.
package reply

import (
	"context"
	"sync"
)

type key struct{}

type scope struct {
	context.Context
	mu     sync.Mutex
	after  []func()
	sealed bool
}

func (s *scope) Value(k any) any {
	if k == (key{}) {
		return s
	}
	return s.Context.Value(k)
}

// Begin returns the context for a handler, and the function to call once its result is no longer needed.
func Begin(ctx context.Context) (context.Context, func()) {
	s := &scope{Context: ctx}
	return s, func() {
		s.mu.Lock()
		s.sealed = true
		s.mu.Unlock()
		for _, f := range s.after {
			f()
		}
	}
}

// Defer calls f once the result of the request that ctx belongs to has been sealed, or at once if there is no such request.
func Defer(ctx context.Context, f func()) {
	if s, ok := ctx.Value(key{}).(*scope); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.sealed {
			s.after = append(s.after, f)
			return
		}
	}
	f()
}

// A Lender returns an empty buffer for a reply of some size, once the memory budget has room
// for it. The handler must return that buffer, which the server may use again after writing it.
type Lender interface {
	Lend(size int) ([]byte, error)
}

// Later is the error of a handler whose request is to wait without a goroutine.
type Later struct {
	// Wait has ready called once, and does not block.
	Wait func(ready func())
	// Finish then does the rest of the handler's work.
	Finish func() ([]byte, error)
}

func (*Later) Error() string { return "the request waits for its turn" }

// LaterOf returns nil for any other error.
func LaterOf(err error) *Later {
	later, _ := err.(*Later) //nolint:errorlint // it is never wrapped
	return later
}

// Await takes a handler's results. If the request was put off, it waits on this goroutine and finishes it.
func Await(answer []byte, err error) ([]byte, error) {
	later := LaterOf(err)
	if later == nil {
		return answer, err
	}
	ready := make(chan struct{})
	later.Wait(func() { close(ready) })
	<-ready
	return later.Finish()
}
