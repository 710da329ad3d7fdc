package pillar

import (
	"context"
	"fmt"
	"maps"
)

const (
	maxReasons    = 100
	maxReasonSize = 300
)

// Stats counts the requests that a Tree has answered.
type Stats struct {
	// InGo counts the requests for which Salt was not needed, and BySalt those that went to its compiler, or would have.
	InGo, BySalt uint64
	// Failed counts those of both kinds that ended in an error, or in a pillar with _errors.
	Failed uint64
	// Reasons says why requests needed Salt, and how often. It has the first hundred,
	// each with a file and a line if it comes from a template. The rest count as "other".
	Reasons map[string]uint64
}

// Stats returns the counts so far.
func (t *Tree) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	stats := t.stats
	stats.Reasons = maps.Clone(stats.Reasons)
	return stats
}

// record counts a request. The reason is nil unless it needed Salt.
func (t *Tree) record(ctx context.Context, minion string, reason error, failed bool) {
	if reason == nil {
		t.trace.DebugContext(ctx, "a pillar was made in Go", "minion", minion, "failed", failed)
	} else {
		t.trace.DebugContext(ctx, "a pillar needed Salt's compiler", "minion", minion, "failed", failed, "reason", reason)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if failed {
		t.stats.Failed++
	}
	if reason == nil {
		t.stats.InGo++
		return
	}
	text := fmt.Sprintf("%.*s", maxReasonSize, reason)
	if t.stats.BySalt++; t.stats.Reasons == nil {
		t.stats.Reasons = map[string]uint64{}
	} else if t.stats.Reasons[text] == 0 && len(t.stats.Reasons) >= maxReasons {
		text = "other"
	}
	t.stats.Reasons[text]++
}
