package event

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/internal/match"
	"github.com/saltwire/saltwire/payload"
)

func TestFireStampsAndForwardDoesNot(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		bus := NewBus(BusConfig{})
		sub := subscribe(t, bus)
		old := fromJSON("a", `{"_stamp":"old","n":1}`)
		fire(t, bus, old)
		expectSame(t, next(t, sub), fromJSON("a", `{"n":1,"_stamp":"2000-01-01T00:00:00.000000"}`))
		time.Sleep(89855 * time.Microsecond)
		for _, entries := range []int{0, 15, 16, 1 << 16} {
			fire(t, bus, fromJSON("a", `{`+strings.TrimSuffix(strings.Repeat(`"n":1,`, entries), ",")+`}`))
			if e := must(next(t, sub).checked()); e.Data.Len() != entries+1 || e.text(stampKey) != "2000-01-01T00:00:00.089855" {
				t.Errorf("%d entries became %.200s", entries, e.Data)
			}
		}
		if err := bus.Forward(old); err != nil {
			t.Fatal(err)
		}
		expectSame(t, next(t, sub), old)
	})
}

func TestRefusesWhatSaltCannotRead(t *testing.T) {
	bus := NewBus(BusConfig{})
	for _, e := range []Event{
		{}, {Tag: "a\n\nb"}, {Tag: "a\n"}, {Tag: "\xff"}, {Tag: strings.Repeat("a", MaxTag+1)},
		{"list", payload.List()}, {"cut", payload.Raw{0x81, 1}},
	} {
		if fired, forwarded := bus.Fire(t.Context(), e), bus.Forward(e); !errors.Is(fired, ErrInvalid) || !errors.Is(forwarded, ErrInvalid) {
			t.Errorf("%.20q: %v, %v", e.Tag, fired, forwarded)
		}
	}
}

func TestIndexAgreesWithPlainMatching(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(parts ...string) (s string) {
		for range 1 + random.IntN(4) {
			s += parts[random.IntN(len(parts))]
		}
		return s
	}
	bus := NewBus(BusConfig{})
	subs := map[*Subscription][]string{}
	var order []*Subscription
	for range 2000 {
		globs := []string{word("a", "b", "/", "*"), word("a", "é", "?", "[ab]", "[", "*")}
		sub := must(bus.Subscribe(t.Context(), globs...))
		subs[sub], order = globs, append(order, sub)
		if len(order) > 30 {
			i := random.IntN(len(order))
			order[i].Close()
			order = slices.Delete(order, i, i+1)
		}
		tag := word("a", "b", "/", "é", "[")
		fire(t, bus, Event{Tag: tag})
		for _, sub := range order {
			want := slices.ContainsFunc(subs[sub], func(g string) bool { return match.Glob(g, tag) })
			if _, got, _ := sub.pop(); got != want || sub.bytes != 0 {
				t.Fatalf("%q for %q: delivered %v, with %d bytes more", tag, subs[sub], got, sub.bytes)
			}
		}
	}
	for _, sub := range order {
		sub.Close()
	}
	if x := bus.index; len(x.buckets)+len(x.lengths)+len(x.uses) > 0 {
		t.Errorf("the index keeps %+v", x)
	}
}

func TestSlowSubscriberIsToldWhatItMissed(t *testing.T) {
	const count, bound = 20000, 64 << 10
	bus := NewBus(BusConfig{QueueBytes: bound})
	slow, quick := subscribe(t, bus), subscribe(t, bus)
	accounted := 0
	read := func() bool {
		e, ok, err := slow.pop()
		if gap, isGap := errors.AsType[*GapError](err); isGap {
			accounted += gap.Missed
		} else if ok {
			if e.Tag != fmt.Sprint(accounted) {
				t.Fatalf("got event %s in place %d", e.Tag, accounted)
			}
			accounted++
		}
		return ok
	}
	for i := range count {
		roundTrip(t, bus, quick, fmt.Sprint(i))
		if i%3 == 0 {
			read()
		}
		if slow.bytes > bound+3*entryCost {
			t.Fatalf("%d bytes are queued", slow.bytes)
		}
	}
	for read() {
	}
	if accounted != count || bus.Stats().Dropped == 0 {
		t.Errorf("%d of %d events are accounted for; %+v", accounted, count, bus.Stats())
	}
}

func TestGapKeepsItsPlaceAndCloseDrains(t *testing.T) {
	bus := NewBus(BusConfig{})
	sub := subscribe(t, bus)
	fire(t, bus, Event{Tag: "before"})
	bus.Gap(errors.New("first"))
	bus.Gap(context.Canceled)
	fire(t, bus, Event{Tag: "after"})
	bus.Close()
	var got []string
	for e, err := range sub.Events(t.Context()) {
		got = append(got, fmt.Sprint(e.Tag, " ", errors.Is(err, ErrGap), errors.Is(err, ErrClosed)))
	}
	if want := []string{"before false false", " true false", "after false false", " false true"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if _, err := bus.Subscribe(t.Context()); !errors.Is(err, ErrClosed) || !errors.Is(bus.Fire(t.Context(), Event{Tag: "a"}), ErrClosed) {
		t.Errorf("the closed bus is usable: %v", err)
	}
}

func TestClosingASubscriptionEndsEveryLoopQuietly(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		sub := subscribe(t, NewBus(BusConfig{}))
		for range 3 {
			go func() {
				for e, err := range sub.Events(context.Background()) {
					t.Errorf("got %v, %v", e, err)
				}
			}()
		}
		time.Sleep(time.Second)
		sub.Close()
	})
}

func TestTrimKeepsWhatFits(t *testing.T) {
	big := `"` + strings.Repeat("x", 3000) + `"`
	many := strings.Repeat(`"key":"0123456789",`, 500)
	for data, want := range map[string]string{
		`{"id":"a","return":{"big":` + big + `,"more":` + big + `,"n":1}}`: `{"id":"a","return":{"big":"VALUE_TRIMMED","more":"VALUE_TRIMMED","n":1}}`,
		`{"id":"a","return":{` + many + `"n":1},"user":"u"}`:               `{"id":"a","return":"VALUE_TRIMMED","user":"u"}`,
		`{` + many + `"id":"a"}`:                                           `{"id":"a","return":"VALUE_TRIMMED"}`,
	} {
		if got := trim(fromJSON("a", data).Data, 4096).String(); got != want {
			t.Errorf("got %.200s, want %s", got, want)
		}
	}
}
