package logs

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
)

func TestPeersCannotFillTheLog(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var out strings.Builder
		log, long := Limited(slog.New(slog.NewTextHandler(&out, nil))), strings.Repeat("x", 10*maxValue)
		for range 1000 {
			log.Warn("refused", "id", long, "error", errors.New(long), "n", 7)
		}
		if lines := strings.Count(out.String(), "... n=7\n"); lines != 200 || out.Len() > lines*(2*maxValue+100) {
			t.Errorf("%d records of %d bytes", lines, out.Len())
		}
	})
}

func TestWhatIsLeftOutIsCountedAndNoLevelHidesAnother(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := Limited(slog.New(slog.NewTextHandler(&out, nil)))
		for range 300 {
			log.Info("pending")
		}
		log.Error("disk full")
		time.Sleep(2 * time.Second)
		synctest.Wait()
		for _, want := range []string{`msg="disk full"`, "like=pending count=100"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("the log lacks %s", want)
			}
		}
	})
}
