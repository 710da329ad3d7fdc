package beacon

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/minion/internal/system"
	"github.com/saltwire/saltwire/minion/internal/values"
	"github.com/saltwire/saltwire/payload"
)

// maxChanges bounds those of one check. The rest stay in the kernel's queue, which tells when it has overflowed.
const maxChanges = 16384

func inotifyKind() Kind {
	return Kind{name: "inotify", start: func(ctx context.Context, _ *minion.Minion, items payload.Raw) (Check, error) {
		config := joined(items)
		roots, err := parseRoots(config.Get("files"))
		if err != nil {
			return nil, err
		}
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return nil, fmt.Errorf("inotify: %w (see fs.inotify.max_user_instances)", err)
		}
		n := &notifier{fd: fd, roots: roots, coalesce: values.IsTrue(config.Get("coalesce")), watches: map[int32]watch{}}
		n.watchRoots()
		context.AfterFunc(ctx, n.close)
		return n.check, nil
	}}
}

// A notifier is one instance of inotify. The kernel keeps its changes between the checks.
type notifier struct {
	roots    []*root
	coalesce bool

	mu      sync.Mutex
	fd      int // -1 once it is closed
	watches map[int32]watch
	changes []change
	failure error
}

type watch struct {
	*root
	at string
}

type change struct{ watched, path, name string }

func (n *notifier) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = unix.Close(n.fd)
	n.fd = -1
}

// watchRoots adds those that are there and not watched: at the start, and after they have been made or replaced.
func (n *notifier) watchRoots() {
	watched := map[string]bool{}
	for _, w := range n.watches {
		watched[w.at] = watched[w.at] || w.at == w.path
	}
	for _, r := range n.roots {
		if !watched[r.path] {
			n.add(r, r.path, r.recurse, false)
		}
	}
}

// add watches a path, and with deep the folders in it. What a new folder has already was made before it could be watched, and is told now.
func (n *notifier) add(r *root, path string, deep, isNew bool) {
	mask := r.mask | unix.IN_MOVE_SELF
	if r.autoAdd {
		mask |= unix.IN_CREATE | unix.IN_MOVED_TO
	}
	if path != r.path && r.excludes(path) {
		return
	}
	id, err := unix.InotifyAddWatch(n.fd, path, mask)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return
	} else if err != nil {
		n.failure = fmt.Errorf("watch %s: %w", path, err)
		return
	}
	if old, known := n.watches[int32(id)]; !known || old.at != old.path { // a root within another keeps its own rules
		n.watches[int32(id)] = watch{r, path}
	}
	if !deep {
		return
	}
	entries, _ := os.ReadDir(path) // it may be a file, or have gone
	for _, entry := range entries {
		if isNew && entry.IsDir() {
			n.note(watch{r, path}, entry.Name(), unix.IN_CREATE|unix.IN_ISDIR)
		} else if isNew {
			n.note(watch{r, path}, entry.Name(), unix.IN_CREATE)
		}
		if entry.IsDir() {
			n.add(r, filepath.Join(path, entry.Name()), true, isNew)
		}
	}
}

// note keeps a change that is wanted.
func (n *notifier) note(w watch, name string, mask uint32) {
	path := filepath.Join(w.at, name)
	if mask&(w.mask|unix.IN_IGNORED|unix.IN_UNMOUNT) == 0 || w.excludes(path) {
		return
	}
	for word, bit := range masks {
		if word = "IN_" + strings.ToUpper(word); mask == bit {
			n.changes = append(n.changes, change{w.at, path, word})
		} else if mask == bit|unix.IN_ISDIR {
			n.changes = append(n.changes, change{w.at, path, word + "|IN_ISDIR"})
		}
	}
}

// take handles one of the kernel's events.
func (n *notifier) take(id int32, mask uint32, name string) {
	w, known := n.watches[id]
	if mask&unix.IN_Q_OVERFLOW != 0 {
		n.failure = errors.New("changes have been missed (see fs.inotify.max_queued_events)")
	}
	if !known {
		return
	}
	switch n.note(w, name, mask); {
	case mask&unix.IN_IGNORED != 0:
		delete(n.watches, id)
	case mask&unix.IN_MOVE_SELF != 0 && (w.at == w.path || !system.IsDir(w.at)): // it is no longer at its path, nor is what it holds
		for id, other := range n.watches {
			if other.at == w.at || strings.HasPrefix(other.at, w.at+"/") {
				_, _ = unix.InotifyRmWatch(n.fd, uint32(id))
				delete(n.watches, id)
			}
		}
	case w.autoAdd && mask&unix.IN_ISDIR != 0 && mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		n.add(w.root, filepath.Join(w.at, name), true, mask&unix.IN_CREATE != 0)
	}
}

func (n *notifier) check(context.Context) (events []Event, _ error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.fd < 0 {
		return nil, nil
	}
	var buffer [4096]byte
	for len(n.changes) < maxChanges {
		size, err := unix.Read(n.fd, buffer[:])
		if err != nil {
			break // there are no more
		}
		for rest := buffer[:size]; len(rest) >= unix.SizeofInotifyEvent; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			n.take(int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:]), unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end]))
			rest = rest[end:]
		}
	}
	n.watchRoots()
	told := map[change]bool{}
	for _, c := range n.changes {
		if !n.coalesce || !told[c] { // a tag cannot hold all that a name can
			tag := strings.ReplaceAll(strings.ToValidUTF8(c.watched, "\uFFFD"), "\n", " ")
			told[c], events = true, append(events, Event{tag, map[string]string{"path": c.path, "change": c.name}})
		}
	}
	if n.changes = nil; len(events) > 0 { // a failure waits for a check that has nothing else to tell
		return events, nil
	}
	failure := n.failure
	n.failure = nil
	return nil, failure
}
