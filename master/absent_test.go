package master_test

import (
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/master/store"
)

// The rig's own subscription is the reader that is stuck.
func TestAbsentMinionsAndAStuckReaderCostNoReturnAndNoMemory(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, start starter) {
		const absent, batch, jobs = 2000, 200, 100
		r := start(t, master.Config{Stores: master.Stores{Jobs: store.NewMemoryJobs(256 << 10)}, Events: master.Events{QueueBytes: 256 << 10}})
		ids := make([]string, absent)
		for i := range ids {
			ids[i] = fmt.Sprint("away", i)
			check(t, r.Keys().Seed(t.Context(), ids[i], r.PublicKey()))
		}
		r.answer(r.minion("live"))
		var heap [2]runtime.MemStats
		for round := range heap {
			for n := range jobs {
				slice := append([]string{"live"}, ids[n*batch%absent:][:batch]...)
				must(r.Publish(t.Context(), job.Request{Target: target.List(slice...), Fun: []string{"test.ping", "saltutil.find_job"}[n%2]}))
				time.Sleep(time.Second)
			}
			synctest.Wait()
			runtime.GC()
			runtime.GC() // pools take two
			runtime.ReadMemStats(&heap[round])
		}
		if before, after := heap[0].HeapAlloc, heap[1].HeapAlloc; r.Stats().Returns != 2*jobs || after > before+300<<10 {
			t.Errorf("%d returns, and the heap went from %d to %d", r.Stats().Returns, before, after)
		}
	})
}
