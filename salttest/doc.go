// Package salttest gives a test a Salt master, minions and a client, in one line and a
// few milliseconds. They are the real ones, joined in memory or on loopback.
//
//	fleet := salttest.New(t, "web1", "web2")
//	fleet.Minion("web1").Reply("disk.usage", usage)
//	fleet.Minion("web2").Freeze()
//	report, err := codeUnderTest(ctx, fleet.Client)
//
// [NewStates] tests states that are written in Go.
//
// In memory a fleet works under testing/synctest, where delays and timeouts take no time.
// There, follow a target with look-around, such as (?!db), by a sleep of three seconds:
// the engine for such expressions keeps a timer for that long. All of it stops when the test ends.
package salttest
