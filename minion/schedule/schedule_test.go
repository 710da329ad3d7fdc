package schedule

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
)

const noon = "2027-01-02 12:00:00"

func TestJobsRunAtTheirTimes(t *testing.T) {
	for words, want := range map[string]string{
		"minutes=4": "12:00:00, 12:04:00, 12:08:00",
		"minutes=3|seconds=30|run_on_start=False":                             "12:03:30, 12:07:00",
		"cron=1-9/4 * * * *":                                                  "12:01:00, 12:05:00, 12:09:00",
		"cron=3 12 * * sat|run_on_start=True":                                 "12:00:00, 12:03:00",
		"when=['12:07pm', 'Saturday 12:02', 'Sun 12:03']":                     "12:02:00, 12:07:00",
		"once=2027-01-02T12:06:01":                                            "12:06:01",
		"once=2027-01-02T11:06:01":                                            "",
		"minutes=2|enabled=False":                                             "",
		"minutes=3|job_args=[-1]":                                             "12:00:00, 12:03:00, 12:06:00, 12:09:00",
		"minutes=2|job_args=[300]":                                            "12:00:00, 12:06:00",
		"minutes=2|job_args=[9999]|maxrunning=2":                              "12:00:00, 12:02:00",
		"cron=* * * * *|after=12:06:30pm|until=12:08:30pm":                    "12:07:00, 12:08:00",
		"minutes=2|run_on_start=False|range={start: '12:05', end: '12:08'}":   "12:05:00, 12:07:00",
		"cron=1-9/2 * * * *|skip_during_range={start: '12:02', end: '12:08'}": "12:01:00, 12:09:00",
	} {
		t.Run(words, func(t *testing.T) {
			at(t, noon, func(r *rig) {
				r.add(words)
				r.expect(9*time.Minute+30*time.Second, want)
			})
		})
	}
}

func TestSplayStaysInItsBounds(t *testing.T) {
	at(t, "2027-01-02 11:59:50", func(r *rig) {
		r.add("cron=* * * * *|splay={start: 10, end: 19}")
		runs, seconds := r.wait(30*time.Minute), map[string]bool{}
		for _, run := range runs {
			if seconds[run[6:8]] = true; run[6] != '1' {
				t.Errorf("it ran at %s", run)
			}
		}
		if len(runs) != 30 || len(seconds) < 3 {
			t.Errorf("it ran at %v", runs)
		}
	})
}

func TestSummerTimeNeitherDoublesNorLosesARun(t *testing.T) {
	for _, c := range [][3]string{
		{"2027-03-28", "cron=30 2 * * *", "03:00:00 CEST"},
		{"2027-03-28", "when=2:30am", "03:00:00 CEST"},
		{"2027-03-28", "cron=30 * * * *", "03:30:00 CEST, 04:30:00 CEST"},
		{"2027-03-28", "hours=1", "01:55:00, 03:55:00 CEST, 04:55:00 CEST"},
		{"2027-10-31", "cron=30 2 * * *", "02:30:00 CEST"},
		{"2027-10-31", "when=2:30am", "02:30:00 CEST"},
		{"2027-10-31", "cron=30 * * * *", "02:30:00 CEST, 02:30:00"},
		{"2027-10-31", "hours=1", "01:55:00 CEST, 02:55:00 CEST, 02:55:00"},
	} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) {
			at(t, c[0]+" 01:55:00", func(r *rig) {
				r.add(c[1])
				r.expect(2*time.Hour+time.Minute, c[2])
			})
		})
	}
}

func TestAStepOfTheClockNeitherDoublesNorLosesARun(t *testing.T) {
	for _, c := range [][4]string{
		{"cron=1 12 * * *", "12:01:00", "2027-01-02 11:59:00", ""},
		{"cron=1 * * * *", "12:01:00", "2027-01-02 11:59:00", ""},
		{"once=2027-01-02T12:01:00", "12:01:00", "2027-01-02 11:59:00", ""},
		{"cron=30 12 * * *", "", "2027-01-02 14:00:00", "14:00:01"},
		{"cron=30 * * * *", "", "2027-01-09 14:00:00", "14:00:01"},
		{"when=1pm", "", "2027-01-02 14:00:00", "14:00:01"},
		{"minutes=4", "12:00:00", "2027-01-02 14:00:00", "14:02:00"},
		{"minutes=4", "12:00:00", "2027-01-02 08:00:00", "08:02:00"},
		{"cron=1 * * * *", "12:01:00", "2020-01-02 12:00:00", "12:01:00"}, // the clock was wrong before
	} {
		t.Run(c[0]+" to "+c[2], func(t *testing.T) {
			at(t, noon, func(r *rig) {
				r.add(c[0])
				r.expect(2*time.Minute, c[1])
				r.set(c[2])
				r.expect(5*time.Minute, c[3])
			})
		})
	}
}

