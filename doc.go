// Package saltwire is the Go library for Salt's wire protocol. With it a program is a
// Salt master, minion or client, beside real Salt 3006, 3007 and 3008. This package has
// no code; start from what you want to do.
//
// # Run jobs, or watch a master
//
//   - [github.com/saltwire/saltwire/client] runs jobs, runners and key commands, and streams typed results.
//   - [github.com/saltwire/saltwire/client/saltapi] does so from another host, and stands in for salt-api.
//   - [github.com/saltwire/saltwire/event] reads and fires events.
//
// # Be a minion
//
//   - [github.com/saltwire/saltwire/minion] runs Go functions for a master.
//   - [github.com/saltwire/saltwire/minion/state] applies states, which you can write in Go.
//   - [github.com/saltwire/saltwire/minion/host] adds Salt's everyday functions. Packages schedule, beacon and bus lie beside it.
//
// # Be a master
//
//   - [github.com/saltwire/saltwire/master] serves minions, with files, pillar and stores from the packages below it.
//   - [github.com/saltwire/saltwire/master/reactor] starts work when an event appears. Packages gitfs, admin and plugins lie beside it.
//   - [github.com/saltwire/saltwire/master/syndic] puts a master under another.
//   - [github.com/saltwire/saltwire/master/cluster] lets several masters act as one.
//
// # Run it as a service
//
//   - [github.com/saltwire/saltwire/daemon] adds signals, logs, health checks and metrics.
//   - [github.com/saltwire/saltwire/tracing] records OpenTelemetry spans.
//
// # Test
//
//   - [github.com/saltwire/saltwire/salttest] gives a test a master, minions and a client in one line.
//
// # The parts
//
// A role is small, and grows by modules: values that you pass to its LoadConfig or put into its Config.
// Package config gives a module its options. Packages job, payload and retry have the values and errors that all roles share.
// Packages transport, crypt, auth and channel are the layers of the protocol; each
// has both its ends, and can be used alone. The folder examples has a starter program
// for each of Salt's daemons and commands, and the folder docs has the manual, with a glossary of Salt's words.
package saltwire
