// Package payload reads and writes msgpack the way Salt does.
//
// Bytes from a peer enter through [Parse], which checks every length and the
// nesting without allocating. The result is a [Raw]: it can be stored and
// forwarded as it is, picked apart with [Raw.Get] and [Raw.Fields], decoded
// into Go types with [Raw.Decode], or printed as JSON. [Marshal] goes the
// other way, and a [Builder] assembles a map without reflection.
//
// Salt does not keep text and bytes apart: on some wires ciphertext travels as
// a msgpack str. This package therefore reads str and bin alike, and writes
// valid UTF-8 as str and anything else as bin.
//
// Salt's maps are ordered and may have keys that are not text, so an untyped
// map decodes to a [Map].
package payload
