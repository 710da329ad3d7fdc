//go:build !linux

package daemon

func pageOut() {}
