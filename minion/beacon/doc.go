// Package beacon watches the host, and tells the masters of what it sees in events with the tag salt/beacon/ID/NAME/.
//
//	cfg, err := minion.LoadConfig("/etc/salt", logger, beacon.Module())
//
// It has Salt's beacons inotify, load, memusage, diskusage, service and status. The last two call
// the minion's functions of those names, which the module host supplies. [Define] makes a kind of your own.
//
// The option beacons, the entry of that name in the pillar, and the function beacons.add say which
// of them run. Other modules manage them through the functions beacons.*, with minion.Minion.Invoke.
// The events wait in the minion's outbox while a master is away.
package beacon
