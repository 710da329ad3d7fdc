package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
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

// script is a master that does only what a test tells it to. Its job cache stays empty.
type script struct {
	client.Backend
	bus     *event.Bus
	receipt job.Receipt
	answers map[string]string // to probes, by minion
	mute    bool              // whether publishes have no event
	timers  sync.WaitGroup
}

func (s *script) Subscribe(ctx context.Context, globs ...string) (*event.Subscription, error) {
	return s.bus.Subscribe(ctx, globs...)
}

func (s *script) Lookup(context.Context, string) (job.Record, error) {
	return job.Record{}, job.ErrNotFound
}

func (s *script) Publish(_ context.Context, r job.Request) (job.Receipt, error) {
	if !s.mute {
		s.fire(0, "salt/job/"+r.JID+"/new", `{}`)
	}
	for id, answer := range s.answers {
		if r.Fun == "saltutil.find_job" {
			s.fire(0, "salt/job/"+r.JID+"/ret/"+id, fmt.Sprintf(`{"jid":%q,"id":%q,"return":%s}`, r.JID, id, answer))
		}
	}
	receipt := s.receipt
	receipt.JID = r.JID
	return receipt, nil
}

func (s *script) fire(after time.Duration, tag, data string) {
	s.timers.Go(func() {
		time.Sleep(after)
		_ = s.bus.Forward(event.Event{Tag: tag, Data: ct.Must(payload.FromJSON([]byte(data)))})
	})
}

type cue struct {
	second    int
	tag, data string
}

func returns(second int, id string) cue {
	return cue{second, "salt/job/J/ret/" + id, `{"jid":"J","id":"` + id + `","return":true}`}
}

func below(second int, ids string) cue {
	return cue{second, "syndic/s/salt/job/J/new", `{"minions":` + ids + `}`}
}

func TestWhenARunEnds(t *testing.T) {
	one, viaSyndic := job.Receipt{Minions: []string{"a"}}, job.Receipt{Syndics: true}
	withSyndic := job.Receipt{Minions: []string{"s"}, Syndics: true}
	for name, c := range map[string]struct {
		target  string
		receipt job.Receipt
		answers map[string]string
		mute    bool
		cues    []cue
		want    string
		second  int
		err     error
	}{
		"a return before the reply":     {receipt: one, cues: []cue{returns(0, "a")}, want: "a=true"},
		"a dead minion":                 {receipt: one, want: "a=silent", second: 15},
		"a return after an empty probe": {receipt: one, answers: map[string]string{"a": "{}"}, cues: []cue{returns(14, "a")}, want: "a=true", second: 14},
		"a job of an hour":              {receipt: one, answers: map[string]string{"a": `{"pid":1}`}, cues: []cue{returns(3601, "a")}, want: "a=true", second: 3601},
		"a probe that fails":            {receipt: one, answers: map[string]string{"a": `"no such function"`}, want: "a=silent", second: 15},
		"strangers and repeats":         {receipt: one, cues: []cue{returns(1, "b"), returns(2, "b"), returns(3, "a")}, want: "a=true b=true", second: 3},
		"an unreadable return":          {receipt: one, cues: []cue{{1, "salt/job/J/ret/a", `{}`}, returns(2, "a")}, want: "a=true", second: 2},
		"another job with the prefix":   {receipt: one, cues: []cue{{1, "salt/job/J2/ret/a", `{"jid":"J2","id":"a","return":1}`}}, want: "a=silent", second: 15},
		"a bus that lags":               {receipt: one, mute: true, cues: []cue{returns(40, "a")}, want: "a=true", second: 40},
		"a bus that is dead":            {receipt: one, mute: true, want: "a=silent", second: 75, err: client.ErrUnreachable},
		"a minion's own event": {
			receipt: one, cues: []cue{{1, "salt/job/J/ret/a", `{"cmd":"_minion_event","jid":"J","id":"a","return":1}`}}, want: "a=silent", second: 15,
		},
		"every field trimmed": {
			receipt: one, cues: []cue{{1, "salt/job/J/ret/a", `{"jid":"VALUE_TRIMMED","id":"VALUE_TRIMMED","return":"VALUE_TRIMMED"}`}}, want: "a=trimmed", second: 11,
		},
		"a syndic that says nothing":     {receipt: viaSyndic, second: 20, err: client.ErrNoAnswer},
		"a named minion behind it":       {target: "x", receipt: viaSyndic, want: "x=silent", second: 20},
		"a named minion needs no wait":   {target: "x", receipt: viaSyndic, cues: []cue{returns(1, "x")}, want: "x=true", second: 1},
		"a syndic is not a minion":       {receipt: withSyndic, cues: []cue{below(1, `["x"]`), returns(2, "x")}, want: "x=true", second: 5},
		"a frozen syndic":                {receipt: withSyndic, want: "s=silent", second: 20},
		"a dead minion behind a syndic":  {receipt: withSyndic, cues: []cue{below(1, `["x","y"]`), returns(2, "x")}, want: "x=true y=silent", second: 20},
		"a long job that no syndic told": {receipt: viaSyndic, answers: map[string]string{"x": `{"pid":1}`}, cues: []cue{returns(61, "x")}, want: "x=true", second: 61},
		"a minion with its syndic's id": {
			receipt: withSyndic, answers: map[string]string{"s": `{"pid":1}`}, cues: []cue{below(1, `["x"]`), returns(2, "x"), returns(31, "s")},
			want: "s=true x=true", second: 31,
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				s := &script{bus: event.NewBus(event.BusConfig{}), receipt: c.receipt, answers: c.answers, mute: c.mute}
				defer s.timers.Wait()
				r := ct.Request("*", "test.ping")
				if r.JID = "J"; c.target != "" {
					r.Target.Expr = c.target
				}
				steady := retry.Policy{Backoff: func() backoff.BackOff { return backoff.NewConstantBackOff(5 * time.Second) }}
				run := ct.Must(ct.Must(client.New(s, client.Config{Retry: steady})).Start(t.Context(), r))
				for _, cue := range c.cues {
					s.fire(time.Duration(cue.second)*time.Second, cue.tag, cue.data)
				}
				began := time.Now()
				got, err := ct.Outcomes(t.Context(), run)
				if second := int(time.Since(began).Seconds()); got != c.want || !errors.Is(err, c.err) || second != c.second {
					t.Errorf("got %q, %v after %d s; want %q, %v after %d s", got, err, second, c.want, c.err, c.second)
				}
			})
		})
	}
}

