// Package transport moves opaque messages between a Salt master and its peers.
// It knows nothing of keys or jobs; package channel adds those.
//
// A master has two ports, and each has a type for either end:
//
//   - Requests: a [RequestClient] asks and a [RequestServer] answers.
//   - Publishes: a [PublishServer] sends to every [Subscription].
//
// Dialing, accepting, TLS, heartbeats, queues and fan-out are written once,
// here. A [Protocol] adds a handshake and framing: the packages zeromq, tcp and
// ws hold Salt's three. Only the author of a protocol needs [Codec], [Stream]
// and the types around them.
//
// Nothing here retries. A failure is an [*Error], which names the peer, says
// whether the message may have arrived, and has a class for package retry.
// [Limits] lists every bound on what a peer can cost.
package transport
