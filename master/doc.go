// Package master is a Salt master. Salt's own minions and commands work with it,
// and it can take the place of salt-master on the same folders.
//
//	m, err := master.New(master.Config{Dir: "/var/lib/fleet", Files: fileserver.FS(states)})
//	err = m.Run(ctx)
//
// [LoadConfig] reads a [Config] from Salt's files.
//
// # Keys
//
// A new minion waits until its key is accepted: through [Master.Keys], by salt-key,
// or by the function Decide in [Config.Auth].
//
// # Jobs and events
//
// A Master is a back end for package client, which is the easy way to run a job and
// collect its results. [Master.Publish], [Master.Subscribe] and [Master.Lookup] are
// the parts that it is made of.
//
// # Your own code
//
// Packages fileserver, pillar and store have the interfaces for what a master serves
// and keeps. [Handle] adds a command for minions; [HandleRunner] and [HandleWheel]
// add functions for operators. A [Module] can also claim options, run beside the master,
// and wrap its work in [Middleware]. Code that stalls or panics costs only the work that needs it.
//
// # Guarantees
//
// A return is acknowledged only once it is stored, and appears on the bus once. A
// minion whose key is removed cannot read the next job. No minion can speak for
// another, but for those in [Config.Syndics]. A restart costs no sign-ins.
package master
