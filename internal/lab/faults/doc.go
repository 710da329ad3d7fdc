// Package faults has only tests. They put whole fleets through broken links,
// restarts, rotations, key removals, killed processes and full disks, and check
// that nothing which was acknowledged is lost.
//
// Each seed of the simulation is a subtest, and can be run alone:
//
//	go test ./internal/lab/faults -run 'Simulation/seed=17$' -count 20
//
// A seed fixes the fleet and the faults, but not the order of goroutines or the
// jitter of retries. SALTWIRE_SOAK=1 runs everything at its full size.
package faults
