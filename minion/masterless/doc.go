// Package masterless lets a minion do without a master. Its files and its pillar then come from its own host, or from the program.
//
//	cfg, err := minion.LoadConfig("/etc/salt", nil, state.Module(), masterless.Module())
//	m, err := minion.New(cfg)
//	result, err := m.Invoke(ctx, job.Call{Fun: "state.apply"})
//
// Such a minion opens no connection. Its Run is needed only for schedules, beacons and startup_states.
// What needs a master, such as an event or the mine, fails at once.
package masterless
