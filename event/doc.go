// Package event is Salt's event bus.
//
// To watch or feed a running master or minion, make a [Client] for its
// [Address], which [LoadConfig] finds for a master. The client finds out by itself
// which framing the release uses, and reconnects when the daemon restarts.
//
// To have a bus of your own, make a [Bus]. A [Server] puts it on Salt's sockets,
// where the salt command and other readers find it.
//
// Both give a [Subscription] for a set of tag globs. A stream never drops events
// without saying so: it yields a [*GapError] in their place, and goes on.
//
// An [Event] keeps its data encoded. [Parse] reads the events that Salt defines
// into Go types, and [Redact] removes the secrets that Salt puts on its bus.
package event
