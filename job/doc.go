// Package job holds what clients, masters and minions say about work.
//
// A client sends a [Request] and gets a [Receipt]. Minions receive a [Job], and
// each answers with a [Return]. The master keeps both as a [Record]. A
// [Command] is work that the master does itself.
//
// Arguments and results stay encoded, as [payload.Raw], until someone asks for
// them as Go values. [StateRun] is the one for the result of states.
package job
