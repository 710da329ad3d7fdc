package match

import (
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/lab/bubble"
)

// A bubble panics if a goroutine outlives it.
func TestOrdinaryLookAroundLeavesNoGoroutine(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		for _, pattern := range []string{`(?!db).*`, `web(?=\d)\d+\..*`, `(?<!x)(web|app)\d+.*`} {
			re, err := CompileRegexp(pattern)
			if id := "web12.east.example.com"; err != nil || !re.MatchWhole(id) || re.start.short < len(id) {
				t.Errorf("%s: %v, %+v", pattern, err, re)
			}
		}
	})
}

func TestWhatMayTakeLongIsTimed(t *testing.T) {
	for _, expr := range []string{`(a+)+b`, `(a|a){40}b`, `(?x)(a|a) *b`, strings.Repeat("a?", 40), strings.Repeat("(a|a)", 40), strings.Repeat(".*", 9)} {
		if short := shortText(`\A` + expr); short > 5 {
			t.Errorf("%s is not timed up to %d bytes", expr, short)
		}
	}
}
