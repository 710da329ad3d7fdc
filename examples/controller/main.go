// Controller accepts a new minion's key and applies its highstate, with live progress.
// If it is stopped and started again with the same job id, it goes on with that job.
//
//	controller /etc/salt web1 FINGERPRINT JID
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/calls"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("give Salt's configuration folder, a minion's id, its key's fingerprint, and a job id of 20 digits")
	}
	ctx, dir, id, fingerprint, jid := context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	cfg, err := client.LoadConfig(dir, nil)
	check(err)
	c, err := client.Open(cfg)
	check(err)
	run, err := c.Attach(ctx, jid)
	if errors.Is(err, job.ErrNotFound) {
		check(c.AcceptExpectedKey(ctx, id, fingerprint))
		check(c.WaitFor(ctx, id))
		request := calls.ApplyState().Request(target.List(id))
		request.JID = jid // a minion runs a job id only once
		run, err = c.Start(ctx, request)
	}
	check(err)
	for u, err := range client.Progress[job.StateRun](ctx, run) {
		if check(errors.Join(err, u.Err)); u.Step != nil {
			fmt.Printf("%d/%d %q\n", u.Step.State.Number+1, u.Step.Total, u.Step.State.ID)
		} else {
			fmt.Printf("%q: %d states, %d changed\n", u.Minion, len(u.Value.States), u.Value.Summary().Changed)
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
