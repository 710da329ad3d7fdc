// Package host gives a minion Salt's everyday functions and grains for a Linux host.
//
//	cfg, err := minion.LoadConfig("/etc/salt", logger, host.Module())
//
// The functions that only look are always there: those of network, status, disk, ps and file, and
// the questions of service. Those that change the host, run a master's commands or show a file's content
// need minion.Config.HostAccess: cmd.*, the rest of service.*, cp.recv and its kin, file.read and file.search.
//
// Each gives Salt's result, or declines the call, which then goes to minion.Config.Fallback if there is one.
package host
