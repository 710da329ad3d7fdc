// Package channel turns a transport's opaque messages into authenticated
// requests and publishes, on both ends.
//
// # On a master
//
// A [Server] opens each request, proves who sent it, and passes it to a [Route].
// [Serve] makes the route for one of Salt's commands in package [message].
// Handlers see only the proven id. A [Publisher] seals and signs each job once,
// for all minions.
//
// # On a minion
//
// A [Client] signs in when it must, and [Ask] sends a request. Its
// [Subscription] checks
// and opens publishes, and follows key rotation. [Follow] keeps a subscription up
// for good, with one master or the first of several that works.
//
// # Commands of your own
//
// [Handle] makes a route from a typed function, and [Call] calls it.
//
// # On a client
//
// [AskClear] sends an operator's request, which is neither sealed nor signed.
package channel
