package outbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/gate"
	"github.com/saltwire/saltwire/internal/guest"
	"github.com/saltwire/saltwire/internal/uplink"
	"github.com/saltwire/saltwire/payload"
)

const (
	// grace is how long something waits before it is written, while its master is connected.
	grace = 500 * time.Millisecond
	// version is that of the files' format.
	version = 1
)

// The kinds of record.
const (
	kindReturn = "return"
	kindEvent  = "event"
	// kindJob is the failed return for a job that has not ended, in case it never does.
	kindJob = "job"
)

// A record is the content of a file. That has it as msgpack, followed by its CRC-32 in four bytes, the highest first.
// The file's name is a number that gives the order.
type record struct {
	Version int
	Kind    string
	// Master is its address. JID is the minion's, also for a job of its own.
	Master, JID string
	Load        payload.Raw
}

func (r record) encode() ([]byte, error) {
	r.Version = version
	data, err := payload.Marshal(r)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), err
}

var errNewer = errors.New("a later release has written it")

func decode(data []byte) (r record, _ error) {
	end := len(data) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return r, errors.New("its checksum is wrong")
	}
	raw, err := payload.Parse(data[:end])
	if err != nil {
		return r, err
	} else if n, _ := raw.Get("version").Int(); n > version {
		return r, errNewer
	} else if err := raw.Decode(&r); err != nil {
		return r, err
	} else if r.Load.Kind() != payload.KindMap || !slices.Contains([]string{kindReturn, kindEvent, kindJob}, r.Kind) {
		return r, errors.New("it has no return and no event")
	}
	return r, nil
}

// A disk is the outbox's folder.
type disk struct {
	dir  string
	host *guest.Host
	last atomic.Uint64
	// writing and syncing bound the threads that wait for the disk. A slow sync holds up no write.
	writing, syncing gate.Gate
}

// A file is a record that is written unless it is removed soon. A nil one does nothing.
type file struct {
	*disk
	number uint64
	timer  *time.Timer

	mu      sync.Mutex
	content func() record // nil once it has been written or removed
	written bool
}

// later returns the file for a record. It is nil if there is no disk.
func (d *disk) later(l *uplink.Link, content func() record) *file {
	if d == nil {
		return nil
	}
	f, delay := &file{disk: d, number: d.last.Add(1), content: content}, grace
	if !l.Up() {
		delay = 0
	}
	f.timer = time.AfterFunc(delay, func() { f.write() })
	return f
}

func (f *file) path() string { return filepath.Join(f.dir, fmt.Sprintf("%020d", f.number)) }

// write writes it now, if that has not happened, and reports whether it is on disk.
func (f *file) write() bool {
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.content == nil {
		return f.written
	}
	f.writing <- struct{}{}
	defer f.writing.Leave()
	data, err := f.content().encode()
	if err == nil {
		err = os.MkdirAll(f.dir, 0o700)
	}
	if err == nil {
		err = atomicfile.Write(f.path(), data, 0o600)
	}
	if err != nil {
		f.host.Log.Error("the outbox cannot write, so a return or an event would not outlast a restart", "error", err)
		return false
	}
	f.content, f.written = nil, true
	f.host.Crew.Go(f.sync)
	return true
}

// sync is for a power cut. Its errors are those of a file that has gone, or of a system that cannot sync a folder.
func (f *file) sync() {
	f.syncing <- struct{}{}
	defer f.syncing.Leave()
	for _, path := range []string{f.path(), f.dir} {
		opened, err := os.Open(path)
		if err != nil {
			return
		}
		_, _ = opened.Sync(), opened.Close()
	}
}

func (f *file) remove() {
	if f == nil {
		return
	} else if f.timer != nil {
		f.timer.Stop()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.written {
		if err := os.Remove(f.path()); err != nil {
			f.host.Log.Error("the outbox cannot remove a file, which is sent again after a restart", "error", err)
		}
	}
	f.content, f.written = nil, false
}

// saved is what an earlier run has left.
type saved struct {
	record
	*file
}

// read returns the records in their order. It removes those that are damaged.
func (d *disk) read() (all []saved, _ error) {
	entries, err := os.ReadDir(d.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		number, err := strconv.ParseUint(entry.Name(), 10, 63)
		f := &file{disk: d, number: number, written: true}
		if strings.HasPrefix(entry.Name(), atomicfile.TempPrefix) {
			_ = os.Remove(filepath.Join(d.dir, entry.Name()))
		}
		if err != nil || filepath.Base(f.path()) != entry.Name() {
			continue
		}
		d.last.Store(number)
		data, err := os.ReadFile(f.path())
		if err != nil {
			return nil, err
		}
		if r, err := decode(data); err == nil {
			all = append(all, saved{r, f})
		} else if d.host.Log.Error("a file of the outbox cannot be sent", "file", f.path(), "error", err); !errors.Is(err, errNewer) {
			f.remove()
		}
	}
	return all, nil
}
