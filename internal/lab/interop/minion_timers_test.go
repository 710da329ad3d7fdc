//go:build salt

package interop

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/lab/saltlab"
	"github.com/saltwire/saltwire/job"
)

// An eventDiary has the events of a master's bus.
type eventDiary struct {
	mu     sync.Mutex
	events []event.Event
}

func (w twins) record(t *testing.T) *eventDiary {
	events, err := w.Subscribe(t.Context(), "salt/job/*/ret/*", "salt/beacon/*", "app/*")
	d := new(eventDiary)
	must(t, events, err)
	untilTestEnds(t, func(ctx context.Context) error {
		defer events.Close()
		for e, err := range events.Events(ctx) {
			if d.mu.Lock(); err == nil {
				d.events = append(d.events, e)
			}
			d.mu.Unlock()
		}
		return nil
	})
	return d
}

// moments are the parts of an event that differ from one run to the next.
var moments = regexp.MustCompile(`\d{20}(_\d+)?|"(_stamp|ts|_TS|_TT|pid|__pub_pid|memusage|diskusage|1m|5m|15m|1-min|5-min|15-min)":("[^"]*"|[\d.e-]+)|\d{4}-\d\d-\d\dT[\d:.]+`)

// of returns a twin's events in which some text stands, in their order.
func (d *eventDiary) of(w twins, id, text string) (found []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.events {
		if line := w.own(id, e.Tag+" "+sortedJSON(e.Data)); e.Data.Get("id").String() == `"`+id+`"` && strings.Contains(line, text) {
			found = append(found, moments.ReplaceAllString(strings.ReplaceAll(line, "/ret/"+id, "/ret/$ID"), "$2"))
		}
	}
	return found
}

// data returns that of any minion's events in which some text stands.
func (d *eventDiary) data(id, text string) (found []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.events {
		if from, _ := e.Data.Get("id").Text(); from == id && bytes.Contains(e.Data, []byte(text)) {
			found = append(found, e.Data.String())
		}
	}
	return found
}

// alike waits until each twin has fired some events with a text, and wants the first of them to be the same.
func (d *eventDiary) alike(t *testing.T, w twins, text string, count int) {
	t.Helper()
	saltlab.Await(t, fmt.Sprint(count, " events with ", text), func() bool { return min(len(d.of(w, "real", text)), len(d.of(w, "ours", text))) >= count })
	if diff := cmp.Diff(d.of(w, "real", text)[:count], d.of(w, "ours", text)[:count]); diff != "" {
		t.Errorf("the events differ (-Salt +ours):\n%s", diff)
	}
}

// touch changes a watched folder of each twin, once its beacon is known to look there.
func (w twins) touch(t *testing.T, seen *eventDiary, folder string) {
	for id, dir := range w.work {
		saltlab.Await(t, "the beacon of "+id, func() bool {
			must(t, 0, os.WriteFile(filepath.Join(dir, folder, "old"), []byte("x"), 0o600))
			time.Sleep(200 * time.Millisecond)
			return len(seen.of(w, id, "$DIR/"+folder+"/old")) > 0
		})
		saltlab.WriteFiles(t, dir, map[string]string{folder + "/new.swp": "", folder + "/new/inner": ""})
	}
	seen.alike(t, w, "$DIR/"+folder+"/new", 2)
	for _, dir := range w.work {
		must(t, 0, os.Remove(filepath.Join(dir, folder, "new", "inner")))
	}
	seen.alike(t, w, "$DIR/"+folder+"/new", 3)
}

func (w twins) compareTimersAndWatchers(t *testing.T, seen *eventDiary) {
	for _, word := range []string{"first", "second"} {
		if word == "second" {
			saltlab.WriteFiles(t, w.lab.PillarDir, fleetPillar(word))
			w.both(t, job.Request{Fun: "saltutil.refresh_pillar", Kwargs: map[string]bool{"wait": true}})
		}
		seen.alike(t, w, `"args":["`+word, 1)
		seen.alike(t, w, "echo "+word, 1)
		w.touch(t, seen, word)
	}
	// Neither does what the first pillar asked for any longer.
	for id, dir := range w.work {
		saltlab.WriteFiles(t, dir, map[string]string{"first/late": "", "second/late": ""})
		saltlab.Await(t, "the last change", func() bool { return len(seen.of(w, id, "$DIR/second/late")) > 0 })
		if stray := slices.Concat(seen.of(w, id, "$DIR/first/late"), seen.of(w, id, `"quiet"`), seen.of(w, id, `"args":["first`)[1:]); len(stray) > 0 {
			t.Errorf("%s has fired %v", id, stray)
		}
	}
	// From here on the pillar's job would only cost time, and Salt runs the file's beacons only while the pillar has none.
	saltlab.WriteFiles(t, w.lab.PillarDir, map[string]string{"a.sls": "app: {name: é, ports: [80, 443]}\nschedule: {late: {function: test.ping, when: '2099-01-02 5:00pm'} }"})
	w.both(t, job.Request{Fun: "saltutil.refresh_pillar", Kwargs: map[string]bool{"wait": true}})
}

