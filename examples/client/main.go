// Client stands in for the salt command. It prints results as they arrive.
//
//	client -c /etc/salt 'web*' cmd.run uptime
//
// It exits with 0 only if every minion returned and succeeded, with 2 if nothing
// matches, with 64 after a bad command line, and otherwise with 1.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/cli"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

var (
	cmd      = cli.New("[options] TARGET FUNCTION [ARGUMENT | NAME=VALUE]...")
	request  = cmd.RequestFlags()
	size     = cmd.StringP("batch-size", "b", "", "run on this many minions at a time, such as 10 or 25%")
	wait     = cmd.Float64("batch-wait", 0, "`seconds` until a minion's place in a batch goes to the next")
	failFast = cmd.Bool("failhard", false, "stop a batch at the first failure")
	subset   = cmd.Int("subset", 0, "run on this many minions, chosen at random")
	async    = cmd.Bool("async", false, "print the jid, and do not wait")
	preview  = cmd.Bool("preview-target", false, "print the minions that the target is expected to match, and run nothing")
)

func main() {
	cmd.Complete = complete
	cmd.Main(run)
}

func run(ctx context.Context) error {
	r, err := request()
	batch, some := cmd.Changed("batch-size"), cmd.Changed("subset")
	var started *client.Run
	switch {
	case *preview && cmd.NArg() > 0:
		ids, err := cmd.Preview(ctx, r.Target)
		if err != nil {
			return err
		} else if len(ids) == 0 {
			return job.ErrNoMatch
		}
		return cmd.Printer.PrintValue(payload.Texts(ids), "")
	case err != nil:
	case *async && (batch || some) || batch && some:
		return cli.Usagef("choose one of --async, --batch-size and --subset")
	case some && *subset < 1:
		return cli.Usagef("--subset must be positive")
	case *async:
		receipt, err := cmd.Client.Publish(ctx, r)
		if err == nil {
			_, err = fmt.Println("Executed command with job ID:", receipt.JID)
		}
		return err
	case batch:
		b, bad := client.ParseBatch(*size)
		if bad != nil {
			return cli.Usagef("%v", bad)
		}
		b.Wait, b.FailFast = time.Duration(*wait*float64(time.Second)), *failFast
		started, err = cmd.Client.StartBatch(ctx, r, b)
	case some:
		started, err = cmd.Client.StartSubset(ctx, r, *subset)
	default:
		started, err = cmd.Client.Start(ctx, r)
	}
	if err != nil {
		return err
	}
	return cmd.Show(ctx, started)
}

// complete offers the minions' ids, and then the functions of the first minion that answers.
func complete(ctx context.Context, flag string) []string {
	if flag != "" || cmd.NArg() > 1 {
		return nil
	} else if cmd.NArg() == 0 {
		ids, _ := cmd.Preview(ctx, target.Glob("*"))
		return ids
	}
	r, _ := request()
	if ids, _ := cmd.Preview(ctx, r.Target); len(ids) > 0 { // a key press must not set a whole fleet to work
		run, err := cmd.Client.Start(ctx, job.Request{Target: target.List(ids[:min(3, len(ids))]...), Fun: "sys.list_functions"})
		if err != nil {
			return nil
		}
		for answer, err := range client.Results[[]string](ctx, run) {
			if err == nil && answer.Err == nil {
				return answer.Value
			}
		}
	}
	return nil
}
