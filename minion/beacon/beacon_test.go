package beacon_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/beacon"
	"github.com/saltwire/saltwire/salttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is the minion "m" in a bubble.
type rig struct {
	*testing.T
	*salttest.Minion
	events *event.Subscription
}

func with(t *testing.T, kinds []beacon.Kind, test func(rig)) {
	bubble.Test(t, func(t *testing.T) {
		fleet := salttest.Config{Minion: func(cfg *minion.Config) { cfg.Modules = []minion.Module{beacon.Module(kinds...)} }}.New(t, "m")
		events := must(fleet.Master.Subscribe(t.Context(), "salt/beacon/*"))
		defer events.Close()
		test(rig{t, fleet.Minion("m"), events})
	})
}

// call takes words that "|" separates, and wants a text in the result.
func (r rig) call(line, want string) {
	r.Helper()
	words := strings.Split(line, "|")
	args, kwargs := job.ParseWords(words[1:])
	result, err := r.Invoke(r.Context(), must(job.NewCall(words[0], args, kwargs)))
	if synctest.Wait(); !strings.Contains(fmt.Sprint(result.Value, err), want) {
		r.Errorf("%s: %v, %v; want %s", line, result.Value, err, want)
	}
}

const done = `"result":true`

var noise = regexp.MustCompile(`salt/beacon/m/|,"(id|_stamp)":"[^"]*"|"`)

// seen returns the events of some time.
func (r rig) seen(d time.Duration) string {
	ctx, cancel := context.WithTimeout(r.Context(), d+time.Millisecond)
	defer cancel()
	var all []string
	for e, err := range r.events.Events(ctx) {
		if err == nil {
			all = append(all, noise.ReplaceAllString(e.Tag+" "+e.Data.String(), ""))
		}
	}
	return strings.Join(all, "; ")
}

func (r rig) expect(d time.Duration, want string) {
	r.Helper()
	if got := r.seen(d); got != want {
		r.Errorf("the events are %s\nwant %s", got, want)
	}
}

type counterConfig struct {
	From int `salt:"required"`
}

// counter tells of a number at each check, and counts those of its kind that run.
func counter(running *atomic.Int32) beacon.Kind {
	return beacon.Define("count", func(ctx context.Context, c counterConfig) (beacon.Check, error) {
		running.Add(1)
		context.AfterFunc(ctx, func() { running.Add(-1) })
		return func(context.Context) ([]beacon.Event, error) {
			c.From++
			return []beacon.Event{{Data: map[string]int{"n": c.From - 1}}}, nil
		}, nil
	})
}

func TestABeaconFollowsItsConfiguration(t *testing.T) {
	var running atomic.Int32
	with(t, []beacon.Kind{counter(&running)}, func(r rig) {
		r.call("beacons.add|count|[{form: 1}]", "form")
		r.call("beacons.add|count|[{from: 1}, {interval: 2}]", done)
		r.expect(5*time.Second, "count/ {n:1}; count/ {n:2}")
		r.call("beacons.modify|count|[{from: 7}]", done)
		r.expect(time.Second, "count/ {n:7}")
		r.call("beacons.disable_beacon|count", done)
		r.call("beacons.add|once|[{beacon_module: count}, {from: 3}, {run_once: true}]", done)
		r.expect(time.Minute, "once/ {n:3}")
		r.call("beacons.enable_beacon|count", done)
		r.expect(time.Second, "count/ {n:7}")
		r.call("beacons.delete|count", done)
		if r.expect(time.Minute, ""); running.Load() != 0 {
			r.Errorf("%d still run", running.Load())
		}
	})
}

func TestABeaconPausesForStates(t *testing.T) {
	with(t, []beacon.Kind{counter(new(atomic.Int32))}, func(r rig) {
		minion.Handle(r.Minion.Minion, "state.apply", func(context.Context, struct{}) (bool, error) { time.Sleep(10 * time.Second); return true, nil })
		r.call("beacons.add|count|[{from: 1}, {disable_during_state_run: true}]", done)
		go func() { _, _ = r.Submit(r.Context(), minion.Submission{Call: job.Call{Fun: "state.apply"}}) }()
		r.expect(10*time.Second, "")
		r.call("test.ping", "true")
		if got := r.seen(2 * time.Second); !strings.HasPrefix(got, "count/ {n:1}") {
			r.Errorf("afterwards: %s", got)
		}
	})
}

func TestABadBeaconHarmsNoOther(t *testing.T) {
	for want, bad := range map[string]func(release chan struct{}) (any, error){
		"no answer": func(release chan struct{}) (any, error) { <-release; return nil, nil },
		"it fails":  func(chan struct{}) (any, error) { return nil, errors.New("it fails") },
		"it breaks": func(chan struct{}) (any, error) { panic("it breaks") },
		"not a map": func(chan struct{}) (any, error) { return 1, nil },
	} {
		t.Run(want, func(t *testing.T) {
			var release chan struct{}
			kinds := []beacon.Kind{
				counter(new(atomic.Int32)).Always(counterConfig{1}, 100*time.Second),
				beacon.Define("start", func(context.Context, struct{}) (beacon.Check, error) { _, err := bad(release); return nil, err }),
				beacon.Define("check", func(context.Context, struct{}) (beacon.Check, error) {
					return func(context.Context) ([]beacon.Event, error) {
						data, err := bad(release)
						return []beacon.Event{{Data: data}}, err
					}, nil
				}),
			}
			with(t, kinds, func(r rig) {
				release = make(chan struct{})
				defer close(release)
				r.call("beacons.add|start|[]", `"result":false`)
				r.call("beacons.add|check|[]", done)
				got := r.seen(5 * time.Minute)
				if told := strings.Count(got, "check/ {error:"); told < 1 || told > 2 || !strings.Contains(got, want) || !strings.Contains(got, "{n:3}") {
					r.Errorf("the events are %s", got)
				}
			})
		})
	}
}

func TestTheServiceBeaconWaitsForItsDelay(t *testing.T) {
	with(t, nil, func(r rig) {
		r.Reply("service.status", true)
		r.call("beacons.add|service|[{services: {web: {onchangeonly: true, emitatstartup: false, delay: 3}}}]", done)
		r.expect(time.Minute, "")
		r.Reply("service.status", false)
		r.expect(4*time.Second, "")
		r.expect(time.Minute, "service/web {web:{running:false},service_name:web}")
	})
}
