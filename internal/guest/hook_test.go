package guest

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"
)

func TestCallsOfAStuckHookAreLeftOutBeyondALimit(t *testing.T) {
	var log bytes.Buffer
	host := &Host{Log: slog.New(slog.NewTextHandler(&log, nil)), Life: t.Context()}
	h, release, calls := Hook{Host: host, Width: 1}, make(chan struct{}), 0
	for range 5 {
		h.Post("Hooks.OnJob", 9<<20, func(context.Context) { <-release; calls++ })
	}
	close(release)
	if host.Crew.Wait(time.Minute); calls != 4 || strings.Count(log.String(), "a call is left out") != 1 {
		t.Errorf("%d calls, and the log has %s", calls, &log)
	}
}
