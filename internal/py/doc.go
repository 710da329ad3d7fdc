// Package py has Python's values, as Salt's YAML, pillar and templates use them.
//
// A [Value] is nil (None), bool, int64, *big.Int (only beyond int64), float64,
// string (always UTF-8), [Bytes], [Markup], *[List], *[Tuple], *[Dict], or an
// [Object]. Lists and dicts are shared and changed in place, as in Python.
// Values may be read, but not changed, by several goroutines.
//
// Operations fail as Python's do, by unwinding: they panic with an *[Error].
// Whoever starts work on values that it has not made itself does so under [Try].
// An error says whether Python fails too, or whether this package cannot tell
// what Python does. Only the first kind can be caught as an exception.
package py
