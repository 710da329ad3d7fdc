// Package bus puts a minion's own event bus on Salt's sockets, so that salt-call and other programs
// on the host can talk to the minion as they do to Salt's.
//
//	cfg, err := minion.LoadConfig("/etc/salt", logger, bus.Module())
//
// Through it they send events and data for the mine to the masters, and have the minion read its grains and its
// pillar again. The modules schedule and beacon take their requests there too. Only the minion's user can open the sockets.
package bus
