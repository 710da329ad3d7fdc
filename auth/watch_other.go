//go:build !linux

package auth

// dirWatch cannot see a file being rewritten in place here, so it assumes a change.
type dirWatch struct{}

func (*dirWatch) changed(string) bool { return true }

func (*dirWatch) close() {}
