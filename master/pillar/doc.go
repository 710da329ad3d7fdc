// Package pillar makes the data that a master gives to each minion alone.
//
// [Func] takes it from a Go function. A [Tree] takes it from Salt's pillar_roots.
//
// A Tree renders YAML, JSON, Jinja and gpg itself, as Salt does, and compiles each
// file once until it changes. [Tree.Define] gives templates more functions, and
// [Tree.AddExternal] adds data from elsewhere.
//
// When a minion's pillar needs anything that a Tree cannot do exactly, such as
// salt["cmd.run"] or an ext_pillar other than git, Salt's own compiler makes all of it.
// That needs Salt on the master's host. It runs in a few worker processes that
// load Salt once, and fork for each request, so nothing of one minion reaches
// the next. [Tree.Stats] says how often that happens, and why.
//
// A pillar that is not whole always has the key _errors, and a minion then
// refuses to run states. The causes go to the logger and not to the minion.
//
// Grains are a minion's own claims: only its id is proven.
package pillar
