package store

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltwire/saltwire/internal/atomicfile"
	"github.com/saltwire/saltwire/internal/hashtype"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// The files of a job's folder, and of each minion's folder in it.
const (
	jidFile       = "jid"
	loadFile      = ".load.p"
	minionsPrefix = ".minions."
	returnFile    = "return.p"
	outFile       = "out.p"
)

// touchInterval is how far a job's age on disk may lag behind its last write.
const touchInterval = time.Second

// DiskJobs keeps jobs as Salt's local_cache does, in <cacheDir>/jobs.
//
// On Linux a return costs five system calls (mkdir, open, write, close, rename)
// and four more if it names an outputter. Nothing is synced. A return of 1 MiB or more is written
// past the system's cache, so it waits for the disk.
//
// Minions called "jid", "nocache" or "endtime" collide with Salt's own files.
// Their returns are kept under names that this store reads and Salt skips.
type DiskJobs struct {
	// EndTimes notes when each job's latest return came. Set it before the store is used.
	EndTimes bool

	dir     string
	newHash func() hash.Hash
	shards  [256]shard
	forget  atomic.Pointer[time.Timer] // of the shards' listings
}

// shard guards the jobs whose hashes start with one byte.
type shard struct {
	// Returns share the lock. Changing a list of minions and removing a job take it alone.
	sync.RWMutex
	touched atomic.Pointer[touch]
	listed  atomic.Pointer[listing]
}

type touch struct {
	jid string
	at  time.Time
}

// jobDir is where one job is kept.
type jobDir struct {
	*shard
	jid, path string
}

// NewDiskJobs returns the job cache in a master's cachedir. The hashType is the
// master's hash_type option; empty means sha256.
func NewDiskJobs(cacheDir, hashType string) (*DiskJobs, error) {
	if cacheDir == "" {
		return nil, errors.New("the job cache needs a folder")
	}
	newHash, err := hashtype.Lookup(hashType)
	if err != nil {
		return nil, err
	}
	return &DiskJobs{dir: filepath.Join(cacheDir, "jobs"), newHash: newHash}, nil
}

func (s *DiskJobs) locate(jid string) jobDir {
	h := s.newHash()
	h.Write([]byte(jid))
	sum := h.Sum(nil)
	name := hex.EncodeToString(sum)
	return jobDir{&s.shards[sum[0]], jid, s.dir + separator + name[:2] + separator + name[2:]}
}

func (d jobDir) file(name string) string { return d.path + separator + name }

// touch makes the job's folder and renews its jid file, by whose age both masters expire it.
func (d jobDir) touch() error {
	now := time.Now()
	err := os.Chtimes(d.file(jidFile), now, now)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(d.path, dirMode); err == nil {
			_, err = createOnce(d.path, jidFile, []byte(d.jid))
		}
	}
	if err == nil {
		d.touched.Store(&touch{d.jid, now})
	}
	return err
}

func (d jobDir) touchedLately() bool {
	last := d.touched.Load()
	return last != nil && last.jid == d.jid && time.Since(last.at) < touchInterval
}

// Save implements [Jobs].
func (s *DiskJobs) Save(_ context.Context, j job.Job, minions []string) (job.Job, error) {
	load, err := loadOf(j)
	if err != nil {
		return job.Job{}, err
	}
	d := s.locate(j.JID)
	d.Lock()
	defer d.Unlock()
	if err := d.addMinions(minionsPrefix+"p", minions); err != nil {
		return job.Job{}, err
	}
	created, err := createOnce(d.path, loadFile, load)
	if created && load.Get("kwargs").Get("nocache").Truthy() { // Salt's master goes by this file
		err = os.WriteFile(d.file("nocache"), nil, fileMode)
	}
	switch {
	case err != nil:
		return job.Job{}, fmt.Errorf("store job %s: %w", j.JID, err)
	case created:
		return job.ParseJob(load)
	}
	return d.readJob()
}

// AddMinions implements [Jobs].
func (s *DiskJobs) AddMinions(_ context.Context, jid, syndic string, minions []string) error {
	if err := checkIDs(jid, syndic); err != nil {
		return err
	}
	d := s.locate(jid)
	d.Lock()
	defer d.Unlock()
	return d.addMinions(minionsPrefix+syndic+".p", minions)
}

func (d jobDir) addMinions(name string, minions []string) error {
	var stored payload.Raw
	err := d.touch()
	if err == nil {
		stored, err = readValue(d.file(name))
	}
	if err == nil {
		switch all := union(stored.Strings(), minions); {
		case stored == nil:
			_, err = createOnce(d.path, name, payload.Texts(all))
		case len(all) != stored.Len():
			err = atomicfile.Write(d.file(name), payload.Texts(all), fileMode)
		}
	}
	if err != nil {
		return fmt.Errorf("store the minions of job %s: %w", d.jid, err)
	}
	return nil
}

// SaveReturn implements [Jobs].
func (s *DiskJobs) SaveReturn(_ context.Context, r job.Return) (fresh bool, err error) {
	if err := checkIDs(r.JID, r.Minion); err != nil {
		return false, err
	}
	d := s.locate(r.JID)
	d.RLock()
	defer d.RUnlock()
	defer func() {
		if fresh && s.EndTimes { // all times have one length, so writing in place never shows a part
			if file, err := os.OpenFile(d.file(endTimeFile), os.O_WRONLY|os.O_CREATE, fileMode); err == nil { // the return counts without it
				_, _ = file.WriteString(time.Now().UTC().Format("2006, Jan 02 15:04:05.000000"))
				_ = file.Close()
			}
		}
	}()
	if d.touchedLately() {
		// If the folder is gone, another program has removed the job since.
		if fresh, err = d.saveReturn(r); !errors.Is(err, fs.ErrNotExist) {
			return fresh, err
		}
	}
	if err := d.touch(); err != nil {
		return false, fmt.Errorf("store job %s: %w", r.JID, err)
	}
	return d.saveReturn(r)
}

const endTimeFile = "endtime"

// EndTime returns when a job's latest return came, in the words of Salt's runners. It is empty if that was not noted.
func (s *DiskJobs) EndTime(jid string) string {
	text, _ := os.ReadFile(s.locate(jid).file(endTimeFile))
	return strings.TrimSpace(string(text))
}

// saveReturn lets return.p decide what is a repeat. Salt lets the folder decide,
// and so loses the return of a write that was interrupted.
func (d jobDir) saveReturn(r job.Return) (fresh bool, err error) {
	dir := d.file(minionFolder(r.Minion))
	if err = os.Mkdir(dir, dirMode); errors.Is(err, fs.ErrExist) {
		if err = checkFolder(dir); err == nil && hasContent(dir+separator+returnFile) {
			return false, nil
		}
	}
	if err == nil && r.Out != "" {
		_, err = createOnce(dir, outFile, payload.Text(r.Out))
	}
	if err == nil {
		fresh, err = createOnce(dir, returnFile, outcomeOf(r)...)
	}
	if err != nil {
		return false, fmt.Errorf("store the return of %q for job %s: %w", r.Minion, d.jid, err)
	}
	return fresh, nil
}

// minionFolder hides the reserved names behind a dot, with which no id starts.
func minionFolder(id string) string {
	if strings.EqualFold(id, jidFile) || strings.EqualFold(id, "nocache") || strings.EqualFold(id, endTimeFile) {
		return "." + id
	}
	return id
}
