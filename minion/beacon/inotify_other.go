//go:build !linux

package beacon

func inotifyKind() Kind { return Kind{} }
