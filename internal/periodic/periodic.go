// Package periodic repeats work.
package periodic

import (
	"context"
	"time"
)

// Every calls f after each pause, until ctx ends.
func Every(ctx context.Context, pause time.Duration, f func()) {
	for timer := time.NewTimer(pause); ; timer.Reset(pause) {
		select {
		case <-timer.C:
			f()
		case <-ctx.Done():
			timer.Stop()
			return
		}
	}
}
