// Package storetest checks that a store keeps the promises on which a master relies.
//
//	func TestMyStore(t *testing.T) {
//		storetest.Suite{}.Jobs(t, func(t *testing.T) store.Jobs { return openEmpty(t) })
//	}
//
// Each method runs subtests, and calls open for an empty store in each of them.
// For a store on another host, set [Suite.Stall] too.
package storetest
