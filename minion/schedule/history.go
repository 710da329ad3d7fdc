package schedule

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/payload"
)

// remembered is how many of its latest times a job does not run for again.
const remembered = 32

// history has the readings of the clock for which each job has been due. It is kept in a file, for a restart
// after which the clock shows one of them again. Those of jobs that run in each hour are not kept.
type history struct {
	Version int
	// Done are in seconds from the reading 1970-01-01 00:00, by the job's key.
	Done map[string]*[]int64

	file  string
	log   *slog.Logger
	saved payload.Raw
}

func (h *history) read(file string, log *slog.Logger) {
	data, err := os.ReadFile(file)
	if err == nil {
		if h.saved, err = payload.Parse(data); err == nil {
			err = h.saved.Decode(h)
		}
	}
	if h.file, h.log = file, log; err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("the times of earlier scheduled runs cannot be read", "file", file, "error", err)
	}
}

func (h *history) of(key string) *[]int64 {
	if h.Done == nil {
		h.Done = map[string]*[]int64{}
	}
	if h.Done[key] == nil {
		h.Done[key] = new([]int64)
	}
	return h.Done[key]
}

// save writes the times of the present jobs, if they have changed.
func (h *history) save(timers map[string]*timer) {
	kept := history{Version: 1, Done: maps.Clone(h.Done)}
	maps.DeleteFunc(kept.Done, func(key string, done *[]int64) bool { return timers[key] == nil || done == nil || len(*done) == 0 })
	data, err := payload.Marshal(kept)
	if h.file == "" || len(kept.Done) == 0 || bytes.Equal(data, h.saved) {
		return
	}
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(h.file), 0o700)); err == nil {
		err = atomicfile.WriteSynced(h.file, data, 0o600)
	}
	if h.saved = data; err != nil {
		h.log.Error("the time of a scheduled run is not saved for a restart", "error", err)
	}
}
