// Package bubble starts the tests that run on the clock of testing/synctest.
package bubble

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

// Test is [synctest.Test], on one thread if the race detector is on. Go 1.26 lets two threads
// fire a bubble's timers in one context of the detector, which then crashes (go.dev/issue/78156).
// Races are still found, since the detector looks for missing order, and not for overlap.
func Test(t *testing.T, f func(*testing.T)) {
	t.Helper()
	if race {
		narrow()
		defer widen()
	}
	synctest.Test(t, f) //nolint:forbidigo // this is the call that all others go through
}

var (
	mu      sync.Mutex
	running int // bubbles of parallel tests overlap
	threads int // before the first of them
)

func narrow() {
	mu.Lock()
	defer mu.Unlock()
	if running++; running == 1 {
		threads = runtime.GOMAXPROCS(1)
	}
}

func widen() {
	mu.Lock()
	defer mu.Unlock()
	if running--; running == 0 {
		runtime.GOMAXPROCS(threads)
	}
}
