package auth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/filestat"
)

const (
	generationFormat = 1
	// serialBlock is how many serials one write reserves.
	serialBlock = 1 << 16
)

// record is one line of the file. The first has the format and the generation.
type record struct {
	Format     int         `json:"format,omitzero"`
	Generation *Generation `json:"generation,omitzero"`
	Holder     *Holder     `json:"holder,omitzero"`
	Reserved   uint64      `json:"reserved,omitzero"`
	Written    time.Time   `json:"written,omitzero"`
}

// DiskGenerations is a [GenerationStore] in one private file of JSON lines, so
// that a restart costs no sign-ins. Only one master may use the file at a time.
//
// A file that is damaged, or that has been copied or restored, may lack holders.
// It is dropped, which rotates the keys. Serials start no lower than the Unix time
// in microseconds, so they rise even if a whole machine is rolled back.
type DiskGenerations struct {
	path   string
	memory MemoryGenerations

	mu               sync.Mutex // orders writes
	serial, reserved uint64
	torn             bool // the last write failed, and may have left half a line

	queuing sync.Mutex
	queued  []*grant // wait for the next write
}

// grant is a holder on its way to the file. DiskGenerations.mu guards its outcome.
type grant struct {
	number uint64
	holder Holder
	done   bool
	err    error
}

// OpenDiskGenerations reads the file at path, if there is one.
func OpenDiskGenerations(path string) (*DiskGenerations, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	s := &DiskGenerations{path: path}
	text, err := os.ReadFile(path)
	if err == nil {
		err = s.load(text)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	s.serial = max(s.reserved, uint64(max(0, time.Now().UnixMicro())))
	return s, nil
}

func (s *DiskGenerations) load(text []byte) error {
	var current Generation
	var written time.Time
	holders := map[Holder]struct{}{}
	for line := range bytes.Lines(text) {
		if s.torn = !bytes.HasSuffix(line, []byte("\n")); s.torn {
			break // never acknowledged, so nothing depends on it
		}
		var r record
		if json.Unmarshal(line, &r) != nil {
			return nil
		}
		if r.Format > generationFormat {
			return fmt.Errorf("%s has format %d, which needs a newer release; removing it rotates the keys", s.path, r.Format)
		}
		if r.Generation != nil {
			current = *r.Generation
		}
		if r.Holder != nil {
			holders[*r.Holder] = struct{}{}
		}
		s.reserved, written = max(s.reserved, r.Reserved), r.Written
	}
	info, err := os.Stat(s.path)
	if err != nil {
		return err
	}
	// Our last act on the file is always a write, which sets both of its times.
	copied := !filestat.DetailsOf(info).Changed.Equal(info.ModTime()) || info.ModTime().Sub(written).Abs() > 5*time.Second
	if !copied && len(current.Secret) == secretSize {
		s.memory.current, s.memory.holders = current, holders
	}
	return nil
}

// rewrite replaces the file. The caller holds s.mu.
func (s *DiskGenerations) rewrite(g Generation, holders []Holder) error {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	err := lines.Encode(record{Format: generationFormat, Generation: &g, Reserved: s.reserved})
	for _, h := range holders {
		err = errors.Join(err, lines.Encode(record{Holder: &h}))
	}
	s.torn = true
	if err == nil {
		err = atomicfile.WriteSynced(s.path, text.Bytes(), 0o600)
	}
	if err != nil {
		return err
	}
	s.torn = false
	return s.write(record{})
}

func (s *DiskGenerations) write(records ...record) error {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	for _, r := range records {
		r.Written = time.Now()
		if err := lines.Encode(r); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		_, err = text.WriteTo(file)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	s.torn = err != nil
	return err
}

// append adds lines, and first mends the file if a write has failed. The caller holds s.mu.
func (s *DiskGenerations) append(ctx context.Context, records ...record) error {
	if s.torn {
		current, _ := s.memory.Current(ctx)
		holders, _ := s.memory.Holders(ctx, current.Number)
		if err := s.rewrite(current, holders); err != nil {
			return err
		}
	}
	return s.write(records...)
}

// Current implements [GenerationStore].
func (s *DiskGenerations) Current(ctx context.Context) (Generation, error) {
	return s.memory.Current(ctx)
}

// Replace implements [GenerationStore].
func (s *DiskGenerations) Replace(ctx context.Context, next Generation) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if current, _ := s.memory.Current(ctx); next.Number != current.Number+1 {
		return ErrRotated
	}
	if err := s.rewrite(next, nil); err != nil {
		return err
	}
	return s.memory.Replace(ctx, next)
}

// Grant implements [GenerationStore]. Holders that come during one write share the next,
// so that the disk does not set the pace of a fleet's sign-ins.
func (s *DiskGenerations) Grant(ctx context.Context, number uint64, h Holder) error {
	if s.memory.holds(number, h) {
		return nil
	}
	g := &grant{number: number, holder: h}
	s.queuing.Lock()
	s.queued = append(s.queued, g)
	s.queuing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !g.done {
		s.writeGrants(ctx)
	}
	return g.err
}

// writeGrants settles all that are queued. The caller holds s.mu.
func (s *DiskGenerations) writeGrants(ctx context.Context) {
	s.queuing.Lock()
	grants := s.queued
	s.queued = nil
	s.queuing.Unlock()
	current, _ := s.memory.Current(ctx)
	var records []record
	for _, g := range grants {
		if g.done, g.err = true, ErrRotated; g.number == current.Number {
			records = append(records, record{Holder: &g.holder})
		}
	}
	if len(records) == 0 {
		return
	}
	err := s.append(ctx, records...)
	for _, g := range grants {
		if g.number == current.Number {
			if g.err = err; err == nil {
				g.err = s.memory.Grant(ctx, g.number, g.holder)
			}
		}
	}
}

// Holders implements [GenerationStore].
func (s *DiskGenerations) Holders(ctx context.Context, number uint64) ([]Holder, error) {
	return s.memory.Holders(ctx, number)
}

// NextSerial implements [GenerationStore].
func (s *DiskGenerations) NextSerial(ctx context.Context) (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serial >= s.reserved {
		if err := s.append(ctx, record{Reserved: s.serial + serialBlock}); err != nil {
			return 0, err
		}
		s.reserved = s.serial + serialBlock
	}
	s.serial++
	return s.serial, nil
}
