package minion_test

import (
	"context"
	"testing"

	"github.com/saltwire/saltwire/crypt"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/master"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/salttest"
)

// BenchmarkJob counts the work of both ends for one test.ping, from publish to acknowledgement.
func BenchmarkJob(b *testing.B) {
	returned := make(chan error, 1)
	fleet := salttest.Config{
		Suite:  crypt.Suite{Key: crypt.Ed25519},
		Master: func(cfg *master.Config) { cfg.Stores.NoReturns = true },
		Minion: func(cfg *minion.Config) {
			cfg.Hooks.OnReturn = func(_ context.Context, _ job.Return, err error) { returned <- err }
		},
	}.New(b, "m")
	b.ReportAllocs()
	for b.Loop() {
		must(fleet.Master.Publish(b.Context(), job.Request{Target: target.List("m"), Fun: "test.ping"}))
		if err := <-returned; err != nil {
			b.Fatal(err)
		}
	}
}
