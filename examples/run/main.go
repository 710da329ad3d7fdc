// Run stands in for salt-run. The runner runs in the master, so it also reaches those written in Go.
//
//	run -c /etc/salt jobs.lookup_jid 20270102030405060708
//
// It exits with 0 if the runner succeeded, with 64 after a bad command line, and otherwise with 1.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/saltwire/saltwire/client/cli"
	"github.com/saltwire/saltwire/job"
)

var cmd = cli.New("[options] RUNNER [ARGUMENT | NAME=VALUE]...")

func main() {
	cmd.WordFlags()
	cmd.Complete = complete
	cmd.Main(run)
}

func run(ctx context.Context) error {
	if cmd.NArg() == 0 {
		return cli.Usagef("give a runner, such as manage.up; doc.runner lists them")
	}
	args, kwargs := cmd.Words(cmd.Args()[1:])
	r, err := cmd.Client.Runner(ctx, job.Command{Fun: cmd.Arg(0), Args: args, Kwargs: kwargs})
	if _, failed := errors.AsType[*job.CommandError](err); failed && cmd.Arg(0) == "jobs.lookup_jid" && r.Value.Get("data") != nil {
		err = nil // the job has failed, and not the look-up
	} else if failed {
		err = fmt.Errorf("%s failed", cmd.Arg(0)) // what it has returned says why
	} else if err != nil {
		return err
	}
	return cmp.Or(cmd.Printer.PrintValue(r.Value, ""), err)
}

func complete(ctx context.Context, flag string) []string {
	var docs map[string]any
	if flag == "" && cmd.NArg() == 0 {
		r, _ := cmd.Client.Runner(ctx, job.Command{Fun: "doc.runner"})
		_ = r.Value.Decode(&docs)
	}
	return slices.Collect(maps.Keys(docs))
}
