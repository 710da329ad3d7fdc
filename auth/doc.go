// Package auth decides who is who: it holds both ends of a minion's sign-in.
// It makes and reads messages; package channel carries them.
//
// # On a minion
//
// An [Identity] starts an [Attempt]. The master's reply, once it has passed the
// identity's [Trust], yields [Credentials]: one immutable value with every key
// that the minion needs.
//
// # On a master
//
// An [Authority] answers sign-ins. It files minions' keys in a [KeyStore], which
// operators manage through [Keys], and finds the [Session] of each later request.
//
// All symmetric keys come from one [Generation]: the fleet key, and a session key
// for each minion. They change together and never age apart. A [GenerationStore]
// keeps the generation over a restart, along with who holds it, so the fleet signs
// in again only when the keys are too old or a holder is no longer accepted.
//
// Operators, with their tokens and access rules, are in package eauth.
package auth
