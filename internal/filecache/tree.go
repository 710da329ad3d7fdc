package filecache

import (
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/filestat"
)

const (
	// cheap is the number of folders, or failing that of names, that are looked at on every call.
	cheap = 256
	// lag is how long a change in a larger tree may go unnoticed.
	lag = time.Second
)

// Tree holds a value that was made from the names in some folders. The zero
// value is ready, and safe for concurrent use.
type Tree[V any] struct {
	mu      sync.Mutex
	value   V
	watch   *Watch
	checked time.Time
}

// Get returns the value, after building it anew if anything that build looked
// at through its Watch has changed. A large tree is checked once a second.
func (t *Tree[V]) Get(build func(*Watch) (V, error)) (V, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.watch; w != nil {
		if w.cost() > cheap && time.Since(t.checked) < lag {
			return t.value, nil
		}
		if !w.unsettled && !slices.ContainsFunc(w.seen, sighting.changed) {
			t.checked = time.Now()
			return t.value, nil
		}
	}
	w := new(Watch)
	value, err := build(w)
	if err != nil {
		t.watch = nil
		return value, err
	}
	t.value, t.watch, t.checked = value, w, time.Now()
	return value, nil
}

// Watch records what a value depends on.
type Watch struct {
	seen      []sighting
	names     int
	unsettled bool
}

type sighting struct {
	fsys   fs.FS
	name   string
	stamp  filestat.Stamp
	exists bool
}

func (s sighting) changed() bool {
	info, err := fs.Stat(s.fsys, s.name)
	return (err == nil) != s.exists || s.exists && filestat.StampOf(info) != s.stamp
}

func (w *Watch) cost() int {
	if w.unsettled {
		return len(w.seen) + w.names
	}
	return len(w.seen)
}

// Stat is fs.Stat. The value then depends on that file, or on its absence.
func (w *Watch) Stat(fsys fs.FS, name string) (fs.FileInfo, error) {
	s := sighting{fsys: fsys, name: name}
	info, err := fs.Stat(fsys, name)
	if err == nil {
		s.stamp, s.exists = filestat.StampOf(info), true
		w.unsettled = w.unsettled || !s.stamp.Settled()
	}
	w.seen = append(w.seen, s)
	return info, err
}

// ReadDir is fs.ReadDir. The value then depends on the names in that folder.
func (w *Watch) ReadDir(fsys fs.FS, name string) (fs.FileInfo, []fs.DirEntry, error) {
	info, err := w.Stat(fsys, name)
	if err != nil {
		return nil, nil, err
	}
	entries, err := fs.ReadDir(fsys, name)
	w.names += len(entries)
	return info, entries, err
}
