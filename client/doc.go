// Package client runs jobs on a Salt master and says what became of each minion.
//
//	run, err := c.Start(ctx, job.Request{Target: target.Glob("web*"), Fun: "disk.usage"})
//	for r, err := range client.Results[map[string]Usage](ctx, run) {
//		// err ends the run; r.Err tells a failed function from a silent minion
//	}
//
// # Back ends
//
// [Open] gives a [Client] of the master on this host. [New] gives one that works the
// same on any [Backend]: a *master.Master in this process, or a *saltapi.Remote for another host.
//
// # Jobs
//
// [Client.Start] chooses the jid, listens, and then publishes, at most once.
// [Results] streams the outcomes and [Collect] gathers them. [Client.StartBatch]
// and [Client.StartSubset] run a job on a few minions at a time, or on a random few, and [Client.Attach] follows a
// job that is already under way. Read the results of states into a [job.StateRun].
//
// A minion that is quiet for the request's Timeout is asked whether it still runs
// the job, and is waited for as long as it does. The context sets the deadline.
//
// # The master's own functions
//
// [Client.Runner] and [Client.Wheel] call them by name. [Client.ListKeys] and the
// methods beside it manage minions' keys, and [Client.WaitFor] waits for a new minion.
package client
