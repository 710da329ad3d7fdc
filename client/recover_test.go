package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	ct "github.com/saltwire/saltwire/internal/lab/clienttest"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/retry"
)

// shelf is a master whose job cache gains one return each second, and counts how many are read.
type shelf struct {
	script
	began   time.Time
	reads   atomic.Int64
	damaged string
}

var errDamaged = errors.New("the file is damaged")

func newShelf(n int) *shelf {
	s := &shelf{began: time.Now()}
	s.bus = event.NewBus(event.BusConfig{})
	for i := range n {
		s.receipt.Minions = append(s.receipt.Minions, fmt.Sprintf("m%03d", i))
	}
	return s
}

func (s *shelf) Index(_ context.Context, jid string) (job.Index, error) {
	ids := s.receipt.Minions
	return job.Index{Minions: ids, Returned: ids[:min(int(time.Since(s.began).Seconds()), len(ids))], Read: func(_ context.Context, id string) (job.Return, error) {
		if s.reads.Add(1); id == s.damaged {
			return job.Return{}, errDamaged
		}
		return job.Return{JID: jid, Minion: id, Value: payload.Bool(true), Success: true}, nil
	}}, nil
}

func TestEachTrimmedReturnIsReadOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := newShelf(400)
		defer s.timers.Wait()
		r := ct.Request("*", "test.ping")
		r.JID, r.Timeout = "J", time.Hour
		run := ct.Must(ct.Must(client.New(s, client.Config{})).Start(t.Context(), r))
		for i, id := range s.receipt.Minions {
			s.fire(time.Duration(i)*time.Second, "salt/job/J/ret/"+id, `{"jid":"J","id":"`+id+`","return":"VALUE_TRIMMED"}`)
		}
		if values, err := client.Collect[bool](t.Context(), run); err != nil || len(values) != 400 || s.reads.Load() != 400 {
			t.Errorf("%d values from %d reads: %v", len(values), s.reads.Load(), err)
		}
	})
}

func TestStoredReturnsAreReadAsTheCallerAsks(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := newShelf(20)
		s.damaged = "m019"
		defer s.timers.Wait()
		time.Sleep(time.Minute)
		var taken int64
		for r, err := range client.Results[bool](t.Context(), ct.Must(ct.Must(client.New(s, client.Config{})).Attach(t.Context(), "J"))) {
			if taken++; err != nil || r.Minion != s.damaged && s.reads.Load() != taken {
				t.Errorf("result %d came after %d reads: %v", taken, s.reads.Load(), err)
			}
			if errors.Is(r.Err, errDamaged) != (r.Minion == s.damaged) {
				t.Errorf("%s: %v", r.Minion, r.Err)
			}
		}
		if taken != 20 {
			t.Errorf("%d results", taken)
		}
	})
}

func TestTheClientsLoopsFollowItsPolicy(t *testing.T) {
	on(t, "local", func(t *testing.T, rig *ct.Rig, s ct.Subject) {
		var pauses []time.Duration
		c := ct.Must(client.New(s.Backend, client.Config{Retry: retry.Policy{
			Backoff: func() backoff.BackOff { return backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Second), 2) },
			OnRetry: func(_ error, _ retry.Class, pause time.Duration) { pauses = append(pauses, pause) },
		}}))
		expect := func(what string, err, want error) {
			if !errors.Is(err, want) || !slices.Equal(pauses, []time.Duration{time.Second, time.Second}) {
				t.Errorf("%s gave %v after the pauses %v", what, err, pauses)
			}
			pauses = nil
		}
		expect("a wait for a minion without a key", c.WaitFor(t.Context(), "nobody"), job.ErrNoMatch)
		run := ct.Must(c.Start(t.Context(), ct.Request("web1", "test.sleep", 600)))
		rig.StopMaster()
		_, err := ct.Outcomes(t.Context(), run)
		expect("a run without its master", err, client.ErrUnreachable)
	})
}
