// Package crypt implements the keys, ciphers and signatures of Salt's protocol. It does no I/O.
//
// A [Suite] names the algorithms that a fleet uses; its zero value is Salt's
// default. A [PrivateKey] is the lasting identity of a master or minion. A
// [Cipher] seals messages under one of the symmetric keys that a master hands
// out. With the suites of Salt 3008 those keys travel under a key exchange:
// see [Offer].
//
// Private keys and ciphers print and log without their secrets.
package crypt
