package bubble_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
)

// A timer that nobody was waiting for is fired by its reader, and so on the reader's thread.
func TestTimersThatAreReadLateDoNotCrashTheRaceDetector(t *testing.T) {
	threads := runtime.GOMAXPROCS(0)
	bubble.Test(t, func(*testing.T) {
		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() {
				for range 3000 {
					late := time.After(time.Millisecond)
					time.Sleep(2 * time.Millisecond)
					<-late
				}
			})
		}
		readers.Wait()
	})
	if now := runtime.GOMAXPROCS(0); now != threads {
		t.Errorf("later tests have %d threads, not %d", now, threads)
	}
}
