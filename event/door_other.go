//go:build !unix

package event

const canPoll = false

func readable(uintptr) bool { return false }
