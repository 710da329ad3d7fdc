// Package tcp is Salt's tcp transport: msgpack maps of a head and a body, back
// to back, optionally in TLS.
//
// Nothing but msgpack itself marks where a message ends, so every request, reply
// and hello must be exactly one msgpack value. Subscribers name themselves,
// which gives the master targeted publishes and presence. There is no ping.
//
// Publishes are sent in the wrapped form that all releases read. The unwrapped
// form of Salt 3006 is read too.
package tcp
