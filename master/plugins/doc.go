// Package plugins runs what a master lacks in Go through the Salt that is installed on its host:
// runners such as state.orchestrate, wheel functions, logins such as PAM and rest, returners,
// master_tops, engines and the master's schedule.
//
//	cfg, err := master.LoadConfig("/etc/salt", log, plugins.Module())
//
// It takes only what no other module serves, whatever their order. The master checks the caller's ACL
// before a function runs. Each call has a process of its own, so one that hangs or dies costs only that call.
//
// If an option needs Salt, or a plug-in that Salt cannot load, LoadConfig names it. Otherwise no
// process starts until a runner or wheel function is called that the master does not have.
package plugins
