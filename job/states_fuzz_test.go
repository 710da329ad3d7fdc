package job_test

import (
	"testing"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func FuzzStateRun(f *testing.F) {
	seed, _ := payload.FromJSON([]byte(`{"a_|-b_|-c_|-d": {"result": null, "comment": ["x"], "duration": "1 ms", "changes": {}, "__run_num__": 1}}`))
	f.Add([]byte(seed))
	f.Fuzz(func(t *testing.T, in []byte) {
		value, err := payload.Parse(in)
		var run job.StateRun
		if err != nil || run.UnmarshalPayload(value) != nil || value.Kind() != payload.KindMap {
			return
		}
		if sum := run.Summary(); sum.Succeeded+sum.Pending+len(sum.Failures) != value.Len() {
			t.Errorf("%+v does not count the %d states", sum, value.Len())
		}
	})
}
