package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltwire/saltwire/job"
)

// sweepers is how many shards are listed or expired at once. Old jobs are rarely in the
// system's cache, so most of that time is spent waiting for the disk. It divides the number of shards.
const sweepers = 8

// Job implements [Jobs].
func (s *DiskJobs) Job(_ context.Context, jid string) (job.Job, error) {
	if err := job.CheckID(jid); err != nil {
		return job.Job{}, err
	}
	return s.locate(jid).readJob()
}

func (d jobDir) readJob() (job.Job, error) {
	load, err := readValue(d.file(loadFile))
	if err != nil {
		return job.Job{}, err
	}
	if load == nil {
		return job.Job{}, notFound(d.jid)
	}
	j, err := job.ParseJob(load)
	if err != nil {
		return job.Job{}, fmt.Errorf("%s: %w", d.file(loadFile), err)
	}
	if d.jid != "" {
		j.JID = d.jid
	}
	return j, nil
}

// Lookup implements [Jobs]. If some files are damaged, it returns the rest with an error that names them.
func (s *DiskJobs) Lookup(ctx context.Context, jid string) (job.Record, error) {
	return lookup(ctx, s, jid)
}

// Index implements [job.Indexer].
func (s *DiskJobs) Index(ctx context.Context, jid string) (index job.Index, err error) {
	if err := job.CheckID(jid); err != nil {
		return index, err
	}
	d := s.locate(jid)
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return index, notFound(jid)
	} else if err != nil {
		return index, err
	}
	var errs []error
	// A syndic may store a load that names no function.
	j, err := d.readJob()
	if j.JID = jid; !errors.Is(err, job.ErrNotFound) && !errors.Is(err, job.ErrInvalid) {
		errs = append(errs, err)
	}
	index.Job, index.Read = j, func(_ context.Context, minion string) (job.Return, error) { return d.readReturn(j, minion) }
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return job.Index{}, err
		}
		name := entry.Name()
		if id := strings.TrimPrefix(name, "."); entry.IsDir() && minionFolder(id) == name && id != "" {
			if info, err := statValue(d.file(name) + separator + returnFile); info != nil || err != nil {
				index.Returned = append(index.Returned, id)
			}
		} else if strings.HasPrefix(name, minionsPrefix) && strings.HasSuffix(name, ".p") {
			list, err := readValue(d.file(name))
			index.Minions, errs = union(index.Minions, list.Strings()), append(errs, err)
		}
	}
	slices.Sort(index.Returned)
	return index, errors.Join(errs...)
}

func (d jobDir) readReturn(j job.Job, id string) (job.Return, error) {
	if job.CheckMinionID(id) != nil {
		return job.Return{}, noReturn(d.jid, id)
	}
	dir := d.file(minionFolder(id)) + separator
	outcome, err := readValue(dir + returnFile)
	if outcome == nil {
		return job.Return{}, cmp.Or(err, noReturn(d.jid, id))
	}
	out, _ := readValue(dir + outFile) // a damaged one costs only the outputter
	outputter, _ := out.Text()
	return returnOf(j, id, outcome, outputter), nil
}

func (s *DiskJobs) shardDir(shard int) string {
	return fmt.Sprintf("%s%s%02x", s.dir, separator, shard)
}

// folders yields the folder of each job in one shard, whose jid it does not know. It ends with the context's error.
func (s *DiskJobs) folders(ctx context.Context, shard int) iter.Seq2[jobDir, error] {
	return func(yield func(jobDir, error) bool) {
		parent := s.shardDir(shard)
		entries, err := os.ReadDir(parent)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !yield(jobDir{}, err) {
			return
		}
		for _, entry := range entries {
			if err := ctx.Err(); err != nil {
				yield(jobDir{}, err)
				return
			}
			if entry.IsDir() && !yield(jobDir{shard: &s.shards[shard], path: parent + separator + entry.Name()}, nil) {
				return
			}
		}
	}
}

// Expire implements [Jobs]. It goes on after a failure, and returns one of them.
func (s *DiskJobs) Expire(ctx context.Context, before time.Time) error {
	var group errgroup.Group
	group.SetLimit(sweepers)
	for shard := range s.shards {
		group.Go(func() (first error) {
			for d, err := range s.folders(ctx, shard) {
				if err == nil && d.olderThan(before) {
					err = d.expire(before)
				}
				first = cmp.Or(first, err)
			}
			return first
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("expire jobs: %w", err)
	}
	return nil
}

func (d jobDir) olderThan(t time.Time) bool {
	info, err := os.Lstat(d.file(jidFile))
	if errors.Is(err, fs.ErrNotExist) {
		info, err = os.Lstat(d.path)
	}
	return err == nil && info.ModTime().Before(t)
}

func (d jobDir) expire(before time.Time) error {
	d.Lock()
	defer d.Unlock()
	if !d.olderThan(before) { // A return came in meanwhile.
		return nil
	}
	d.touched.Store(nil)
	d.listed.Store(nil) // the jid may be used again
	return os.RemoveAll(d.path)
}
