// Package retry decides what to do after an error, and when.
//
// [Classify] sorts an error into a [Class]. A [Policy] joins a classifier to a
// backoff; every loop in this module runs under one, and each role's Config
// takes one. The zero Policy never gives up on an error that may pass.
//
// Use [Do] for an operation that must not take effect twice, [DoIdempotent]
// for one that is harmless to repeat, and [Policy.Loop] to keep a connection up.
package retry
