// Package minion is a Salt minion whose functions are written in Go. It works for
// Salt's masters and for ours, and one process can hold thousands.
//
//	cfg, err := minion.LoadConfig("/etc/salt", nil) // or a literal minion.Config
//	m, err := minion.New(cfg)
//	minion.Handle(m, "app.deploy", func(ctx context.Context, a DeployArgs) (DeployResult, error) { ... })
//	err = m.Run(ctx)
//
// # Functions
//
// [Handle] adds one, with Salt's argument conventions bound to a struct. The everyday
// functions of test, sys, saltutil, grains, pillar, cp, event, mine and publish are built
// in. [Config.HostAccess] adds cmd.run, and [SaltCall] hands all others to Salt.
//
// [Minion.Invoke] calls one by its name, and [Minion.Submit] runs it as a job of the minion's own.
//
// # Modules
//
// A [Module] claims options of Salt's file, adds functions and middleware, and works beside the minion.
//
// # Asking the master
//
// See [Minion.Pillar], [Minion.Fetch], [Minion.FS], [Minion.Fire], [Minion.MineSend], [MineGet],
// [Minion.Publish] and [Call]. With a function's context they go to the master of its job.
// With any other they go to the first master that is connected, and wait for one.
//
// # Guarantees
//
// Jobs start in their order of arrival, and one jid runs once, whichever masters send it.
// A return is held until its master acknowledges it, and saltutil.find_job knows the job
// until then. A return that cannot be delivered is replaced by a failed one that says why.
//
// A pillar with errors never replaces a whole one, and lifts no restriction. A function, a hook
// or a source of grains that stalls or panics costs only the work that needs it.
package minion
