// Package state lets a minion apply Salt's states, and makes states of Go functions.
//
//	deployed := state.Handle("app.deployed", func(ctx context.Context, a DeployArgs, dryRun bool) (state.Result, error) { ... })
//	cfg, err := minion.LoadConfig("/etc/salt", nil, host.Module(), state.Module(deployed))
//
// The module adds state.apply and its kin. They read top files and SLS files, and follow order and requisites, as Salt 3008 does.
// Their returns, return codes and events are Salt's.
//
// The states of test are always there. With [minion.Config].HostAccess there are also the everyday ones of file, cmd, service,
// module, grains, schedule and beacon.
//
// A run is checked whole before anything changes. If it has a state, an argument or a template that this minion cannot treat as Salt
// does, all of it goes to the minion's fallback, which is usually Salt's salt-call. Without a fallback, or if the run has a state
// from [Handle], it fails and lists all that is lacking.
package state