func (w twins) compareBeacons(t *testing.T, seen *eventDiary) {
	w.agree(t, `beacons.add|load|[{averages: {1m: [-2, -1], 5m: [0, 999], 15m: [0, 999]}}]
		beacons.add|memusage|[{percent: 0%}]
		beacons.add|diskusage|[{/: 0}, {/nope: 0}]
		beacons.add|watch|[{beacon_module: service}, {services: {db: {onchangeonly: true, uncleanshutdown: /etc/passwd}}}]
		beacons.add|status|[{loadavg: [all]}, {cpuinfo: [processor]}, {interval: 2}]`)
	for _, name := range []string{"load", "memusage", "diskusage", "status", "watch"} {
		seen.alike(t, w, "salt/beacon/$ID/"+name+"/", 1)
	}
	w.agree(t, "service.start|db")
	seen.alike(t, w, "salt/beacon/$ID/watch/db", 2)
	w.agree(t, "beacons.reset")
}

const managementCalls = `schedule.build_schedule_item|a|function=test.ping|seconds=5|job_args=[1]|splay={start: 1, end: 2}|other=1
schedule.build_schedule_item|a|function=test.ping|seconds=5|cron=* * * * *
schedule.add|a|function=test.ping|when=2099-01-01 9:00|job_kwargs={}|metadata={a: 1}|test=True
schedule.add|a|function=test.ping|when=2099-01-01 9:00|job_kwargs={}|metadata={a: 1}
schedule.add|a|function=test.ping|seconds=5
schedule.add|b|function=test.ping|when=9am|cron=* * * * *
schedule.add|b|function=test.ping|job_args=1
schedule.add|b|function=test.ping|once=01.02.2099|once_fmt=%d.%m.%Y|persist=False
schedule.list
schedule.modify|a|when=2099-01-01 9:00|job_kwargs={}|metadata={a: 1}
schedule.modify|a|cron=0 3 29 2 *
schedule.modify|nope|seconds=1
schedule.disable_job|b
schedule.list|show_disabled=False|where=opts|return_yaml=False
schedule.run_job|b
schedule.enable_job|b
schedule.enable_job|nope
schedule.is_enabled|b
schedule.run_job|nope
schedule.skip_job|b|2099-02-01T00:00:00
schedule.postpone_job|b|2099-02-01T00:00:00|soon
schedule.postpone_job|b|2099-02-01T00:00:00|2099-02-02T00:00:00
schedule.show_next_fire_time|late
schedule.job_status|nope
schedule.disable
schedule.is_enabled
schedule.enable
schedule.delete|late
schedule.delete|nope
schedule.delete|b
schedule.save
schedule.reload
schedule.list|return_yaml=False
schedule.purge
beacons.add|load|[{averages: {1m: [0, 999], 5m: [0, 999], 15m: [0, 999]}}, {interval: 60}]
beacons.add|load|[]
beacons.add|nope|[]
beacons.add|memusage|[{a: 1}]
beacons.add|inotify|[{files: {/nope: {mask: [wrong]}}}]
beacons.modify|load|[{averages: {1m: [0, 998], 5m: [0, 999], 15m: [0, 999]}}, {interval: 60}]
beacons.modify|nope|[]
beacons.disable_beacon|load
beacons.list
beacons.disable
beacons.enable_beacon|load
beacons.enable_beacon|nope
beacons.save
beacons.list|False
beacons.enable
beacons.list_available|False
beacons.delete|load
beacons.reset`

func (w twins) compareManagement(t *testing.T) {
	w.agree(t, managementCalls)
	// Salt must be able to read the files that ours wrote.
	const script = `
import sys, json, salt.config
opts = salt.config.minion_config(sys.argv[1] + "/minion")
print(json.dumps([opts["beacons"], {name: job for name, job in opts["schedule"].items() if name[0] != "_"}], sort_keys=True))`
	w.agree(t, "schedule.add|kept|function=test.ping|days=1|run_on_start=False|splay=5")
	if got, want := w.ours.For(t).Python(script), w.real.For(t).Python(script); got != want || !strings.Contains(got, "kept") {
		t.Errorf("the files have\n%s\nand Salt's\n%s", got, want)
	}
}

// checkBus has Salt's salt-call talk to our minion.
func (w twins) checkBus(t *testing.T, seen *eventDiary) {
	saltlab.WriteFiles(t, w.lab.StatesDir, map[string]string{"bus.sls": `
job: {schedule.present: [{function: test.echo}, {job_args: [from a state]}, {hours: 1}]}
memusage: {beacon.present: [{percent: 100}]}
tier: {grains.present: [{value: gold}]}
mined: {module.run: [{mine.send: [test.true]}]}
told: {module.run: [{event.fire: [{data: {tag: app/told, data: {a: 1}, events: null, pretag: null}}, {tag: fire_master}]}]}`})
	w.ours.For(t).Run("salt-call", "--retcode-passthrough", "state.apply", "bus")
	saltlab.Await(t, "the job and the event", func() bool {
		return len(seen.of(w, "ours", "from a state")) > 0 && len(seen.of(w, "ours", "app/told")) > 0
	})
	for fun, args := range map[string][]any{"mine.get": {"ours", "test.true"}, "grains.get": {"tier"}, "beacons.list": {false}} {
		saltlab.Await(t, fun, func() bool { return w.value(t, "ours", fun, args...).Truthy() })
	}
}