func TestARestartKeepsTheJobsAndRepeatsNoRun(t *testing.T) {
	at(t, noon, func(r *rig) {
		r.add("cron=1,3 12 * * *")
		r.call("schedule.add|b|function=t.note|cron=2 * * * *|persist=False")
		r.expect(90*time.Second, "12:01:00")
		r.stop()
		r.set(noon)
		r.start()
		r.expect(5*time.Minute, "12:03:00")
		r.has(string(must(os.ReadFile(filepath.Join(r.dir, "minion.d", "_schedule.conf")))), "cron: 1,3 12 * * *\n")
	})
}

func TestRunsAreSkippedMovedAndForced(t *testing.T) {
	at(t, "2027-01-02 12:00:30", func(r *rig) {
		r.add("cron=* * * * *")
		r.call("schedule.skip_job|a|2027-01-02T12:01:00")
		r.call("schedule.postpone_job|a|2027-01-02T12:02:00|2027-01-02T12:02:20")
		r.call("schedule.run_job|a")
		r.expect(3*time.Minute, "12:00:30, 12:02:20, 12:03:00")
		r.has(r.call("schedule.show_next_fire_time|a"), "2027-01-02T12:04:00")
		r.call("schedule.disable")
		r.expect(2*time.Minute, "")
		r.call("schedule.enable")
		r.expect(time.Minute, "12:06:00")
	})
}

func fromYAML(text string) payload.Raw { return must(py.Encode(must(saltyaml.LoadMap([]byte(text))))) }

func TestThePillarIsFollowedAndReplacesTheProgramsJob(t *testing.T) {
	at(t, noon, func(r *rig) {
		refresh := func(schedule string) {
			r.pillar.Store(new(fromYAML(schedule)))
			r.call("saltutil.refresh_pillar|wait=True")
		}
		r.stop()
		r.start(Job{Name: "a", Function: "t.note", Cron: "2 * * * *"})
		r.expect(150*time.Second, "12:02:00")
		refresh("{a: {function: t.note, minutes: 2}}")
		r.expect(time.Minute, "12:02:30")
		refresh("{a: {function: t.note, minutes: 2}, bad: {function: t.note, cron: often}}") // what has not changed goes on
		r.expect(90*time.Second, "12:04:30")
		r.has(r.minion.Grains().Get("saltwire_unsupported").String(), "schedule:bad")
		r.has(r.call("schedule.delete|a"), `"result":false`)
		refresh("{}")
		r.expect(time.Hour, "13:02:00")
		if unsupported := r.minion.Grains().Get("saltwire_unsupported"); unsupported.Truthy() {
			t.Errorf("it still reports %s", unsupported)
		}
	})
}

func TestReturnJobSaysWhatTheMasterGets(t *testing.T) {
	for how, want := range map[string]uint64{"True": 1, "nocache": 1, "False": 0} {
		at(t, noon, func(r *rig) {
			r.add("hours=1|return_job=" + how)
			if r.expect(time.Minute, "12:00:00"); r.Master.Stats().Returns != want {
				t.Errorf("%s: %+v", how, r.Master.Stats())
			}
		})
	}
}

func TestWhatCannotRunIsRefusedByName(t *testing.T) {
	at(t, noon, func(r *rig) {
		for words, name := range map[string]string{"cron=61 * * * *": "cron", "when=soon": "when", "seconds=-1": "seconds", "hours=1|returner=redis": "returner"} {
			r.has(r.call("schedule.add|a|function=t.note|"+words), "'"+name+"'")
		}
		r.has(r.call("schedule.list|return_yaml=False"), "{}")
	})
	dir := t.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "minion"), []byte("{master: 127.0.0.1, id: m, root_dir: "+dir+", schedule: {a: {function: t.note, cron: often}}}"), 0o600))
	if _, err := minion.LoadConfig(dir, nil, Module()); err == nil || !strings.Contains(err.Error(), "often") {
		t.Errorf("LoadConfig: %v", err)
	}
}

func FuzzParsePlan(f *testing.F) {
	f.Add([]byte(fromYAML("{function: a.b, seconds: 5, splay: {start: 1, end: 2}, range: {start: 1am, end: 2am}, args: [1], kwargs: {a: 1}}")))
	f.Add([]byte(fromYAML("{fun: a.b, when: [5pm], until: 6pm, skip_explicit: [{time: '1', time_fmt: '%d'}], metadata: {a: 1}}")))
	f.Fuzz(func(t *testing.T, data []byte) {
		entry, err := payload.Parse(data)
		if err != nil {
			return
		}
		if p, err := parsePlan("a", entry, entry, nil); err == nil {
			(&timer{plan: p}).due(time.Now(), new([]int64))
			if p.submission(time.Now()).Call.Fun == "" {
				t.Errorf("%s has no function", entry)
			}
		}
	})
}
