package pillar

import (
	"context"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
)

func TestMinionsThatHangLeavePlacesForOthers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p := newPlaces(2)
		enter := func(minion string) func(bool) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			leave, _ := p.enter(ctx, minion)
			return leave
		}
		first := enter("a")
		if enter("a") != nil {
			t.Fatal("a minion got a second place")
		}
		enter("b")(true)
		first(true)
		again := enter("a")
		if enter("b") != nil {
			t.Fatal("two minions that have hung took all places")
		}
		enter("c")(false)
		again(false)
		enter("b")(false)
		if len(p.minions) > 0 {
			t.Errorf("%d minions are still remembered", len(p.minions))
		}
	})
}
