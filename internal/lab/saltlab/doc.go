// Package saltlab runs real Salt releases on loopback, for tests and benchmarks.
//
//	master := saltlab.NewMaster(t, saltlab.Latest, nil)
//	master.Start() // or serve master.Dir with another master
//	minion := master.NewMinion(saltlab.Latest, "web1", nil)
//	minion.Start()
//	out := master.Run("salt", "web1", "test.ping", "--out=json")
//
// A release is installed on first use. Every failure is fatal to the test, and
// everything is stopped and removed when the test ends. Daemons also die with a
// parent that is killed. A plain program gets a [TB] from [Within].
//
// The package needs a Unix system with Python 3, and Linux for [Node.Usage].
package saltlab
