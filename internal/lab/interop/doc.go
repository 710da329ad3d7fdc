// Package interop holds the tests against real Salt, one file for each topic.
//
// They need the build tag "salt", and install the releases that they use:
//
//	go test -tags salt ./internal/lab/interop
package interop