func TestASyndicWithABacklogIsWaitedForAndNotProbed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := &script{bus: event.NewBus(event.BusConfig{}), receipt: job.Receipt{Syndics: true}}
		c := ct.Must(client.New(s, client.Config{}))
		var calls sync.WaitGroup
		for i := range 30 { // the syndic takes two seconds for each
			run := ct.Must(c.Start(t.Context(), ct.Request("x", "test.ping")))
			after := time.Duration(i+1) * 2010 * time.Millisecond
			s.fire(after, "syndic/s/salt/job/"+run.JID+"/new", `{"minions":["x"]}`)
			s.fire(after+time.Microsecond, "salt/job/"+run.JID+"/ret/x", `{"jid":"`+run.JID+`","id":"x","return":true}`)
			calls.Go(func() { ct.Expect(t, "x=true")(run, nil) })
			time.Sleep(time.Millisecond)
		}
		if calls.Wait(); c.Stats().Probes > 0 {
			t.Errorf("got %+v", c.Stats())
		}
	})
}

func TestASlowReaderMakesNoMinionSilent(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := &script{bus: event.NewBus(event.BusConfig{}), receipt: job.Receipt{Minions: []string{"a", "b", "c"}}}
		r := ct.Request("*", "test.ping")
		r.JID = "J"
		run := ct.Must(ct.Must(client.New(s, client.Config{})).Start(t.Context(), r))
		for i, id := range s.receipt.Minions {
			cue := returns(6+i, id)
			s.fire(time.Duration(cue.second)*time.Second, cue.tag, cue.data)
		}
		for r, err := range client.Results[bool](t.Context(), run) {
			if time.Sleep(time.Hour); err != nil || r.Err != nil {
				t.Errorf("got %v, %v", err, r.Err)
			}
		}
		if _, err := client.Collect[bool](t.Context(), run); err == nil {
			t.Error("a second reading looks like an empty success")
		}
	})
}
