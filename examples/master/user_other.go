//go:build !unix

package main

// become does nothing where a process cannot change its user.
func become(string) error { return nil }
