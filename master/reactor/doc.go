// Package reactor is a master's module that acts on events: by Salt's option "reactor" and its SLS files, or in Go.
//
//	r := reactor.Module()
//	reactor.On(r, "salt/minion/*/start", func(ctx context.Context, m *master.Master, e event.Start) error { ... })
//	cfg, err := master.LoadConfig("/etc/salt", log, r)
//
// Each rule has a queue of its own, so one that is slow or fails holds up no other, and takes the
// events of one minion in order. In a cluster, the member through which an event came in acts on it.
//
// A reaction does not set itself off, directly or through others: it is not run for an event that it has
// fired, nor for the events of a job or a runner that it has started.
//
// A file that needs Python, and a reaction of the kind "caller", go to Salt through the module plugins.
// Without that they are logged as errors that name what is lacking.
package reactor
