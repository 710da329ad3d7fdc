package salttest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/salttest"
)

func Example() {
	t := new(exampleT) // in a test, the *testing.T
	defer t.end()

	fleet := salttest.New(t, "web1", "web2")
	fleet.Minion("web1").Reply("disk.percent", 93)
	fleet.Minion("web2").Reply("disk.percent", errors.New("no such disk"))

	ctx := context.Background()
	run, err := fleet.Client.Start(ctx, job.Request{Target: target.Glob("web*"), Fun: "disk.percent"})
	if err != nil {
		log.Fatal(err)
	}
	full, err := client.Collect[int](ctx, run)
	fmt.Println(full, errors.Is(err, client.ErrFailed))
	// Output: map[web1:93] true
}

type exampleT struct{ cleanups []func() }

func (*exampleT) Helper()                           {}
func (*exampleT) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
