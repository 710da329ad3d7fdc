package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Most callers read a job's returns in order, so one query fetches the next few too. The bytes are counted as they are stored, which is compressed.
const (
	aheadRows  = 500
	aheadBytes = 256 << 10
)

// Lookup implements store.Jobs.
func (s *Store) Lookup(ctx context.Context, jid string) (job.Record, error) {
	index, err := s.Index(ctx, jid)
	record, readErr := index.Record(ctx)
	return record, errors.Join(err, readErr)
}

// Index implements [job.Indexer].
func (s *Store) Index(ctx context.Context, jid string) (index job.Index, err error) {
	if err := job.CheckID(jid); err != nil {
		return index, err
	}
	var load []byte
	var ids []string
	var sizes []int
	if err := s.pool.QueryRow(ctx, `SELECT (SELECT load FROM jids WHERE jid = $1), array_agg(id), array_agg(pg_column_size(full_ret))
		FROM salt_returns WHERE jid = $1`, jid).Scan(&load, &ids, &sizes); err != nil {
		return index, failure("read job "+jid, err)
	} else if load == nil && ids == nil {
		return index, notFound(jid)
	}
	r := &reader{store: s, jid: jid, sizes: map[string]int{}}
	for i, id := range ids {
		r.sizes[id] = sizes[i]
	}
	r.ids = slices.Sorted(maps.Keys(r.sizes))
	if index.Job.JID = jid; load != nil {
		if index.Job, index.Minions, err = parseLoad(jid, load); errors.Is(err, job.ErrNotFound) || errors.Is(err, job.ErrInvalid) {
			err = nil // a syndic may store a load that names no function
		}
	}
	slices.Sort(index.Minions)
	index.Returned, index.Read = slices.Clone(r.ids), r.read
	return index, err
}

// reader reads the returns of one job.
type reader struct {
	store *Store
	jid   string
	ids   []string
	sizes map[string]int

	mu    sync.Mutex
	ahead map[string][]byte
}

func (r *reader) read(ctx context.Context, minion string) (job.Return, error) {
	r.mu.Lock()
	text := r.ahead[minion]
	if r.mu.Unlock(); text == nil && job.CheckMinionID(minion) == nil {
		ahead, err := r.fetch(ctx, minion)
		if err != nil {
			return job.Return{}, failure("read the returns of job "+r.jid, err)
		}
		r.mu.Lock()
		text, r.ahead = ahead[minion], ahead
		r.mu.Unlock()
	}
	var found job.Return
	load, err := decode(text)
	if text == nil {
		err = job.ErrNotFound
	} else if err == nil {
		found, err = job.ParseReturn(new(payload.Builder).Grow(len(load)).Text("jid", r.jid).Text("id", minion).Copy(load, "jid", "id").Build())
	}
	if err != nil {
		return job.Return{}, fmt.Errorf("the return of %q for job %s: %w", minion, r.jid, err)
	}
	return found, nil
}

// fetch takes the first row of each minion, as Salt's master stores repeats too.
func (r *reader) fetch(ctx context.Context, minion string) (map[string][]byte, error) {
	wanted, size := []string{minion}, r.sizes[minion]
	for i, _ := slices.BinarySearch(r.ids, minion); i+1 < len(r.ids) && len(wanted) < aheadRows; i++ {
		if size += r.sizes[r.ids[i+1]]; size > aheadBytes {
			break
		}
		wanted = append(wanted, r.ids[i+1])
	}
	rows, _ := r.store.pool.Query(ctx, `SELECT DISTINCT ON (id) id, full_ret FROM salt_returns WHERE jid = $1 AND id = ANY ($2::text[]) ORDER BY id, alter_time`, r.jid, wanted)
	loads := map[string][]byte{}
	var id string
	var load []byte
	_, err := pgx.ForEachRow(rows, []any{&id, &load}, func() error { loads[id] = load; return nil })
	return loads, err
}

// EndTime returns when a job's latest return came, in the words of Salt's runners. It is empty if that is not known.
func (s *Store) EndTime(jid string) string {
	ctx, cancel := context.WithTimeout(s.life, 5*time.Second)
	defer cancel()
	var at time.Time
	if s.pool.QueryRow(ctx, `SELECT max(alter_time) FROM salt_returns WHERE jid = $1`, jid).Scan(&at) != nil {
		return ""
	}
	return at.UTC().Format("2006, Jan 02 15:04:05.000000")
}
