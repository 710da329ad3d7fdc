package calls_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/saltwire/saltwire/client/calls"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/salttest"
)

func Example() {
	t := new(exampleT)
	defer t.end()
	fleet := salttest.New(t, "web1")
	// Salt's minion gives these numbers as text, and in KiB.
	fleet.Minion("web1").Reply("disk.usage", map[string]map[string]string{
		"/": {"filesystem": "/dev/sda1", "1K-blocks": "4096", "used": "1024", "available": "3072", "capacity": "25%"},
	})

	disks, err := calls.DiskUsage().On(context.Background(), fleet.Client, target.Glob("web*"))
	fmt.Println(disks["web1"]["/"].Available, err)
	// Output: 3145728 <nil>
}

// exampleT stands in for a *testing.T.
type exampleT struct{ cleanups []func() }

func (*exampleT) Helper()                           {}
func (*exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
