package saltlab

import (
	"fmt"
	"log"
	"runtime"
	"slices"
	"time"
)

// Patience bounds every wait. It is generous because test machines are busy.
const Patience = 2 * time.Minute

// TB is the part of testing.TB that the lab needs.
type TB interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// Within runs f outside a test and then cleans up. It returns what f passed to
// Fatalf, which only f's own goroutine may call.
func Within(f func(TB)) error {
	s := new(scope)
	run := func(step func()) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			step()
		}()
		<-done
	}
	run(func() { f(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		run(cleanup)
	}
	return s.err
}

type scope struct {
	cleanups []func()
	err      error
}

func (s *scope) Helper()                         {}
func (s *scope) Cleanup(f func())                { s.cleanups = append(s.cleanups, f) }
func (s *scope) Failed() bool                    { return s.err != nil }
func (s *scope) Logf(format string, args ...any) { log.Printf(format, args...) }

func (s *scope) Fatalf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
	runtime.Goexit()
}

// Await polls until ready reports true, and fails after Patience.
func Await(t TB, what string, ready func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !ready(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
	}
}

func check(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("saltlab: %v", err)
	}
}
