// Package pillar makes the data that a master gives to each minion alone.
//
// [Func] takes it from a Go function. A [Tree] takes it from Salt's pillar_roots.
//
// A Tree compiles plain YAML itself, and parses each file once until it
// changes. A file is plain if it has no "#!" line and no "{{", "{%" or "{#".
// When a minion's pillar needs any other file, or an option such as ext_pillar
// is set, Salt's own compiler makes all of it. That needs Salt on the master's
// host. It runs in a few worker processes that load Salt once, and fork for
// each request, so nothing of one minion reaches the next.
//
// A pillar that is not whole always has the key _errors, and a minion then
// refuses to run states. The causes go to the logger and not to the minion.
//
// Grains are a minion's own claims: only its id is proven.
package pillar
