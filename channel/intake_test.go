package channel

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/reply"
)

func TestIntakePacesABurstUnlessItsHandlerIsSlow(t *testing.T) {
	const places, burst = 4, 400
	for _, c := range []struct {
		name       string
		takes      time.Duration
		atOnce     int
		lastBegins time.Duration
	}{
		{"quick", time.Millisecond, places, 99 * time.Millisecond},
		{"slow", 110 * time.Millisecond, burst - 27*places, intakePatience},
		{"stalled", time.Hour, burst, intakeStall},
	} {
		t.Run(c.name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				in := &intake{free: places}
				var mu sync.Mutex
				var group sync.WaitGroup
				var begins []time.Duration
				running, most, start := 0, 0, time.Now()
				handle := func() ([]byte, error) {
					mu.Lock()
					running++
					most, begins = max(most, running), append(begins, time.Since(start))
					mu.Unlock()
					time.Sleep(c.takes)
					mu.Lock()
					defer mu.Unlock()
					running--
					return nil, nil
				}
				for range burst {
					group.Go(func() { _, _ = reply.Await(in.pace(handle)) })
				}
				group.Wait()
				if len(begins) != burst || most != c.atOnce || slices.Max(begins) != c.lastBegins {
					t.Errorf("%d were handled, %d at once, and the last after %v", len(begins), most, slices.Max(begins))
				}
				if in.free != places || in.jammed {
					t.Errorf("%d places are free afterwards, and jammed is %v", in.free, in.jammed)
				}
			})
		})
	}
}
