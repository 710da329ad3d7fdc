// Package pytext prints values as Python does, for the patterns that Salt matches against that text.
package pytext

import (
	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

// Str returns what Python's str gives for a value. For one that only Python can print, such as a time, it returns JSON.
func Str(v payload.Raw) (text string) {
	if py.Try(func() { text = py.Str(py.FromRaw(v)) }) != nil {
		return v.String()
	}
	return text
}
