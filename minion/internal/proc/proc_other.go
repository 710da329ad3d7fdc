//go:build !linux

package proc

import "errors"

// UsageOf needs Linux.
func UsageOf(string) (Usage, error) { return Usage{}, errors.ErrUnsupported }

// ReadMemory needs Linux.
func ReadMemory() (Memory, error) { return Memory{}, errors.ErrUnsupported }
