package job_test

import (
	"bytes"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

func jsonLoad(text string) payload.Raw {
	raw, err := payload.FromJSON([]byte(text))
	if err != nil {
		panic(err)
	}
	return raw
}

func TestJidsNeverRepeat(t *testing.T) {
	var source job.IDSource
	var seen sync.Map
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			last := ""
			for range 2000 {
				jid := source.Next()
				_, timed := job.IDTime(jid)
				if _, repeated := seen.LoadOrStore(jid, true); repeated || !timed || jid <= last {
					t.Errorf("%s after %s", jid, last)
					return
				}
				last = jid
			}
		})
	}
	group.Wait()
}

func TestNamesThatCouldLeaveAFolderAreRefused(t *testing.T) {
	for _, name := range []string{"", ".", "..", "../x", "a/b", `a\b`, "a\x00", "a\n\nb", ".hidden", "\xff", strings.Repeat("a", 251)} {
		if !errors.Is(job.CheckMinionID(name), job.ErrBadID) || !errors.Is(job.CheckID(name), job.ErrBadID) {
			t.Errorf("%q passes", name)
		}
	}
	if err := errors.Join(job.CheckMinionID("büro 1.example*"), job.CheckID("20270101000000000000_77")); err != nil || job.CheckID("a*") == nil {
		t.Errorf("%v", err)
	}
}

func TestReturnsAreJudgedByTheirCodes(t *testing.T) {
	for fields, want := range map[string]int{
		`"return": false, "retcode": 0, "success": true`: 0,
		`"return": null`: 0,
		`"return": "", "retcode": 3, "success": true`:                 3,
		`"return": {}, "retcode": {"a": 0}, "success": {"b": false}`:  1,
		`"return": [], "retcode": [0, 2], "success": [true, true]`:    2,
		`"return": "x", "retcode": "VALUE_TRIMMED", "success": false`: 1,
	} {
		r, err := job.ParseReturn(jsonLoad(`{"jid": "1", "id": "m", ` + fields + `}`))
		if err != nil || r.Retcode != want || r.Success != (want == 0) {
			t.Errorf("%s: %+v, %v", fields, r, err)
		}
	}
	if _, err := job.ParseReturn(jsonLoad(`{"jid": "1", "id": "m"}`)); !errors.Is(err, job.ErrInvalid) {
		t.Errorf("no value: %v", err)
	}
}

func FuzzLoads(f *testing.F) {
	f.Add([]byte(jsonLoad(`{"cmd":"publish","jid":"1","id":"m","return":1,"fun":["a","b"],"arg":[["k=1",{"__kwarg__":true,"k":2}]],"tgt":["m"],"tgt_type":"list","kwargs":{"token":"t"}}`)))
	f.Fuzz(func(t *testing.T, in []byte) {
		load, err := payload.Parse(in)
		if err != nil {
			return
		}
		if j, err := job.ParseJob(load); err == nil {
			j.Calls[0].Split()
		}
		if r, err := job.ParseReturn(load); err == nil && r.Success != (r.Retcode == 0) {
			t.Errorf("%+v", r)
		} else if err == nil && !bytes.Equal(r.Load(), load) {
			t.Errorf("an unchanged return became %s", r.Load())
		}
	})
}
