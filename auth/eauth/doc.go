// Package eauth says who a master's operators are and what each may do.
//
// An [Authority] turns the credentials of a request into an [Operator]. They
// are a password, which an [Authenticator] checks; a [Token] from an earlier
// login; or the key file of a user on the master's host.
//
// An [ACL] lists what an operator may run. Build one with [NewACL], or read
// Salt's form with [ParseACL]. It grants less than in Salt where Salt is unsafe:
//
//   - Every function of a job must be granted, not just one of them.
//   - A rule for some minions needs a target that is known to stay among them.
//   - Arguments are judged as a minion reads them, so "name=value" is a keyword.
//   - A user's key grants that user's ACL, whatever name comes with it, also for
//     runners and wheel functions.
//   - A name that is sent with a password is never read as a pattern.
package eauth
