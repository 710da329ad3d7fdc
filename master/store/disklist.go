package store

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltwire/saltwire/internal/filestat"
	"github.com/saltwire/saltwire/job"
)

const (
	// listingLife is how long the jobs that List has read stay in memory after its last call. Dashboards ask again and again.
	listingLife = 2 * time.Minute
	// listingBytes bounds that memory for each shard. It comes to 64 MiB in all, or about 120,000 small jobs.
	listingBytes = 256 << 10
)

// listing is what List has read of one shard. A job's load never changes, so only new folders need to be read again.
type listing struct {
	folders []string // sorted, and without those of the jobs that were not read
	jobs    []job.Job
	// whole is the stamp of the shard's folder if this is all that it has, and otherwise zero.
	whole filestat.Stamp
}

func (s *DiskJobs) listShard(ctx context.Context, shard int) (jobs []job.Job, errs []error) {
	old, next := cmp.Or(s.shards[shard].listed.Load(), new(listing)), new(listing)
	if info, err := os.Stat(s.shardDir(shard)); err == nil {
		if stamp := filestat.StampOf(info); stamp == old.whole {
			return old.jobs, nil
		} else if stamp.Settled() {
			next.whole = stamp
		}
	}
	size := 0
	for d, err := range s.folders(ctx, shard) {
		var j job.Job
		name := filepath.Base(d.path)
		if i, known := slices.BinarySearch(old.folders, name); err == nil && known {
			j, name = old.jobs[i], old.folders[i]
		} else if err == nil {
			j, err = d.readJob()
			name = strings.Clone(name)
		}
		if err != nil {
			if next.whole = (filestat.Stamp{}); !errors.Is(err, job.ErrNotFound) { // its load may yet come
				errs = append(errs, err)
			}
			continue
		}
		if jobs, size = append(jobs, j), size+len(j.Raw)+400; size <= listingBytes {
			next.folders = append(next.folders, name)
		} else {
			next.whole = filestat.Stamp{}
		}
	}
	next.jobs = slices.Clone(jobs[:len(next.folders)])
	s.shards[shard].listed.Store(next)
	return jobs, errs
}

// List implements [Jobs]. It keeps up to 64 MiB of what it has read for two minutes, which makes the next call quick.
func (s *DiskJobs) List(ctx context.Context) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		defer s.forgetLater()
		// A few shards are read at once, and nothing runs while the caller has its turn.
		for first := 0; first < len(s.shards); first += sweepers {
			var jobs [sweepers][]job.Job
			var errs [sweepers][]error
			var group sync.WaitGroup
			for i := range sweepers {
				group.Go(func() { jobs[i], errs[i] = s.listShard(ctx, first+i) })
			}
			group.Wait()
			if err := ctx.Err(); err != nil {
				yield(job.Job{}, err)
				return
			}
			for _, err := range slices.Concat(errs[:]...) {
				if !yield(job.Job{}, err) {
					return
				}
			}
			for _, shard := range jobs {
				for _, j := range shard {
					if !yield(j, nil) {
						return
					}
				}
			}
		}
	}
}

func (s *DiskJobs) forgetLater() {
	last := s.forget.Swap(time.AfterFunc(listingLife, func() {
		for i := range s.shards {
			s.shards[i].listed.Store(nil)
		}
	}))
	if last != nil {
		last.Stop()
	}
}
