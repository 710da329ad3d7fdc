package job_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func TestStateRun(t *testing.T) {
	var run job.StateRun
	read := func(text string) error {
		value, err := payload.FromJSON([]byte(text))
		return errors.Join(err, value.Decode(&run))
	}
	if err := read(`{
		"cmd_|-b_|-echo _|- x_|-run": {"result": false, "comment": ["one", "two"], "__run_num__": 2, "duration": "1.5 ms", "name": "echo _|- x"},
		"pkg_|-a_|-nginx_|-installed": {"result": true, "changes": {"new": 1}, "__run_num__": 0, "duration": 2},
		"file_|-c_|-/c_|-managed": {"result": null, "changes": {}, "__run_num__": 1, "warnings": ["old"]}}`); err != nil {
		t.Fatal(err)
	}
	sum := run.Summary()
	if got := fmt.Sprintln(run.States[0].Name, sum.Succeeded, sum.Pending, sum.Changed, sum.Duration, sum.Failures[0].Fun, sum.Failures[0].Comment); got != "nginx 1 1 1 3.5ms cmd.run one\ntwo\n" {
		t.Errorf("got %q", got)
	}
	if !slices.Equal(run.States[1].Warnings, []string{"old"}) || sum.Warned != 1 {
		t.Errorf("the warning is lost: %+v", run.States[1])
	}
	var back job.StateRun
	run.States[2].Changes = new(payload.Builder).Build()
	if raw, err := payload.Marshal(run); err != nil || raw.Decode(&back) != nil || !reflect.DeepEqual(back, run) {
		t.Errorf("the run came back as %+v, %v", back, err)
	}
	if err := read(`["Rendering failed"]`); err != nil || len(run.States) > 0 || strings.Join(run.Summary().Errors, "") != "Rendering failed" {
		t.Errorf("got %+v, %v", run, err)
	}
	for _, other := range []string{`true`, `{"a": {"result": true}}`, `[]`} {
		if read(other) == nil {
			t.Errorf("%s was read as states", other)
		}
	}
}

func BenchmarkStateRun(b *testing.B) {
	var states payload.Builder
	for n := range 400 {
		name := fmt.Sprintf("/etc/app/conf.d/%05d.conf", n)
		states.Raw("file_|-"+name+"_|-"+name+"_|-managed", new(payload.Builder).Text("name", name).Bool("result", true).
			Raw("changes", new(payload.Builder).Build()).Text("comment", "File is in the correct state").Text("__sls__", "app.files").
			Int("__run_num__", int64(n)).Text("start_time", "10:00:00.000000").Float("duration", 1.5).Build())
	}
	value := states.Build()
	b.SetBytes(int64(len(value)))
	b.ReportAllocs()
	for b.Loop() {
		if err := value.Decode(new(job.StateRun)); err != nil {
			b.Fatal(err)
		}
	}
}
