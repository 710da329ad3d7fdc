// Package filestat tells whether a file has changed, so that what was read from it can be kept.
package filestat

import (
	"io/fs"
	"time"
)

// Details are the parts of stat that fs.FileInfo has no method for. Where the
// system or the file system gives none, both times are that of modification.
type Details struct {
	Inode, Device, Links uint64
	UID, GID             uint32
	Accessed, Changed    time.Time
}

// DetailsOf returns the details of a file.
func DetailsOf(info fs.FileInfo) Details {
	if d, ok := systemDetails(info); ok {
		return d
	}
	return Details{Links: 1, Accessed: info.ModTime(), Changed: info.ModTime()}
}

// Stamp identifies one state of a file, or of a folder's list of names. Compare stamps with ==.
type Stamp struct {
	size, modified, changed int64
	inode, device           uint64
}

// StampOf returns the stamp of a file.
func StampOf(info fs.FileInfo) Stamp {
	d := DetailsOf(info)
	if d.Changed.IsZero() {
		return Stamp{size: info.Size()}
	}
	return Stamp{info.Size(), info.ModTime().UnixNano(), d.Changed.UnixNano(), d.Inode, d.Device}
}

// Settled reports whether any change from now on will give another stamp. Ask
// before reading the file, and keep what was read only if so. File times are
// coarse, so a file that has just changed is not settled, nor one without times.
func (s Stamp) Settled() bool {
	tick := 50 * time.Millisecond
	if s.changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return s.changed != 0 && time.Since(time.Unix(0, s.changed)) > tick
}
