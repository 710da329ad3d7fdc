// Package target says which minions a job or a top file entry is for.
//
// Build a [Target] with [Glob], [List], [Grain], [Compound] and their like, or
// read one from a job with [Parse]. To evaluate it, compile it once:
//
//   - A minion uses [CompilePublished] and [Matcher.Match].
//   - A top file uses [Compile] and [Matcher.Match].
//   - A master uses [Compile] and [Matcher.Expect], and [CompileExact] for the mine.
//   - A client resolves nodegroups with [Target.Expand] before it publishes.
//
// The rules are Salt's. Ids are case-sensitive, and grain and pillar values are
// not. Regular expressions are anchored at the start only, and a match that
// takes longer than a second counts as none.
package target
