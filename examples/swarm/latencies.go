package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const maxSamples = 100_000

// latencies keeps an even sample of durations.
type latencies struct {
	mu      sync.Mutex
	samples []time.Duration
	count   int
	longest time.Duration
}

// add returns how many there have been.
func (l *latencies) add(d time.Duration) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count, l.longest = l.count+1, max(l.longest, d)
	if len(l.samples) < maxSamples {
		l.samples = append(l.samples, d)
	} else if i := rand.IntN(l.count); i < maxSamples {
		l.samples[i] = d
	}
	return l.count
}

func (l *latencies) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count == 0 {
		return "none"
	}
	slices.Sort(l.samples)
	at := func(percent int) time.Duration { return l.samples[len(l.samples)*percent/100].Round(time.Microsecond) }
	return fmt.Sprintf("count %d, median %v, 90%% %v, 99%% %v, longest %v", l.count, at(50), at(90), at(99), l.longest.Round(time.Microsecond))
}
