package event_test

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/payload"
)

func TestDeliverWaitsForAReaderOnlyWhileItReadsAndForABoundedTime(t *testing.T) {
	for name, c := range map[string]struct {
		pause    time.Duration
		all      bool
		mostHeld time.Duration
	}{
		"steady":   {10 * time.Millisecond, true, 10 * time.Second},
		"too slow": {time.Second, false, 31 * time.Second},
		"stuck":    {time.Hour, false, 4 * time.Second},
	} {
		bubble.Test(t, func(t *testing.T) {
			const events = 1000
			bus, got := event.NewBus(event.BusConfig{QueueBytes: 100 << 10}), 0
			sub, _ := bus.Subscribe(t.Context(), "big")
			var sources, reader sync.WaitGroup
			reader.Go(func() {
				for _, err := range sub.Events(t.Context()) {
					if errors.Is(err, event.ErrGap) {
						return
					} else if err == nil {
						got++
					}
					time.Sleep(c.pause)
				}
			})
			start, data := time.Now(), new(payload.Builder).Bytes("data", make([]byte, 10<<10)).Build()
			for range events {
				sources.Go(func() { _ = bus.Deliver(t.Context(), event.Event{Tag: "big", Data: data}) })
			}
			synctest.Wait()
			if err := bus.Deliver(t.Context(), event.Event{Tag: "other"}); err != nil || time.Since(start) > 0 {
				t.Errorf("%s: an event that the reader does not want waited %v: %v", name, time.Since(start), err)
			}
			sources.Wait()
			held := time.Since(start)
			_ = bus.Close()
			if reader.Wait(); (got == events) != c.all || held > c.mostHeld {
				t.Errorf("%s: got %d events, whose sources were held for %v", name, got, held)
			}
		})
	}
}
